"""Statistics of co-occurrence matrices: of whole matrices, and of a window around each voxel.

Both reduce their pairs to the same few sums, from which `_add_statistics` takes every formula.
With levels i and j, k is |i - j| and s is i + j less an origin that keeps its powers small.
"""

# The casts here are for Numba, whose integers mix freely.
# mypy: disable-error-code="assignment, call-overload, return-value"

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel, lanes
from lobule.kernels.entropy import n_log_n, sum_n_log_n
from lobule.kernels.lanes import WIDTH, load, load_padded, store, zeros

Array = NDArray[Any]
Four = tuple[float, float, float, float]

N_STATISTICS = 23
_MAX_RUN = 64  # voxels; running sums start again after so many, which keeps them exact
_U = tuple(np.uint64(n) for n in range(9))  # unsigned indices spare the test for negative ones
_ZEROS = (0.0, 0.0, 0.0, 0.0)
_FLAT = 1e-9  # a variance of levels below this is rounding


@inner
def _terms(n_levels: int, origin: float) -> tuple[Array, Array]:
    """Tabulate the functions of k, and the powers of s, whose means the formulas need."""
    of_k = np.empty((n_levels, 8))
    for k in range(n_levels):
        share = k / n_levels
        of_k[k, 0], of_k[k, 1], of_k[k, 2] = 1, k, k * k
        of_k[k, 3], of_k[k, 4] = 1 / (1 + k), 1 / (1 + share)
        of_k[k, 5], of_k[k, 6] = 1 / (1 + k * k), 1 / (1 + share * share)
        of_k[k, 7] = 1 / (k * k) if k else 0
    of_s = np.empty((2 * n_levels + 1, 4))
    for total in range(2 * n_levels + 1):
        s = total - origin
        of_s[total, 0], of_s[total, 1] = s, s * s
        of_s[total, 2], of_s[total, 3] = s * s * s, s * s * s * s
    return of_k, of_s


@inner(forceinline=True, fastmath={"contract"})
def _plus(sums: Four, weight: float, terms: Array, first: int) -> Four:
    """Add four terms to four sums. A tuple stays in registers; an array would not."""
    return (
        sums[0] + weight * terms[first],
        sums[1] + weight * terms[first + _U[1]],
        sums[2] + weight * terms[first + _U[2]],
        sums[3] + weight * terms[first + _U[3]],
    )


@inner(forceinline=True, fastmath={"contract"})
def _add_statistics(
    out: Array,
    row: int,
    k: tuple[float, ...],
    s: Four,
    origin: float,
    margins: tuple[float, float, float],
    entropies: tuple[float, float, float, float, float],
    energy: float,
    peak: float,
) -> None:
    """Add one matrix's statistics to a row of `out`.

    `k` and `s` are the sums of `_terms` over its pairs. `margins` are the mean of i and the
    variances of i and j. `entropies` are those of (i, j), i, j, k and s.
    """
    mean_i, variance_i, variance_j = margins
    joint, of_i, of_j, of_k, of_s = entropies
    share = 1 / k[0]
    k1, k2 = k[1] * share, k[2] * share
    s1, s2, s3, s4 = s[0] * share, s[1] * share, s[2] * share, s[3] * share
    mean_s, variance_s = s1 + origin, max(s2 - s1 * s1, 0.0)
    covariance = (variance_s - variance_i - variance_j) / 2
    information = of_i + of_j - joint
    information = information if information > 1e-11 else 0.0
    flat = min(variance_i, variance_j) < _FLAT
    out[row, 0] += peak  # MaximumProbability
    out[row, 1] += mean_i  # JointAverage
    out[row, 2] += variance_i  # SumSquares
    out[row, 3] += joint  # JointEntropy
    out[row, 4] += k1  # DifferenceAverage
    out[row, 5] += max(k2 - k1 * k1, 0.0)  # DifferenceVariance
    out[row, 6] += of_k  # DifferenceEntropy
    out[row, 7] += mean_s  # SumAverage
    out[row, 8] += of_s  # SumEntropy
    out[row, 9] += energy  # JointEnergy
    out[row, 10] += k2  # Contrast
    out[row, 11] += k[3] * share  # Id
    out[row, 12] += k[4] * share  # Idn
    out[row, 13] += k[5] * share  # Idm
    out[row, 14] += k[6] * share  # Idmn
    out[row, 15] += k[7] * share  # InverseVariance
    out[row, 16] += 1.0 if flat else covariance / math.sqrt(variance_i * variance_j)  # Correlation
    out[row, 17] += (variance_s + mean_s * mean_s - k2) / 4  # Autocorrelation
    out[row, 18] += variance_s  # ClusterTendency
    out[row, 19] += s3 - s1 * (3 * s2 - 2 * s1 * s1)  # ClusterShade
    out[row, 20] += s4 - s1 * (4 * s3 - s1 * (6 * s2 - 3 * s1 * s1))  # ClusterProminence
    out[row, 21] += 0.0 if flat else -information / max(of_i, of_j)  # Imc1
    out[row, 22] += math.sqrt(1 - math.exp(-2 * information))  # Imc2


@kernel
def matrix_statistics(matrices: Array, table: Array, per_nat: float) -> Array:
    """Return the mean statistics of those (matrix, level, level) counts that hold a pair, or NaN.

    `table` holds n log n for small n, and `per_nat` converts entropies to the wanted unit.
    Weighted counts are floats, and take no `table`.
    """
    n = matrices.shape[1]
    out, counts = np.zeros((1, N_STATISTICS)), np.zeros((6, 2 * (n + -n % WIDTH)))
    rows, columns, by_k, by_s = counts[0, :n], counts[1, :n], counts[2, :n], counts[3, : 2 * n - 1]
    levels = counts[5]
    for i in range(n):
        levels[i] = i + 1
    used, origin = 0, 0.0
    of_k = of_s = np.empty((0, 0))
    for index in range(len(matrices)):
        total, squares, peak = _project(matrices[index], counts)
        if total == 0:
            continue
        mean_i, variance_i = _moments(rows, levels, total)
        mean_j, variance_j = _moments(columns, levels, total)
        if used == 0:
            origin = np.floor(mean_i + mean_j)
            of_k, of_s = _terms(n, origin)
        k, s = _weigh(of_k, by_k, 0) + _weigh(of_k, by_k, 4), _weigh(of_s[2:], by_s, 0)
        most, share = n_log_n(total, table), 1 / total
        entropies = (
            per_nat * share * (most - sum_n_log_n(matrices[index].ravel(), peak, table)),
            per_nat * share * (most - sum_n_log_n(rows, total, table)),
            per_nat * share * (most - sum_n_log_n(columns, total, table)),
            per_nat * share * (most - sum_n_log_n(by_k, total, table)),
            per_nat * share * (most - sum_n_log_n(by_s, total, table)),
        )
        margins = mean_i, variance_i, variance_j
        _add_statistics(
            out, 0, k, s, origin, margins, entropies, squares * (share * share), peak * share
        )
        used += 1
    for i in range(out.size):
        out[0, i] /= used
    return out[0]


@inner
def _project(matrix: Array, counts: Array) -> tuple[float, float, float]:
    """Sum a matrix by i, j, k, s and j - i, into the rows of `counts`.

    Return the sums over its cells of n and n^2, and the largest n.
    """
    n = len(matrix)
    cells = squares = peak = zeros()
    for j in range(0, n, WIDTH):
        store(counts[1], j, zeros())
    for i in range(n):
        row = zeros()
        for j in range(0, n, WIDTH):
            part = load_padded(matrix[i], j)
            row, squares, peak = row + part, squares + part * part, lanes.maximum(part, peak)
            store(counts[1], j, load(counts[1], j) + part)
        counts[0, i], cells = lanes.total(row), cells + row
    for s in range(0, 2 * n - 1, WIDTH):
        rising = falling = zeros()
        for i in range(max(s - n + 1, 0), min(s + WIDTH, n)):
            rising = rising + load_padded(matrix[i], s - i)
            falling = falling + load_padded(matrix[n - 1 - i], s - i)
        store(counts[3], s, rising)
        store(counts[4], s, falling)
    for k in range(n):
        counts[2, k] = counts[4, n - 1 + k] + (counts[4, n - 1 - k] if k else 0)
    return lanes.total(cells), lanes.total(squares), lanes.highest(peak)


@inner(fastmath={"contract"})
def _moments(counts: Array, levels: Array, total: float) -> tuple[float, float]:
    """Return the mean and variance of a histogram. Both arrays have room for whole lanes."""
    first = second = zeros()
    for i in range(0, counts.size, WIDTH):
        first = first + load(counts, i) * load(levels, i)
    mean = lanes.total(first) / total
    for i in range(0, counts.size, WIDTH):
        gap = load(levels, i) - mean
        second = second + load(counts, i) * gap * gap
    return mean, lanes.total(second) / total


@inner
def _weigh(terms: Array, counts: Array, first: int) -> Four:
    sums = _ZEROS
    for i in range(counts.size):
        sums = _plus(sums, counts[i], terms[i], np.uint64(first))
    return sums


@kernel
def window_statistics(
    grid: Array,
    offsets: Array,
    n_levels: int,
    radius: int,
    pairs: Array,
    bounds: Array,
    table: Array,
    per_nat: float,
) -> Array:
    """Return (statistic, voxel), for the window around each voxel of a region.

    The window slides along each run of voxels in a row. `pairs` holds the two voxels of each pair
    that a new column brings, as unsigned steps from its centre. For each symmetric matrix, `bounds`
    marks those that reach back to the column before, and then those within the column. Matrices
    that hold a pair are averaged.
    """
    of_k, of_s = _terms(n_levels, n_levels + 1.0)
    _round_for_sums(of_k.ravel())
    _round_for_sums(table)
    gains = np.zeros(table.size)
    for count in range(table.size - 1):
        gains[count] = table[count + 1] - table[count]
    n_parts = 2 * (_MAX_RUN + 2 * radius)
    sums = np.zeros((n_parts + 1, 12))
    listed = np.empty((n_parts * np.int64(bounds[0, 2]), 6), np.uint32)
    counts = np.zeros(2 * (n_levels + 3) * (n_levels + 1), np.uint32)
    reaching = np.zeros(table.size, np.int32)
    maps = np.empty((N_STATISTICS, offsets.size), np.float32)
    run = np.empty((_MAX_RUN, N_STATISTICS + 1))
    start = 0
    while start < offsets.size:
        n = 1
        while n < min(_MAX_RUN, offsets.size - start) and offsets[start + n] == offsets[start] + n:
            n += 1
        run[:n].fill(0)
        for matrix in range(len(bounds)):
            first, parts = offsets[start] - radius, sums[: 2 * (n + 2 * radius) + 1]
            _list_pairs(grid, first, pairs, bounds[matrix], of_k, of_s, listed, parts)
            _slide(run[:n], listed, parts, counts, reaching, table, gains, n_levels, per_nat)
        for voxel in range(n):
            share = 1 / run[voxel, N_STATISTICS]
            for i in range(N_STATISTICS):
                maps[i, np.uint64(start + voxel)] = run[voxel, i] * share
        start += n
    return maps


@inner
def _list_pairs(
    grid: Array,
    first: int,
    pairs: Array,
    bounds: Array,
    of_k: Array,
    of_s: Array,
    listed: Array,
    sums: Array,
) -> None:
    """List the pairs of successive columns, and write the running sums of their terms.

    Each column has two parts, so that a window is one stretch of the list. An entry gives the
    pair's five places in the counts (i, j, k, s and its cell), and whether its levels are equal.
    """
    k_terms, s_terms, width = of_k.ravel(), of_s.ravel(), np.uint64(len(of_k) + 1)
    entries, firsts, seconds = listed.ravel(), pairs[0], pairs[1]
    k_low = k_high = s = _ZEROS
    at = _U[0]
    for part in range(len(sums) - 1):
        centre, side = np.uint64(first + (part >> 1)), np.uint64(part & 1)
        for pair in range(bounds[side], bounds[side + _U[1]]):
            a, b = grid[centre + firsts[pair]], grid[centre + seconds[pair]]
            if a == 0 or b == 0:
                continue
            gap, both = np.uint64(abs(np.int64(a) - np.int64(b))), a + b
            k_low = _plus(k_low, 1.0, k_terms, gap * _U[8])
            k_high = _plus(k_high, 1.0, k_terms, gap * _U[8] + _U[4])
            s = _plus(s, 1.0, s_terms, both * _U[4])
            entries[at], entries[at + _U[1]] = a, b
            entries[at + _U[2]], entries[at + _U[3]] = width + gap, _U[2] * width + both
            entries[at + _U[4]], entries[at + _U[5]] = _U[2] * width * (gap + _U[2]) + both, a == b
            at += _U[6]
        row = np.uint64(part + 1)
        sums[row, 0], sums[row, 1], sums[row, 2], sums[row, 3] = k_low
        sums[row, 4], sums[row, 5], sums[row, 6], sums[row, 7] = k_high
        sums[row, 8], sums[row, 9], sums[row, 10], sums[row, 11] = s


@inner(fastmath={"contract"})
def _slide(
    out: Array,
    listed: Array,
    sums: Array,
    counts: Array,
    reaching: Array,
    table: Array,
    gains: Array,
    n_levels: int,
    per_nat: float,
) -> None:
    """Add each window's statistics to its row of `out`, and count it in the last column.

    `counts` holds the window's histograms, and `reaching` how many cells of its matrix have grown
    to each count. Both begin and end empty.
    """
    entries, origin = listed.ravel(), n_levels + 1.0
    span, last = np.uint64(len(sums) - 2 * len(out) + 1), np.uint64(len(sums) - 1)
    n_log_n, grown, peak = _ZEROS, 0, 0
    head = tail = np.uint32(sums[1, 0]) * _U[6]
    for voxel in range(np.uint64(len(out) + 1)):
        low, high = _U[2] * voxel + _U[1], min(_U[2] * voxel + span, last)
        stop = np.uint32(sums[high, 0]) * _U[6]
        start = stop if voxel == len(out) else np.uint32(sums[low, 0]) * _U[6]
        while tail < start:
            n_log_n, count = _move(n_log_n, entries, tail, counts, gains, -1)
            reaching[count] -= 1
            grown, tail = grown - np.int64(count), tail + _U[6]
        while head < stop:
            n_log_n, count = _move(n_log_n, entries, head, counts, gains, 1)
            reaching[count] += 1
            grown, head, peak = grown + np.int64(count), head + _U[6], max(peak, np.int64(count))
        if head == tail:
            continue
        while reaching[np.uint64(peak)] == 0:
            peak -= 1
        k = _between(sums, low, high, 0) + _between(sums, low, high, 4)
        s = _between(sums, low, high, 8)
        n, share = np.uint32(k[0]), 1 / k[0]
        half, unit, mean_s = share / 2, share * per_nat, s[0] * share
        unequal = k[0] - counts[np.uint64(n_levels + 1)]
        variance = max((s[1] + k[2]) * share - mean_s * mean_s, 0.0) / 4
        marginal = (table[n + n] - n_log_n[0]) * unit / 2
        of_k, of_s = (table[n] - n_log_n[1]) * unit, (table[n] - n_log_n[2]) * unit
        joint = (table[n] - n_log_n[3] + unequal * math.log(2)) * unit
        margins = (mean_s + origin) / 2, variance, variance
        entropies = joint, marginal, marginal, of_k, of_s
        energy = (4 * (grown - k[0]) + 2 * unequal) * half * half
        _add_statistics(out, voxel, k, s, origin, margins, entropies, energy, peak * half)
        out[voxel, N_STATISTICS] += 1


@inner(forceinline=True)
def _move(
    n_log_n: Four, entries: Array, at: int, counts: Array, gains: Array, sign: int
) -> tuple[Four, int]:
    """Add or remove a pair. Return the new sums of n log n, and its cell's count when it is in.

    Unequal levels count once in each of two cells, and equal ones twice in one.
    """
    i, j = _shift(counts, entries[at], sign), _shift(counts, entries[at + _U[1]], sign)
    k, s = _shift(counts, entries[at + _U[2]], sign), _shift(counts, entries[at + _U[3]], sign)
    cell = _shift(counts, entries[at + _U[4]], sign)
    return (
        n_log_n[0] + sign * (gains[i] + gains[j]),
        n_log_n[1] + sign * gains[k],
        n_log_n[2] + sign * gains[s],
        n_log_n[3] + sign * gains[cell],
    ), (cell + _U[1]) << entries[at + _U[5]]


@inner(forceinline=True)
def _shift(counts: Array, index: int, sign: int) -> int:
    """Change a count by one, and return the lower of the two counts."""
    old = counts[index]
    new = counts[index] = np.uint32(old + sign)
    return old if sign > 0 else new


@inner(forceinline=True)
def _between(sums: Array, low: int, high: int, first: int) -> Four:
    return (
        sums[high, first] - sums[low, first],
        sums[high, first + 1] - sums[low, first + 1],
        sums[high, first + 2] - sums[low, first + 2],
        sums[high, first + 3] - sums[low, first + 3],
    )


@inner
def _round_for_sums(terms: Array) -> None:
    """Drop the last bits, so that adding a term and later subtracting it leaves no trace."""
    for i in range(terms.size):
        terms[i] = np.rint(terms[i] * 2.0**40) / 2.0**40
