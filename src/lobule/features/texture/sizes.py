"""The matrices of level against size: runs, zones, zone distances and dependence."""

from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule import kernels
from lobule.features.texture.glcm import stacked

STATISTICS = {
    "small": "E[1 / j^2]",
    "large": "E[j^2]",
    "low": "E[1 / i^2]",
    "high": "E[i^2]",
    "small_low": "E[1 / (i^2 j^2)]",
    "small_high": "E[i^2 / j^2]",
    "large_low": "E[j^2 / i^2]",
    "large_high": "E[i^2 j^2]",
    "level_nonuniformity": "sum_i (sum_j P)^2 / N",
    "level_nonuniformity_normalized": "sum_i (sum_j P)^2 / N^2",
    "size_nonuniformity": "sum_j (sum_i P)^2 / N",
    "size_nonuniformity_normalized": "sum_j (sum_i P)^2 / N^2",
    "percentage": "N over the number of voxels",
    "level_variance": "var(i)",
    "size_variance": "var(j)",
    "entropy": "the entropy of (i, j), in bits",
    "energy": "sum P^2 / N^2",
    "level_entropy": "the entropy of i, in bits",
}
"""The formulas that all four families share, in the kernel's order."""

HISTOGRAM = {
    "entropy": "the entropy of the grey levels, in bits",
    "uniformity": "the sum of the grey levels' squared shares",
}
_OF_LEVELS = [*map(list(STATISTICS).index, ("level_entropy", "level_nonuniformity_normalized"))]

_COUNTED = {
    "runs": "runs of equal voxels in a line that have level i and length j",
    "zones": "zones of touching equal voxels that have level i and size j",
    "distances": "zones of touching equal voxels that have level i, j steps from the edge",
    "dependence": "voxels of level i with j - 1 equal neighbours",
}


def size_values(
    matrices: NDArray[Any], n_voxels: float, sizes: NDArray[np.float64] | None = None
) -> list[float]:
    """List `STATISTICS` for one (level, size) matrix, or their mean over a stack.

    Each matrix covers `n_voxels`. Its columns stand for `sizes`: by default 1, 2, 3 and so on.
    """
    stack, table = stacked(matrices)
    if sizes is None:
        sizes = _counting(stack.shape[2])
    return kernels.matrices.size_statistics(stack, sizes, float(n_voxels), table).tolist()


@lru_cache(256)
def _counting(n: int) -> NDArray[np.float64]:
    return np.arange(1.0, n + 1)


def zone_values(
    levels: NDArray[np.uint32], sizes: NDArray[np.uint32], n_levels: int, n_voxels: int
) -> list[float]:
    """List `STATISTICS` for zones of these levels and sizes (or distances). Size 0 is no zone."""
    matrix, found = kernels.matrices.tabulate(levels, sizes, int(n_levels))
    return size_values(matrix, n_voxels, found)


def histogram_values(of_voxels: list[float]) -> list[float]:
    """Pick `HISTOGRAM` from the `size_values` of a matrix that counts each voxel once."""
    return [of_voxels[at] for at in _OF_LEVELS]


def explain(counted: str, name: str) -> str:
    """Return a statistic's definition for "runs", "zones", "distances" or "dependence"."""
    return f"{STATISTICS[name]}, where P(i, j) counts the N {_COUNTED[counted]}"
