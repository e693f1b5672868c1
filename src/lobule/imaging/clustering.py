"""Fuzzy c-means."""

from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule.errors import InputError


@dataclass(frozen=True, eq=False)
class FuzzyClusters:
    """Clusters in ascending order of the sum of their centre's coordinates.

    Attributes
    ----------
    centers
        (cluster, dimension), in the points' units.
    memberships
        (point, cluster); each row sums to 1.
    """

    centers: NDArray[np.float64]
    memberships: NDArray[np.float64]

    @property
    def labels(self) -> NDArray[np.intp]:
        """The cluster to which each point belongs most."""
        return self.memberships.argmax(axis=1)


def fuzzy_c_means(
    points: ArrayLike,
    n_clusters: int,
    *,
    random_state: int = 0,
    n_starts: int = 1,
    max_iterations: int = 100,
    tolerance: float = 1e-5,
) -> FuzzyClusters:
    """Cluster (point, dimension) values by fuzzy c-means, with the usual fuzziness of 2.

    Starts come from the points' mean and covariance, never from single points, so the result
    depends neither on their order nor on a common gain or offset. Identical points belong to every
    cluster equally.

    Parameters
    ----------
    n_starts
        The first start spreads the centres along the principal axis; the others are drawn with
        `random_state`. The lowest objective wins.
    tolerance
        A run stops when its objective falls by less than this fraction.

    Examples
    --------
    >>> fuzzy_c_means([[9.0], [1.0], [9.0], [1.0]], 2).centers.round(3).tolist()
    [[1.0], [9.0]]
    """
    from lobule.kernels.clustering import update_centers

    given = np.asarray(points)
    if given.ndim != 2 or given.size == 0 or min(n_clusters, n_starts) < 1:
        raise InputError(
            "Fuzzy c-means needs (point, dimension) values, a cluster and a start; got the shape "
            f"{given.shape}, {n_clusters} clusters and {n_starts} starts."
        )
    x = np.array(given.T, dtype=np.float64, order="C")
    low, high = x.min(axis=1), x.max(axis=1)
    if not np.isfinite([low, high]).all():
        raise InputError("Fuzzy c-means got NaN or infinite values. Leave those points out.")
    if (low == high).all():
        even = np.full((len(given), n_clusters), 1 / n_clusters)
        return FuzzyClusters(np.tile(low, (n_clusters, 1)), even)
    mean, spread = x.mean(axis=1), (high - low).max()
    x -= mean[:, None]
    x /= spread

    runs, unwanted = [], np.empty((0, 0))
    for centers in _starts(x, n_clusters, n_starts, random_state):
        objective = np.inf
        for _ in range(max_iterations):
            previous = objective
            centers, objective = update_centers(x, centers, unwanted)
            if previous - objective <= tolerance * objective + 1e-24:
                break
        runs.append((objective, centers))
    centers = min(runs, key=lambda run: run[0])[1]
    centers = centers[np.argsort(centers.sum(axis=1), kind="stable")]
    memberships = np.empty((n_clusters, len(given)))
    update_centers(x, centers, memberships)
    return FuzzyClusters(centers * spread + mean, memberships.T)


def _starts(
    x: NDArray[np.float64], n_clusters: int, n_starts: int, random_state: int
) -> Iterator[NDArray[np.float64]]:
    """Yield initial centres for centred (dimension, point) values."""
    variances, axes = np.linalg.eigh(x @ x.T / x.shape[1])
    scaled = axes * np.sqrt(np.where(variances > 1e-12 * variances[-1], variances, 0))
    yield np.outer(np.linspace(-1, 1, n_clusters), scaled[:, -1])
    rng = np.random.default_rng(random_state)
    for _ in range(n_starts - 1):
        yield rng.standard_normal((n_clusters, len(x))) @ (scaled @ axes.T)
