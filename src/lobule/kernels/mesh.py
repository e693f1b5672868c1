"""The loops behind a mask's shape: its surface cubes, its moments and its diameters."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel

Array = NDArray[Any]


@kernel
def march(codes: Array, cubes: Array, slice_step: int, row_step: int) -> tuple[Array, Array]:
    """Visit the surface `cubes`, ascending offsets into the flat `codes`.

    Return, for each code, the sums of its cubes' (slice, row, column, 1); and the (3, n) vertices
    in half voxels, which are those on the three edges at each cube's first corner.
    """
    sums = np.zeros((256, 4), np.int64)
    found, n = np.empty((3, 3 * cubes.size), np.uint32), np.uint64(0)
    for cube in cubes:
        code, z = codes[cube], np.uint32(cube) // np.uint32(slice_step)
        y, x = divmod(np.uint32(cube - z * slice_step), np.uint32(row_step))
        sums[code, 0] += z
        sums[code, 1] += y
        sums[code, 2] += x
        sums[code, 3] += 1
        for axis in range(3):
            found[0, n], found[1, n], found[2, n] = 2 * z, 2 * y, 2 * x
            found[axis, n] += 1
            n += np.uint64((code ^ code >> (4 >> axis)) & 1)
    return sums, found[:, :n]


@kernel
def moments(mask: Array) -> Array:
    """Return the 4 x 4 sum, over a mask's voxels, of the products of (slice, row, column, 1)."""
    sums = np.zeros((4, 4))
    for z in range(mask.shape[0]):
        for y in range(mask.shape[1]):
            n = xs = squares = 0
            for x in range(mask.shape[2]):
                inside = 1 if mask[z, y, x] else 0
                n, xs, squares = n + inside, xs + (x & -inside), squares + (x * x & -inside)
            sums[0, 0] += z * z * n
            sums[1, 0] += z * y * n
            sums[1, 1] += y * y * n
            sums[2, 0] += z * xs
            sums[2, 1] += y * xs
            sums[2, 2] += squares
            sums[3, 0] += z * n
            sums[3, 1] += y * n
            sums[3, 2] += xs
            sums[3, 3] += n
    for i in range(4):
        for j in range(i):
            sums[j, i] = sums[i, j]
    return sums


@inner(forceinline=True)
def _distance(points: Array, i: int, others: Array, j: int) -> float:
    z, y, x = points[0, i] - others[0, j], points[1, i] - others[1, j], points[2, i] - others[2, j]
    return math.sqrt(z * z + y * y + x * x)


@kernel
def widest(points: Array, groups: Array) -> float:
    """Return the greatest distance between two of the (3, n) points that share a group.

    Two points are no farther apart than the sum of their distances from their group's centre. So
    a good first guess leaves only the outermost few to be compared with each other.
    """
    n, n_groups = groups.size, 0
    for i in range(n):
        n_groups = max(n_groups, groups[i] + 1)
    centres, sizes = np.zeros((3, n_groups)), np.zeros(n_groups)
    for i in range(n):
        sizes[groups[i]] += 1
        for axis in range(3):
            centres[axis, groups[i]] += points[axis, i]
    for group in range(n_groups):
        for axis in range(3):
            centres[axis, group] /= sizes[group]
    radii, reach, outermost = np.empty(n), np.zeros(n_groups), np.zeros(n_groups, np.int64)
    for i in range(n):
        group = groups[i]
        radii[i] = _distance(points, i, centres, group)
        if radii[i] >= reach[group]:
            reach[group], outermost[group] = radii[i], i
    best = 0.0
    for i in range(n):
        best = max(best, _distance(points, i, points, outermost[groups[i]]))
    # Each group's candidates form a chain, from its latest back to its first.
    earlier, latest = np.empty(n, np.int64), np.zeros(n_groups, np.int64)
    latest[:] = -1
    for i in range(n):
        group = groups[i]
        if radii[i] + reach[group] > best:
            j = earlier[i] = latest[group]
            latest[group] = i
            while j >= 0:
                if radii[i] + radii[j] > best:
                    best = max(best, _distance(points, i, points, j))
                j = earlier[j]
    return best
