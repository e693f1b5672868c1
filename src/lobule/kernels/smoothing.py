"""Filtering and interpolation in single precision, with inner loops along rows of memory."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel
from lobule.kernels.lanes import WIDTH, load, store

Array = NDArray[np.float32]


@inner(fastmath={"contract"}, forceinline=True, _nrt=False)
def _weighted(source: Array, at: int, weights: Any, middle: int, count: int, stride: int) -> Any:
    """Return a weighted sum of the lanes round number `middle`, of `count` that begin `at`.

    The last of the weights is not one, but the sum's divisor.
    """
    start = middle - len(weights) // 2 + 1
    total = weights[0] * load(source, at + (start if start > 0 else 0) * stride)
    for k in range(1, len(weights) - 1):
        step = 0 if start + k < 0 else start + k if start + k < count else count - 1
        total = total + weights[k] * load(source, at + step * stride)
    return total / weights[len(weights) - 1]


@kernel(fastmath={"contract"}, _nrt=False)
def _correlate(
    image: Array, across: Any, down: Any, along: Any, plane: Array, line: Array, out: Array
) -> None:
    slices, rows, columns = out.shape
    size, reach = rows * columns, len(along) // 2 - 1
    for z in range(slices):
        for i in range(0, size, WIDTH):
            at = size - WIDTH if i > size - WIDTH >= 0 else i  # the image has no room to spare
            store(plane, at, _weighted(image, at, across, z, slices, size))
        for y in range(rows):
            for x in range(0, columns, WIDTH):
                store(line, reach + x, _weighted(plane, x, down, y, rows, columns))
            for x in range(reach):
                line[x], line[reach + columns + x] = line[reach], line[reach + columns - 1]
            for x in range(0, columns, WIDTH):
                sums = _weighted(line, x, along, reach, len(along), 1)
                store(out, z * size + y * columns + x, sums)


def correlate(image: NDArray[Any], weights: Sequence[NDArray[Any]], divisors: Any) -> Array:
    """Filter slices, rows and columns with three odd sets of weights, each over its divisor.

    The edges continue. Sums have the type of the weights, and are then rounded to float32.
    """
    _, rows, columns = image.shape
    flat = np.ascontiguousarray(image, np.float32).ravel()
    flat = (flat if rows * columns >= WIDTH else np.pad(flat, (0, WIDTH))).view()
    flat.flags.writeable = False
    filters = (np.append(x, x.dtype.type(by)) for x, by in zip(weights, divisors, strict=True))
    plane, line = (
        np.zeros(n + WIDTH, np.float32) for n in (rows * columns, columns + len(weights[2]))
    )
    result = np.empty(image.size + WIDTH, np.float32)[: image.size].reshape(image.shape)
    _correlate(flat, *filters, plane, line, result)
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
