"""NumPy's median and percentile, sooner.

NumPy partitions round several ranks at once, which it does value by value. Round one rank, it works
on many values at a time.
"""

from typing import Any

import numpy as np
from numpy.typing import NDArray


def percentile(values: NDArray[Any], percent: float) -> Any:
    """Return `np.percentile` of all the values.

    >>> float(percentile(np.array([4, 1, 2]), 75))
    3.0
    """
    rank, share = divmod((values.size - 1) * (percent / 100), 1)
    low, high = _from_rank(values, int(rank))
    return low + (high - low) * share if share < 0.5 else high - (high - low) * (1 - share)


def median(values: NDArray[Any]) -> Any:
    """Return `np.median` of all the values."""
    low, high = _from_rank(values, (values.size - 1) // 2)
    return np.minimum(low, high) if values.size % 2 else (low + high) / 2


def _from_rank(values: NDArray[Any], rank: int) -> tuple[Any, Any]:
    """Return the value of a rank and that of the next, as floats. A NaN makes the second one."""
    ordered = np.partition(values, rank, axis=None) if values.size else np.array([np.nan])
    pair = np.array([ordered[rank], ordered[min(rank + 1, ordered.size - 1) :].min()])
    return tuple(pair if pair.dtype.kind == "f" else pair.astype(float))
