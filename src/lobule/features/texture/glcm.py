"""Grey level co-occurrence (Haralick et al. 1973)."""

import math
from functools import cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule import kernels
from lobule.features.texture.discretize import MAX_LEVELS
from lobule.schema import Missing

GLCM = {
    "MaximumProbability": "max p",
    "JointAverage": "E[i]",
    "SumSquares": "var(i)",
    "JointEntropy": "H(i, j)",
    "DifferenceAverage": "E[k]",
    "DifferenceVariance": "var(k)",
    "DifferenceEntropy": "H(k)",
    "SumAverage": "E[i + j]",
    "SumEntropy": "H(i + j)",
    "JointEnergy": "the sum of p^2",
    "Contrast": "E[k^2]",
    "Id": "E[1 / (1 + k)]",
    "Idn": "E[1 / (1 + k / N)], with N the highest level",
    "Idm": "E[1 / (1 + k^2)]",
    "Idmn": "E[1 / (1 + k^2 / N^2)], with N the highest level",
    "InverseVariance": "the sum of p / k^2 over k > 0",
    "Correlation": "cov(i, j) / (sd(i) sd(j))",
    "Autocorrelation": "E[i j]",
    "ClusterTendency": "var(i + j)",
    "ClusterShade": "the third central moment of i + j",
    "ClusterProminence": "the fourth central moment of i + j",
    "Imc1": "-I / max(H(i), H(j)), with I the mutual information of i and j",
    "Imc2": "sqrt(1 - exp(-2 I)), with I the mutual information of i and j",
    "MCC": "the second singular value of p(i, j) / sqrt(p(i) p(j))",
}
"""PyRadiomics' names and their formulas, in the kernels' order."""

FLAT_VALUES = {"Correlation": 1.0, "Imc1": 0.0, "MCC": 0.0}
"""What a matrix of one level adds to a mean over matrices, in place of a division by 0."""

ONE_LEVEL = Missing("the region has a single grey level")
NO_PAIRS = Missing("no two voxels of the region touch")
_VARIANCE = list(GLCM).index("SumSquares")


def glcm_statistics(
    matrices: NDArray[Any], *, log_base: float = 2, mcc: bool = False
) -> dict[str, float]:
    """Return `glcm_values` by name.

    >>> checkerboard = np.array([[0, 6], [6, 0]])
    >>> statistics = glcm_statistics(checkerboard, log_base=math.e, mcc=True)
    >>> [round(statistics[name], 4) for name in ("Correlation", "JointEntropy", "Imc2", "MCC")]
    [-1.0, 0.6931, 0.866, 1.0]
    """
    return dict(zip(GLCM, glcm_values(matrices, log_base, mcc), strict=True))


def glcm_values(matrices: NDArray[Any], log_base: float = 2, mcc: bool = False) -> list[float]:
    """List the statistics of `GLCM` for one matrix of counts, or their mean over a stack.

    A matrix need not be symmetric, and an empty one is skipped. In a stack, a matrix of one level
    has correlation 1, and 0 for the information measures and MCC. If that is all there is, they
    are missing. MCC takes longer than all the others, so it is NaN unless `mcc`.
    """
    n_levels = matrices.shape[-1]
    if matrices.shape[-2] != n_levels or n_levels > MAX_LEVELS:
        raise ValueError(f"Expected square matrices of counts; got {matrices.shape}.")
    stack, table = stacked(matrices)
    values = kernels.cooccurrence.matrix_statistics(stack, table, 1 / math.log(log_base)).tolist()
    if math.isnan(values[0]):
        return [NO_PAIRS] * len(GLCM)
    values.append(
        kernels.correlation.maximal_correlation(stack, _arbitrary_vector()) if mcc else math.nan
    )
    if values[_VARIANCE] < 1e-20 and np.count_nonzero(stack.any(axis=0)) == 1:
        return [ONE_LEVEL if n in FLAT_VALUES else x for n, x in zip(GLCM, values, strict=True)]
    return values


def explain(name: str) -> str:
    """Return a statistic's definition, for the feature dictionary."""
    notation = "p is their share, k = |i - j|, and H entropy in bits"
    return f"{GLCM[name]}, over pairs of neighbours with levels i and j ({notation})"


def stacked(matrices: NDArray[Any]) -> tuple[NDArray[Any], NDArray[np.float64]]:
    """Return counts as the kernels take them, with `n_log_n`, which weighted ones cannot use."""
    stack = matrices[None] if matrices.ndim == 2 else matrices
    if matrices.dtype.kind == "f":
        return np.ascontiguousarray(stack, np.float64), n_log_n(0)
    return np.ascontiguousarray(stack, np.int32), n_log_n()


@cache
def n_log_n(size: int = 16384) -> NDArray[np.float64]:
    """Return n ln n for n below `size`, which the kernels look up."""
    n = np.arange(float(size))
    return n * np.log(n.clip(1))


@cache
def _arbitrary_vector() -> NDArray[np.float64]:
    """Return numbers with no pattern that a singular vector could be orthogonal to.

    Such vectors often lie on one or two levels, so no entry is near 0 or near a neighbour's size.
    """
    k = np.arange(1.0, MAX_LEVELS + 1)
    return np.copysign(0.5 + k * (1 + math.sqrt(5)) / 2 % 1, np.sin(k * k))
