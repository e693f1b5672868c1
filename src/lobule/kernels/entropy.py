"""Sums of n ln n over counts, for other kernels. A `table` holds it for small whole n.

Numba's cache misses edits to this file: delete the kept code after one.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner


@inner(forceinline=True)
def n_log_n(n: float, table: NDArray[Any]) -> Any:
    return table[np.uint32(n)] if n < table.size else n * math.log(n) if n else 0.0


@inner
def sum_n_log_n(counts: NDArray[Any], most: float, table: NDArray[Any]) -> float:
    """Sum over counts of which none is above `most`; four at a time, if the table has them all."""
    a = b = c = d = 0.0
    fours = counts.size // 4 if most < table.size else 0
    for i in range(fours):
        a, b = a + table[np.uint32(counts[4 * i])], b + table[np.uint32(counts[4 * i + 1])]
        c, d = c + table[np.uint32(counts[4 * i + 2])], d + table[np.uint32(counts[4 * i + 3])]
    for i in range(4 * fours, counts.size):
        a += n_log_n(counts[i], table)
    return a + b + c + d
