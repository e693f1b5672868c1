"""One pass of fuzzy c-means over the points."""

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

_BLOCK = 512  # points whose weights stay in the first-level cache
_TOUCHING = 1e-30  # added to squared distances, so that a point on a centre needs no branch


@kernel(fastmath={"reassoc", "contract"})
def update_centers(
    points: NDArray[np.float64], centers: NDArray[np.float64], memberships: NDArray[np.float64]
) -> tuple[NDArray[np.float64], float]:
    """Return the next centres, and the objective of the present ones.

    `points` is (dimension, point), of unit spread. `memberships` is (cluster, point) and gets
    filled, unless it is empty.
    """
    n_clusters, n_dimensions = centers.shape
    sums, weights = np.zeros(centers.shape), np.zeros(n_clusters)
    closeness, share = np.empty((n_clusters, _BLOCK)), np.empty(_BLOCK)
    objective = 0.0
    for start in range(0, points.shape[1], _BLOCK):
        size = min(_BLOCK, points.shape[1] - start)
        share[:] = 0.0
        for k in range(n_clusters):
            near = closeness[k]
            near[:] = _TOUCHING
            for d in range(n_dimensions):
                x, center = points[d, start : start + size], centers[k, d]
                for i in range(size):
                    near[i] += (x[i] - center) ** 2
            for i in range(size):
                near[i] = 1.0 / near[i]
                share[i] += near[i]
        for i in range(size):
            share[i] = 1.0 / share[i]
            objective += share[i]
        for k in range(n_clusters):
            near, total = closeness[k], 0.0
            if memberships.size:
                out = memberships[k, start : start + size]
                for i in range(size):
                    out[i] = near[i] * share[i]
            for i in range(size):
                near[i] = (near[i] * share[i]) ** 2
                total += near[i]
            weights[k] += total
            for d in range(n_dimensions):
                x, total = points[d, start : start + size], 0.0
                for i in range(size):
                    total += near[i] * x[i]
                sums[k, d] += total
    for k in range(n_clusters):
        for d in range(n_dimensions):
            sums[k, d] /= weights[k]
    return sums, objective
