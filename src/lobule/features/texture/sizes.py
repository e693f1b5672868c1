"""The matrices of level against size: runs, zones, zone distances and dependence."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.features.texture.glcm import n_log_n

STATISTICS = {
    "small": "E[1 / j^2]",
    "large": "E[j^2]",
    "low": "E[1 / i^2]",
    "high": "E[i^2]",
    "small_low": "E[1 / (i^2 j^2)]",
    "small_high": "E[i^2 / j^2]",
    "large_low": "E[j^2 / i^2]",
    "large_high": "E[i^2 j^2]",
    "level_nonuniformity": "the sum over i of (their number)^2, over the total number",
    "level_nonuniformity_normalized": "the sum over i of (their share)^2",
    "size_nonuniformity": "the sum over j of (their number)^2, over the total number",
    "size_nonuniformity_normalized": "the sum over j of (their share)^2",
    "percentage": "their number per voxel",
    "level_variance": "var(i)",
    "size_variance": "var(j)",
    "entropy": "the entropy of (i, j), in bits",
    "energy": "the sum over (i, j) of (their share)^2",
}
"""The formulas that all four families share, in the kernel's order."""

_COUNTED = {
    "runs": "runs of equal voxels in a line, of level i and length j",
    "zones": "zones of touching equal voxels, of level i and j voxels",
    "distances": "zones of touching equal voxels, of level i and j steps from the outside",
    "dependence": "voxels, of level i and with j - 1 equal neighbours",
}


def size_statistics(
    matrices: NDArray[Any], n_voxels: int, sizes: NDArray[np.float64] | None = None
) -> dict[str, float]:
    """Return `STATISTICS` for one (level, size) matrix, or their mean over a stack.

    Each matrix covers `n_voxels`. Its columns stand for `sizes`: by default 1, 2, 3 and so on.
    """
    from lobule.kernels import matrices as kernels

    stack = np.ascontiguousarray(matrices, np.int32).reshape(-1, *matrices.shape[-2:])
    if sizes is None:
        sizes = np.arange(1.0, stack.shape[2] + 1)
    values = kernels.size_statistics(stack, sizes, int(n_voxels), n_log_n())
    return dict(zip(STATISTICS, values.tolist(), strict=True))


def zone_statistics(
    levels: NDArray[np.uint32], sizes: NDArray[np.uint32], n_levels: int, n_voxels: int
) -> dict[str, float]:
    """Return `STATISTICS` for zones of these levels and sizes (or distances). Size 0 is no zone."""
    from lobule.kernels import matrices as kernels

    matrix, found = kernels.tabulate(levels, sizes, int(n_levels))
    return size_statistics(matrix, n_voxels, found)


def explain(counted: str, name: str) -> str:
    """Return a statistic's definition for "runs", "zones", "distances" or "dependence"."""
    return f"{STATISTICS[name]}, over {_COUNTED[counted]}"
