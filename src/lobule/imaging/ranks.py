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
    return np.quantile(_from_rank(values, int(rank)), share)


def median(values: NDArray[Any]) -> Any:
    """Return `np.median` of all the values."""
    if values.size % 2:
        return percentile(values, 50)
    return _from_rank(values, values.size // 2 - 1).mean()


def _from_rank(values: NDArray[Any], rank: int) -> NDArray[Any]:
    """Return the value of a rank and that of the next. If there is a NaN, the second is one."""
    if values.size < 2:
        return values.ravel()
    ordered = np.partition(values, rank, axis=None)
    return np.array([ordered[rank], ordered[min(rank + 1, values.size - 1) :].min()])
