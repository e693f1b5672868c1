"""Bins, ranks and moments of a flat array of finite float64 values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Array = NDArray[Any]

_MAX_BUCKETS = 4096


@kernel
def bin_values(values: Array, start: float, width: float, n_bins: int, slack: float) -> Array:
    """Return each value's bin, from 1. Edge k is `start + k * width`, rounded as NumPy rounds it.

    A value within `slack` below an edge counts as on it. The end bins take what lies beyond them.
    """
    levels = np.empty(values.size, np.uint16)
    per_width, top = 1 / width, n_bins - 1.0
    for i in range(values.size):
        value = values[i] + slack
        k = np.floor((value - start) * per_width + 0.5)
        k = k - 1 if value < start + k * width else k
        k = k if k > 0 else 0.0
        levels[i] = np.int32(k if k < top else top) + 1
    return levels


@kernel
def near_ranks(values: Array, low: float, high: float, ranks: Array) -> tuple[Array, Array]:
    """Return a few values that hold those of the ascending `ranks`, and their ranks among the few.

    A fine histogram shows which buckets hold the ranks, so that only those need sorting.
    """
    n_buckets = min(values.size // 4 + 1, _MAX_BUCKETS)
    buckets = bin_values(values, low, (high - low) / n_buckets, n_buckets, 0.0)
    counts = np.zeros(n_buckets + 1, np.int64)
    for bucket in buckets:
        counts[bucket] += 1
    wanted = np.zeros(n_buckets + 1, np.uint8)
    new_ranks = np.empty(ranks.size, np.int64)
    below = kept = found = 0
    for bucket in range(n_buckets + 1):
        while found < ranks.size and ranks[found] < below + counts[bucket]:
            wanted[bucket] = 1
            new_ranks[found] = ranks[found] - below + kept
            found += 1
        below += counts[bucket]
        kept += counts[bucket] * wanted[bucket]
    few = np.empty(kept, np.float64)
    n = 0
    for i in range(values.size):
        if wanted[buckets[i]]:
            few[n] = values[i]
            n += 1
    return few, new_ranks


@kernel(fastmath={"reassoc", "contract"})
def deviations(values: Array, median: float, low: float, high: float) -> tuple[float, ...]:
    """Return the mean; central moments 2 to 4; and the mean absolute deviations from the mean,
    from the median, and of the values between `low` and `high` from their own mean."""
    offset = inner_offset = n_inner = from_median = 0.0
    for i in range(values.size):
        gap = values[i] - median
        inner = 1.0 if (values[i] >= low) & (values[i] <= high) else 0.0
        offset += gap
        from_median += abs(gap)
        inner_offset += gap * inner
        n_inner += inner
    n = values.size
    mean, inner_mean = median + offset / n, median + inner_offset / n_inner
    m2 = m3 = m4 = from_mean = from_inner = 0.0
    for i in range(values.size):
        gap = values[i] - mean
        square = gap * gap
        m2 += square
        m3 += square * gap
        m4 += square * square
        from_mean += abs(gap)
        inner = 1.0 if (values[i] >= low) & (values[i] <= high) else 0.0
        from_inner += abs(values[i] - inner_mean) * inner
    return mean, m2 / n, m3 / n, m4 / n, from_mean / n, from_median / n, from_inner / n_inner
