"""Many small networks trained side by side, one in each lane of the processor's vectors."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel
from lobule.kernels.lanes import WIDTH, clip, load, store

Singles = NDArray[np.float32]
Floats = NDArray[np.float64]

_FAST = {"contract"}
_ONE, _LIMIT, _SHRINK = (np.float32(value) for value in (1, 16, -1 / 16))
_C2, _C3, _C4, _C5, _C6, _C7 = (np.float32(1 / value) for value in (2, 6, 24, 120, 720, 5040))


@inner(fastmath=_FAST, forceinline=True)
def _sigmoid(net: Any) -> Any:
    """The logistic function of lanes, in single precision."""
    x = clip(net, -_LIMIT, _LIMIT) * _SHRINK
    e = _ONE + x * (_ONE + x * (_C2 + x * (_C3 + x * (_C4 + x * (_C5 + x * (_C6 + x * _C7))))))
    e = e * e
    e = e * e
    e = e * e
    return _ONE / (_ONE + e * e)


@inner(fastmath=_FAST, forceinline=True)
def _move(weights: Singles, steps: Singles, at: int, change: Any, by: Any, momentum: Any) -> None:
    step = change * by + momentum * load(steps, at)
    store(steps, at, step)
    store(weights, at, load(weights, at) + step)


@kernel(fastmath=_FAST)
def _train(
    X: Singles,
    y: Singles,
    rates: Singles,
    hidden: Singles,
    output: Singles,
    momentum: np.float32,
    epochs: int,
) -> None:
    n, inputs, lanes = X.shape
    size = len(hidden)
    hidden_step, output_step = np.zeros_like(hidden), np.zeros_like(output)
    units, errors = np.ones((size + 1, lanes), np.float32), np.zeros(lanes, np.float32)
    for _ in range(epochs):
        for i in range(n):
            row, label, rate = X[i], y[i], rates[i]
            for u in range(size):
                weights = hidden[u]
                for at in range(0, lanes, WIDTH):
                    net = load(weights, at) * load(row, at)
                    for a in range(1, inputs):
                        net = net + load(weights[a], at) * load(row[a], at)
                    store(units[u], at, _sigmoid(net))
            for at in range(0, lanes, WIDTH):
                net = load(output[size], at)
                for u in range(size):
                    net = net + load(output[u], at) * load(units[u], at)
                out = _sigmoid(net)
                store(errors, at, load(rate, at) * (load(label, at) - out) * out * (_ONE - out))
            for u in range(size + 1):
                for at in range(0, lanes, WIDTH):
                    error, unit = load(errors, at), load(units[u], at)
                    delta = error * load(output[u], at) * unit * (_ONE - unit)
                    for a in range(inputs if u < size else 0):
                        _move(
                            hidden[u, a], hidden_step[u, a], at, delta, load(row[a], at), momentum
                        )
                    _move(output[u], output_step[u], at, error, unit, momentum)


def train_networks(
    batches: list[tuple[Floats, NDArray[np.bool_]]],
    start: tuple[Floats, Floats],
    rate: float,
    momentum: float,
    epochs: int,
) -> tuple[Floats, Floats]:
    """Train logistic units on squared error, updating after each row, all from the same `start`.

    A batch is `X` (row, input, network) with its labels. `start` holds hidden weights (unit,
    input + 1) and output weights (unit + 1), each with the bias last. The result has the same
    form, with one more axis for the networks of all batches in turn.
    """
    n, inputs = max(len(y) for _, y in batches), start[0].shape[1]
    ends = np.cumsum([X.shape[2] for X, _ in batches])
    lanes = -(-int(ends[-1]) // WIDTH) * WIDTH
    values = np.ones((n, inputs, lanes), np.float32)
    labels, rates = np.zeros((2, n, lanes), np.float32)  # a shorter batch idles at rate 0
    for (X, y), end in zip(batches, ends, strict=True):
        own = slice(end - X.shape[2], end)
        values[: len(y), :-1, own], labels[: len(y), own], rates[: len(y), own] = (
            X,
            y[:, None],
            rate,
        )
    hidden, output = (np.repeat(w[..., None].astype(np.float32), lanes, axis=-1) for w in start)
    if len(output) != len(hidden) + 1:
        raise ValueError("The output needs one weight per hidden unit, and a bias.")
    _train(values, labels, rates, hidden, output, np.float32(momentum), epochs)
    return hidden[..., : ends[-1]].astype(float), output[..., : ends[-1]].astype(float)
