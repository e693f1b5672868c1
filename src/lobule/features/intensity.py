"""First-order statistics: those of a region's values, wherever they lie."""

import math

import numpy as np
from numpy.typing import ArrayLike

from lobule import kernels
from lobule.errors import Undefined
from lobule.schema import Missing

# Each formula, and the power of the values' unit that it carries.
FIRST_ORDER = {
    "mean": ("the mean", 1),
    "variance": ("the population variance", 2),
    "standard_deviation": ("the population standard deviation", 1),
    "skewness": ("m3 / m2^1.5, of central moments", 0),
    "kurtosis": ("m4 / m2^2, of central moments: 3 for a normal distribution", 0),
    "excess_kurtosis": ("m4 / m2^2 - 3, of central moments: 0 for a normal distribution", 0),
    "minimum": ("the lowest value", 1),
    "p10": ("the 10th percentile", 1),
    "median": ("the median", 1),
    "p90": ("the 90th percentile", 1),
    "maximum": ("the highest value", 1),
    "interquartile_range": ("the 75th less the 25th percentile", 1),
    "range": ("the highest less the lowest value", 1),
    "mean_absolute_deviation": ("the mean distance from the mean", 1),
    "robust_mean_absolute_deviation": (
        "the mean distance of the values between the 10th and 90th percentile from their mean",
        1,
    ),
    "median_absolute_deviation": ("the mean distance from the median", 1),
    "coefficient_of_variation": ("the population standard deviation over the mean", 0),
    "quartile_dispersion": ("(P75 - P25) / (P75 + P25), of percentiles", 0),
    "energy": ("the sum of squares", 2),
    "root_mean_square": ("the root of the mean square", 1),
}

_CONSTANT = Missing("the region's values are all equal")
_NO_MIDDLE = Missing("no value lies between the 10th and 90th percentile")


def first_order(values: ArrayLike, shift: float = 0) -> dict[str, float]:
    """Return the statistics of `FIRST_ORDER`, in order. NaN and infinite values are left out.

    Percentiles interpolate linearly between ranks, as NumPy's do. `shift` is added to the
    values before they are squared, for the energy and the root mean square.

    >>> statistics = first_order([1, 2, 3, 10, np.nan])
    >>> statistics["mean"], statistics["median"], statistics["variance"]
    (4.0, 2.5, 12.5)
    """
    array = np.ascontiguousarray(values, np.float64).ravel()
    if array.size == 0:
        raise Undefined("the region holds no voxel with a value")
    if (summary := kernels.values.summarize(array)) is None:
        return first_order(array[np.isfinite(array)], shift)
    low, high, p10, p25, median, p75, p90 = summary[:7]
    mean, m2, m3, m4, from_mean, from_median, robust = summary[7:]
    varies = m2 * m2 > 0
    return {
        "mean": mean,
        "variance": m2,
        "standard_deviation": math.sqrt(m2),
        "skewness": m3 / m2 / math.sqrt(m2) if varies else _CONSTANT,
        "kurtosis": m4 / m2 / m2 if varies else _CONSTANT,
        "excess_kurtosis": m4 / m2 / m2 - 3 if varies else _CONSTANT,
        "minimum": low,
        "p10": p10,
        "median": median,
        "p90": p90,
        "maximum": high,
        "interquartile_range": p75 - p25,
        "range": high - low,
        "mean_absolute_deviation": from_mean,
        "robust_mean_absolute_deviation": _NO_MIDDLE if math.isnan(robust) else robust,
        "median_absolute_deviation": from_median,
        "coefficient_of_variation": math.sqrt(m2) / mean if mean else Missing("the mean is 0"),
        "quartile_dispersion": (
            (p75 - p25) / (p75 + p25) if p75 + p25 else Missing("the quartiles sum to 0")
        ),
        "energy": array.size * (m2 + (mean + shift) ** 2),
        "root_mean_square": math.sqrt(m2 + (mean + shift) ** 2),
    }
