"""A perceptron with one hidden layer, trained by L-BFGS and stopped early on a tuning set.

Its weights are one flat array: a row for each input, a row of biases and a row of output weights,
each with one value per unit, and last the intercept. SciPy's L-BFGS-B spends most of its time
between the evaluations of so small a network, and holds the interpreter's lock.
"""

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel

Floats = NDArray[np.float64]
Sample = tuple[Floats, NDArray[np.bool_]]

_FAST = {"reassoc", "contract"}
_ACTIVATIONS = ("identity", "logistic", "tanh", "exponential")
_MEMORY, _TRIALS = 10, 20
PATIENCE = 10


@kernel(fastmath=_FAST, inline="always")
def _exp(net: float) -> float:
    """The exponential of a value clipped to +-30, to 1e-10, from arithmetic that vectorizes."""
    x = min(max(net, -30.0), 30.0) / 128
    e = 1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x * (1 / 362880)))
    e = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * e)))))
    for _ in range(7):
        e *= e
    return e


@inner(fastmath=_FAST)
def _dot(a: Floats, b: Floats) -> float:
    total = 0.0
    for i in range(a.size):
        total += a[i] * b[i]
    return total


@inner(fastmath=_FAST)
def _add(factor: float, a: Floats, to: Floats) -> None:
    for i in range(a.size):
        to[i] += factor * a[i]


@inner(fastmath=_FAST)
def _loss(
    flat: Floats, data: Floats, activation: int, squares: bool, gradient: Floats, work: Floats
) -> float:
    """Return the mean loss, and fill any `gradient`. `data` has the inputs, ones and the labels."""
    inputs, n = len(data) - 1, data.shape[1]
    size = flat.size // len(data)
    y, units, error, output = data[inputs], work[:size], work[size], inputs * size
    np.dot(flat[:output].reshape(inputs, size).T, data[:inputs], units)
    error[:] = flat[-1]
    for u in range(size):
        unit = units[u]
        if activation == 3:
            for i in range(n):
                unit[i] = _exp(unit[i])
        elif activation:  # tanh(x) is 2 logistic(2x) - 1
            for i in range(n):
                unit[i] = activation / (1 + _exp(-activation * unit[i])) - (activation - 1)
        _add(flat[output + u], unit, error)
    loss = 0.0
    for i in range(n):
        score = error[i]
        odds = _exp(-abs(score))
        chance = (1.0 if score > 0 else odds) / (1 + odds)
        miss = chance - y[i]
        loss += miss * miss / 2 if squares else np.log1p(odds) + max(score, 0.0) - score * y[i]
        error[i] = miss * (chance * (1 - chance) if squares else 1.0) / n
    if gradient.size:
        for u in range(size):
            weight, unit = flat[output + u], units[u]
            gradient[output + u] = _dot(error, unit)
            for i in range(n):
                v = unit[i]
                slope = v * (1 - v) if activation == 1 else 1 - v * v if activation == 2 else v
                unit[i] = error[i] * weight * (slope if activation else 1.0)
        np.dot(data[:inputs], units.T, gradient[:output].reshape(inputs, size))
        gradient[-1] = _dot(error, data[inputs - 1])
    return loss / n


@inner(fastmath=_FAST)
def _direction(gradient: Floats, moves: Floats, changes: Floats, count: int, step: Floats) -> None:
    """Put the downhill `step` that the last of `count` moves and changes of gradient suggest."""
    shares = np.zeros(_MEMORY)
    step[:] = 0.0
    _add(-1.0, gradient, step)
    for k in range(count - 1, max(count - _MEMORY, 0) - 1, -1):
        move, change = moves[k % _MEMORY], changes[k % _MEMORY]
        shares[k % _MEMORY] = _dot(move, step) / _dot(move, change)
        _add(-shares[k % _MEMORY], change, step)
    move, change = moves[(count - 1) % _MEMORY], changes[(count - 1) % _MEMORY]
    scale = _dot(move, change) / _dot(change, change) if count else _dot(step, step) ** -0.5
    for j in range(step.size):
        step[j] *= scale
    for k in range(max(count - _MEMORY, 0), count):
        move, change = moves[k % _MEMORY], changes[k % _MEMORY]
        _add(shares[k % _MEMORY] - _dot(change, step) / _dot(move, change), move, step)


@kernel(fastmath=_FAST)
def _descend(
    flat: Floats, training: Floats, tuning: Floats, activation: int, squares: bool, steps: int
) -> Floats:
    """Each step's length is bisected until it meets Wolfe's weak conditions."""
    width, rows = flat.size, flat.size // len(training) + 1
    work, tuning_work = np.zeros((rows, training.shape[1])), np.zeros((rows, tuning.shape[1]))
    moves, changes = np.zeros((_MEMORY, width)), np.zeros((_MEMORY, width))
    gradient, after, step, trial = np.zeros(width), np.zeros(width), np.zeros(width), flat.copy()
    loss = _loss(flat, training, activation, squares, gradient, work)
    best, least, stale, reached = flat.copy(), np.inf, 0, loss
    for count in range(steps):
        if _dot(gradient, gradient) < 1e-12:
            break
        _direction(gradient, moves, changes, count, step)
        slope, length, short, long = _dot(gradient, step), 1.0, 0.0, np.inf
        for _ in range(_TRIALS):
            for j in range(width):
                trial[j] = flat[j] + length * step[j]
            reached = _loss(trial, training, activation, squares, after, work)
            if not reached <= loss + 1e-3 * length * slope:
                long = length
            elif _dot(after, step) < 0.9 * slope:
                short = length
            else:
                break
            length = (short + long) / 2 if long < np.inf else 4 * length
        else:
            break
        for j in range(width):
            moves[count % _MEMORY, j] = trial[j] - flat[j]
            changes[count % _MEMORY, j] = after[j] - gradient[j]
            flat[j], gradient[j] = trial[j], after[j]
        loss, stale = reached, stale + 1
        tuned = _loss(flat, tuning, activation, False, after[:0], tuning_work)
        if tuned < least - 1e-4:
            best, least, stale = flat.copy(), tuned, 0
        if stale >= PATIENCE:
            break
    return best


def train_perceptron(
    start: Floats, training: Sample, tuning: Sample, activation: str, squares: bool, steps: int
) -> Floats:
    """Lower the log loss, or half the squared error, on `training`, for up to `steps` steps.

    Returns the weights of least log loss on `tuning`, once `PATIENCE` steps have not lowered it.
    """
    sets = [np.vstack([X.T, np.ones(len(X)), y]).copy() for X, y in (training, tuning)]
    if len(sets[0]) != len(sets[1]) or start.size % len(sets[0]) != 1:
        raise ValueError("The weights and the two sets differ in their number of inputs.")
    flat, kind = np.array(start, dtype=float), _ACTIVATIONS.index(activation)
    return _descend(flat, *sets, kind, bool(squares), int(steps))
