"""The greatest distance among points."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Array = NDArray[Any]


@kernel(inline="always")
def _distance(points: Array, i: int, others: Array, j: int) -> float:
    z, y, x = points[0, i] - others[0, j], points[1, i] - others[1, j], points[2, i] - others[2, j]
    return math.sqrt(z * z + y * y + x * x)


@kernel
def widest(points: Array, groups: Array, n_groups: int) -> float:
    """Return the greatest distance between two of the (3, n) points that share a group.

    Two points are no farther apart than the sum of their distances from their group's centre. So
    a good first guess leaves only the outermost few to be compared with each other.
    """
    n = groups.size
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
