"""Many small networks trained side by side, one in each lane of the processor's vectors."""

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Singles = NDArray[np.float32]
Floats = NDArray[np.float64]

_FAST = {"reassoc", "contract"}
_ZERO, _ONE, _LIMIT, _SHRINK = (np.float32(value) for value in (0, 1, 16, -1 / 16))
_C2, _C3, _C4, _C5, _C6, _C7 = (np.float32(1 / value) for value in (2, 6, 24, 120, 720, 5040))


@kernel(fastmath=_FAST, inline="always")
def _sigmoid(net: np.float32) -> np.float32:
    """The logistic function in single precision, from arithmetic that vectorizes."""
    x = np.minimum(np.maximum(net, -_LIMIT), _LIMIT) * _SHRINK
    e = _ONE + x * (_ONE + x * (_C2 + x * (_C3 + x * (_C4 + x * (_C5 + x * (_C6 + x * _C7))))))
    e *= e
    e *= e
    e *= e
    return _ONE / (_ONE + e * e)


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
    units = np.ones((size + 1, lanes), np.float32)
    error, delta = np.zeros(lanes, np.float32), np.zeros(lanes, np.float32)
    for _ in range(epochs):
        for i in range(n):
            for u in range(size):
                for lane in range(lanes):
                    delta[lane] = hidden[u, 0, lane] * X[i, 0, lane]
                for a in range(1, inputs):
                    for lane in range(lanes):
                        delta[lane] += hidden[u, a, lane] * X[i, a, lane]
                for lane in range(lanes):
                    units[u, lane] = _sigmoid(delta[lane])
            for lane in range(lanes):
                error[lane] = output[size, lane]
            for u in range(size):
                for lane in range(lanes):
                    error[lane] += output[u, lane] * units[u, lane]
            for lane in range(lanes):
                out = _sigmoid(error[lane])
                error[lane] = rates[i, lane] * (y[i, lane] - out) * out * (_ONE - out)
            for u in range(size):
                for lane in range(lanes):
                    unit = units[u, lane]
                    delta[lane] = error[lane] * output[u, lane] * unit * (_ONE - unit)
                for a in range(inputs):
                    for lane in range(lanes):
                        step = delta[lane] * X[i, a, lane] + momentum * hidden_step[u, a, lane]
                        hidden_step[u, a, lane] = step
                        hidden[u, a, lane] += step
            for u in range(size + 1):
                for lane in range(lanes):
                    step = error[lane] * units[u, lane] + momentum * output_step[u, lane]
                    output_step[u, lane] = step
                    output[u, lane] += step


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
    lanes = -(-int(ends[-1]) // 8) * 8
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
