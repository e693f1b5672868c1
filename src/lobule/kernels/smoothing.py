"""Filtering and interpolation in single precision, with inner loops along rows of memory."""

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Array = NDArray[np.float32]


@kernel(fastmath={"contract"})
def correlate(image: Array, across: Array, down: Array, along: Array) -> Array:
    """Filter slices, rows and columns with three odd sets of weights. The edges continue."""
    slices, rows, columns = image.shape
    result, reach = np.zeros(image.shape, np.float32), len(along) // 2
    plane, line = np.empty((rows, columns), np.float32), np.empty(columns + 2 * reach, np.float32)
    flat, middle = plane.reshape(-1), line[reach : reach + columns]
    for z in range(slices):
        flat.fill(0)
        for k, weight in enumerate(across):
            source = image[min(max(z + k - len(across) // 2, 0), slices - 1)].reshape(-1)
            for i in range(flat.size):
                flat[i] += weight * source[i]
        for y in range(rows):
            middle.fill(0)
            for k, weight in enumerate(down):
                source = plane[min(max(y + k - len(down) // 2, 0), rows - 1)]
                for x in range(columns):
                    middle[x] += weight * source[x]
            for x in range(reach):
                line[x], line[-1 - x] = middle[0], middle[-1]
            out = result[z, y]
            for k, weight in enumerate(along):
                source = line[k : k + columns]
                for x in range(columns):
                    out[x] += weight * source[x]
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
