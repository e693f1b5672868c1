"""Neighbourhood grey tone difference (Amadasun and King 1989)."""

import math

import numpy as np
from numpy.typing import NDArray

from lobule import kernels
from lobule.features.texture.glcm import NO_PAIRS
from lobule.schema import Missing

NGTDM = {
    "Coarseness": "1 / sum(p_i s_i)",
    "Contrast": "sum(p_i p_j (i - j)^2) sum(s_i) / (n G (G - 1)), with G levels present",
    "Busyness": "sum(p_i s_i) / sum(|i p_i - j p_j|)",
    "Complexity": "sum(|i - j| (p_i s_i + p_j s_j) / (p_i + p_j)) / n",
    "Strength": "sum((p_i + p_j) (i - j)^2) / sum(s_i)",
}
"""PyRadiomics' names and their formulas, in the kernel's order."""

FLAT_VALUES = {"Coarseness": 1e6, "Contrast": 0.0, "Busyness": 0.0, "Strength": 0.0}
"""What IBSI puts in place of a division by 0, so that a flat slice can join a mean over slices."""

_FLAT = Missing("the region's grey levels vary too little: the formula divides by 0")


def ngtdm_values(
    dependence: NDArray[np.int32], tone: NDArray[np.int64], *, count_isolated: bool
) -> list[float]:
    """List the statistics of `NGTDM` from those two matrices of `Counts`.

    PyRadiomics counts a voxel that has no neighbour, with a difference of 0. IBSI leaves it out.
    """
    if dependence.shape != tone.shape:
        raise ValueError(
            f"Expected matrices of one shape; got {dependence.shape} and {tone.shape}."
        )
    values = kernels.matrices.tone_statistics(dependence, tone, count_isolated)
    if all(map(math.isnan, values)):
        return [NO_PAIRS] * len(NGTDM)
    return [value if math.isfinite(value) else _FLAT for value in values]


def explain(name: str) -> str:
    """Return a statistic's definition, for the feature dictionary."""
    return (
        f"{NGTDM[name]} (p_i is the share of the n voxels that have level i, and s_i the sum of "
        "their absolute differences from their neighbours' mean level)"
    )
