"""Bins, ranks and moments of a flat array of finite float64 values."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel
from lobule.kernels.lanes import WIDTH, highest, load, maximum, zeros

Array = NDArray[Any]

_MAX_BUCKETS = 4096
_SHARES = np.array([0.1, 0.25, 0.5, 0.75, 0.9])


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
def summarize(values: Array) -> tuple[float, ...] | None:
    """Return the lowest and the highest value, the quantiles of `_SHARES`, and `_deviations`.

    If any value is not finite, return None.
    """
    finite = True
    for i in range(values.size):
        finite &= abs(values[i]) < np.inf
    if not finite:
        return None
    low, high = _extremes(values)
    p10, p25, median, p75, p90 = _quantiles(values, low, high, _SHARES)
    return (low, high, p10, p25, median, p75, p90, *_deviations(values, median, p10, p90))


@inner
def _extremes(values: Array) -> tuple[float, float]:
    whole = values.size - values.size % WIDTH
    highs, negated = zeros() + values[0], zeros() - values[0]
    for i in range(0, whole, WIDTH):
        highs, negated = maximum(load(values, i), highs), maximum(0 - load(values, i), negated)
    low, high = 0 - highest(negated), highest(highs)
    for i in range(whole, values.size):
        low, high = min(low, values[i]), max(high, values[i])
    return low, high


@inner
def _quantiles(values: Array, low: float, high: float, shares: Array) -> Array:
    """Return NumPy's linear quantiles of values that span `low` to `high`.

    A fine histogram shows which buckets hold the wanted ranks, so only those few are searched.
    """
    n_buckets = min(values.size // 8 + 1, _MAX_BUCKETS)
    buckets = bin_values(values, low, (high - low) / n_buckets, n_buckets, 0.0)
    below = np.zeros(n_buckets + 1, np.int64)
    for bucket in buckets:
        below[bucket] += 1
    for bucket in range(n_buckets):
        below[bucket + 1] += below[bucket]
    # Each quantile lies between two ranks. The buckets that hold them get a stretch of `few`.
    ranks, homes = np.empty(2 * shares.size, np.int64), np.zeros(2 * shares.size, np.int64)
    ends, n_few = np.zeros(n_buckets + 1, np.int32), 1
    for i in range(ranks.size):
        ranks[i] = min(int(shares[i // 2] * (values.size - 1)) + i % 2, values.size - 1)
        home = homes[max(i - 2, 0)]
        while below[home] <= ranks[i]:
            home += 1
        homes[i] = home
        if not ends[home]:
            ends[home], n_few = n_few, n_few + below[home] - below[home - 1]
    few = np.empty(n_few)
    for i in range(values.size):
        at = ends[buckets[i]]
        if at:
            few[np.uint32(at)], ends[buckets[i]] = values[i], at + 1
    found = np.zeros(shares.size)
    for i in range(ranks.size):
        end, first, last = ends[homes[i]], below[homes[i] - 1], below[homes[i]]
        value = _select(few, end - (last - first), end - 1, end - (last - ranks[i]))
        weight = shares[i // 2] * (values.size - 1) % 1 if i % 2 else 1.0
        found[i // 2] += (value - found[i // 2]) * weight
    return found


@inner
def _select(values: Array, first: int, last: int, rank: int) -> float:
    """Return what sorting `values[first : last + 1]` would put at `rank` (Hoare's selection)."""
    while first < last:
        pivot, i, j = values[rank], first, last
        while i <= j:
            while values[i] < pivot:
                i += 1
            while values[j] > pivot:
                j -= 1
            if i <= j:
                values[i], values[j] = values[j], values[i]
                i, j = i + 1, j - 1
        first, last = i if j < rank else first, j if rank < i else last
    return values[rank]


@inner(fastmath={"reassoc", "contract"})
def _deviations(values: Array, median: float, low: float, high: float) -> tuple[float, ...]:
    """Return the mean; central moments 2 to 4; and the mean absolute deviations from the mean,
    from the median, and of the values between `low` and `high` from their own mean."""
    offset = middle_offset = n_middle = from_median = 0.0
    for i in range(values.size):
        gap = values[i] - median
        middle = 1.0 if (values[i] >= low) & (values[i] <= high) else 0.0
        offset += gap
        from_median += abs(gap)
        middle_offset += gap * middle
        n_middle += middle
    n = values.size
    mean, middle_mean = median + offset / n, median + middle_offset / n_middle
    m2 = m3 = m4 = from_mean = from_middle = 0.0
    for i in range(values.size):
        gap = values[i] - mean
        square = gap * gap
        m2 += square
        m3 += square * gap
        m4 += square * square
        from_mean += abs(gap)
        middle = 1.0 if (values[i] >= low) & (values[i] <= high) else 0.0
        from_middle += abs(values[i] - middle_mean) * middle
    return mean, m2 / n, m3 / n, m4 / n, from_mean / n, from_median / n, from_middle / n_middle
