"""Filtering and interpolation in single precision, with inner loops along rows of memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel
from lobule.kernels.lanes import WIDTH, load, store

Array = NDArray[np.float32]

_STEP = 4 * WIDTH


@inner(fastmath={"contract"}, forceinline=True)
def _filter(
    source: Array, weights: Any, middle: int, count: int, stride: int, n: int, out: Array, to: int
) -> None:
    """Write `n` weighted sums of the stretches round number `middle`, of `count` in `source`.

    The last of the weights is not one, but the sum's divisor. At least `_STEP` values are written.
    """
    start, last = middle - len(weights) // 2 + 1, len(weights) - 1
    for i in range(0, n, _STEP):
        own = n - _STEP if i > n - _STEP >= 0 else i
        at, weight = own + max(start, 0) * stride, weights[0]
        a, b = weight * load(source, at), weight * load(source, at + WIDTH)
        c, d = weight * load(source, at + 2 * WIDTH), weight * load(source, at + 3 * WIDTH)
        for k in range(1, last):
            at, weight = own + min(max(start + k, 0), count - 1) * stride, weights[k]
            a, b = a + weight * load(source, at), b + weight * load(source, at + WIDTH)
            c = c + weight * load(source, at + 2 * WIDTH)
            d = d + weight * load(source, at + 3 * WIDTH)
        if weights[last] != 1:
            a, b, c, d = a / weights[last], b / weights[last], c / weights[last], d / weights[last]
        store(out, to + own, a)
        store(out, to + own + WIDTH, b)
        store(out, to + own + 2 * WIDTH, c)
        store(out, to + own + 3 * WIDTH, d)


@kernel(fastmath={"contract"}, _nrt=False)
def _correlate(
    image: Array, across: Any, down: Any, along: Any, plane: Array, lines: Array, out: Array
) -> None:
    slices, rows, columns = out.shape
    size, reach, wide = rows * columns, len(along) // 2 - 1, lines.shape[1]
    for z in range(slices):
        _filter(image, across, z, slices, size, size, plane, 0)
        for y in range(
            rows + 2
        ):  # each step is a row behind the last, whose writing has then ended
            if y < rows:
                _filter(plane, down, y, rows, columns, columns, lines, y % 4 * wide + reach)
            if 0 < y <= rows:
                line = lines[(y - 1) % 4]
                for x in range(reach):
                    line[x], line[reach + columns + x] = line[reach], line[reach + columns - 1]
            if y > 1:
                to = z * size + (y - 2) * columns
                _filter(lines[(y - 2) % 4], along, reach, len(along), 1, columns, out, to)


def correlate(image: NDArray[Any], weights: Sequence[NDArray[Any]], divisors: Any) -> Array:
    """Filter slices, rows and columns with three odd sets of weights, each over its divisor.

    The edges continue. Sums have the type of the weights, and are then rounded to float32.
    """
    _, rows, columns = image.shape
    flat = np.ascontiguousarray(image, np.float32).ravel()
    flat = (flat if rows * columns >= _STEP else np.pad(flat, (0, _STEP))).view()
    flat.flags.writeable = False
    filters = (np.append(x, x.dtype.type(by)) for x, by in zip(weights, divisors, strict=True))
    plane = np.zeros(rows * columns + _STEP, np.float32)
    lines = np.zeros((4, columns + len(weights[2]) + _STEP), np.float32)
    result = np.empty(image.size + _STEP, np.float32)[: image.size].reshape(image.shape)
    _correlate(flat, *filters, plane, lines, result)
    return result


@kernel(fastmath={"contract"})
def interpolate(image: Array, slices: Array, rows: Array, columns: Array) -> Array:
    """Interpolate linearly at every combination of places, which must lie within the image."""
    result = np.empty((len(slices), len(rows), len(columns)), np.float32)
    left = columns.astype(np.uint32)
    share = columns - left.astype(np.float32)
    line = np.zeros(image.shape[2] + 1, np.float32)
    for i, z in enumerate(slices):
        near, far, w = image[int(z)], image[int(np.ceil(z))], z - np.floor(z)
        for j, y in enumerate(rows):
            top, bottom, v = int(y), int(np.ceil(y)), y - np.floor(y)
            for x in range(image.shape[2]):
                a = near[top, x] + v * (near[bottom, x] - near[top, x])
                b = far[top, x] + v * (far[bottom, x] - far[top, x])
                line[x] = a + w * (b - a)
            out = result[i, j]
            for k in range(len(out)):
                here, beyond = line[left[k]], line[left[k] + np.uint32(1)]
                out[k] = here + share[k] * (beyond - here) if share[k] else here
    return result
