"""The loops of IBSI's morphology."""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Array = NDArray[Any]


@kernel
def support_weights(points: Array, tolerance: float) -> Array:
    """Return the weights under which the moments of (n, 4) points give their least ellipsoid.

    The points must begin with the identity for their moments. Each step moves weight to the point
    that reaches farthest, or from the one that reaches least, and updates the inverse by rank one.
    """
    n = len(points)
    weights, reach, inverse, pull = np.empty(n), np.zeros(n), np.zeros((4, 4)), np.empty(4)
    weights.fill(1 / n)
    for axis in range(4):
        inverse[axis, axis] = 1
        for i in range(n):
            reach[i] += points[i, axis] * points[i, axis]
    while True:
        far, near = 0, -1
        for i in range(n):
            far = i if reach[i] > reach[far] else far
            near = i if weights[i] > 0 and (near < 0 or reach[i] < reach[near]) else near
        if not reach[far] > 4 * (1 + tolerance):
            return weights
        point = far if reach[far] - 4 > 4 - reach[near] else near
        emptying = -weights[point] / (1 - weights[point])
        step = max((reach[point] - 4) / (4 * max(reach[point] - 1, 1e-12)), emptying)
        share, scale = step / (1 - step + step * reach[point]), 1 / (1 - step)
        pull.fill(0)
        for a in range(4):
            for b in range(4):
                pull[a] += inverse[a, b] * points[point, b]
        for a in range(4):
            for b in range(4):
                inverse[a, b] = (inverse[a, b] - share * pull[a] * pull[b]) * scale
        for i in range(n):
            along = 0.0
            for axis in range(4):
                along += pull[axis] * points[i, axis]
            reach[i] = (reach[i] - share * along * along) * scale
            weights[i] *= 1 - step
        weights[point] = 0 if step == emptying else weights[point] + step


@kernel(fastmath={"reassoc", "contract"})
def pair_sums(points: Array, scores: Array) -> tuple[float, float, float]:
    """Sum w, w a b and w (a^2 + b^2) / 2 over pairs of (3, n) points with scores a and b.

    The weight w is 1 / distance.
    """
    total = products = squares = 0.0
    for i in range(scores.size):
        z, y, x, own = points[0, i], points[1, i], points[2, i], scores[i]
        for j in range(i):
            dz, dy, dx = points[0, j] - z, points[1, j] - y, points[2, j] - x
            weight = 1 / math.sqrt(dz * dz + dy * dy + dx * dx)
            total += weight
            products += weight * own * scores[j]
            squares += weight * (own * own + scores[j] * scores[j])
    return total, products, squares / 2
