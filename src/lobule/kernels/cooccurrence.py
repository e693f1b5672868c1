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

from lobule.kernels import kernel

Array = NDArray[Any]

N_STATISTICS = 24
_N_K_TERMS, _N_S_TERMS = 8, 4
_FLAT = 1e-9  # a variance of levels below this is rounding


@kernel
def _terms(n_levels: int, origin: float) -> tuple[Array, Array]:
    """Tabulate the functions of k and of s whose means the formulas need."""
    of_k = np.empty((n_levels, _N_K_TERMS))
    for k in range(n_levels):
        share = k / n_levels
        of_k[k, 0], of_k[k, 1], of_k[k, 2] = 1, k, k * k
        of_k[k, 3], of_k[k, 4] = 1 / (1 + k), 1 / (1 + share)
        of_k[k, 5], of_k[k, 6] = 1 / (1 + k * k), 1 / (1 + share * share)
        of_k[k, 7] = 1 / (k * k) if k else 0
    of_s = np.empty((2 * n_levels + 1, _N_S_TERMS))
    for total in range(2 * n_levels + 1):
        s = total - origin
        of_s[total, 0], of_s[total, 1] = s, s * s
        of_s[total, 2], of_s[total, 3] = s * s * s, s * s * s * s
    return of_k, of_s


@kernel(inline="always")
def _add_statistics(
    out: Array,
    k: Array,
    s: Array,
    origin: float,
    margins: tuple[float, float, float],
    entropies: tuple[float, float, float, float, float],
    energy: float,
    peak: float,
) -> None:
    """Add one matrix's statistics to `out`, in the order of `features.texture.glcm.GLCM`.

    `k` and `s` are the sums of `_terms` over its pairs. `margins` are the mean of i and the
    variances of i and j. `entropies` are those of (i, j), i, j, k and s.
    """
    mean_i, variance_i, variance_j = margins
    joint, of_i, of_j, of_k, of_s = entropies
    per_pair = 1 / k[0]
    k1, k2 = k[1] * per_pair, k[2] * per_pair
    s1, s2, s3, s4 = s[0] * per_pair, s[1] * per_pair, s[2] * per_pair, s[3] * per_pair
    variance_s, mean_s = max(s2 - s1 * s1, 0.0), s1 + origin
    flat = min(variance_i, variance_j) < _FLAT
    information = of_i + of_j - joint
    information = information if information > 1e-11 else 0.0
    out[0] += peak
    out[1] += mean_i
    out[2] += variance_i
    out[3] += joint
    out[4] += k1
    out[5] += max(k2 - k1 * k1, 0.0)
    out[6] += of_k
    out[7] += mean_s
    out[8] += of_s
    out[9] += energy
    out[10] += k2
    for term in range(3, _N_K_TERMS):
        out[8 + term] += k[term] * per_pair
    covariance = (variance_s - variance_i - variance_j) / 2
    out[16] += 1.0 if flat else covariance / math.sqrt(variance_i * variance_j)
    out[17] += (variance_s + mean_s * mean_s - k2) / 4
    out[18] += variance_s
    out[19] += s3 - s1 * (3 * s2 - 2 * s1 * s1)
    out[20] += s4 - s1 * (4 * s3 - s1 * (6 * s2 - 3 * s1 * s1))
    out[21] -= 0.0 if flat else information / max(of_i, of_j)
    out[22] += math.sqrt(1 - math.exp(-2 * information))


@kernel(inline="always")
def _n_log_n(n: int, table: Array) -> float:
    return table[np.uint64(n)] if n < table.size else n * math.log(n)


@kernel
def _entropy(counts: Array, total: int, table: Array) -> float:
    weighted = 0.0
    for count in counts:
        weighted += _n_log_n(count, table)
    return (_n_log_n(total, table) - weighted) / total


@kernel
def _mean_and_variance(counts: Array, total: int) -> tuple[float, float]:
    mean = variance = 0.0
    for i in range(counts.size):
        mean += counts[i] * (i + 1.0)
    mean /= total
    for i in range(counts.size):
        variance += counts[i] * (i + 1 - mean) ** 2
    return mean, variance / total


@kernel
def matrix_statistics(matrices: Array, table: Array, per_nat: float, start: Array) -> Array:
    """Return the mean statistics of those (matrix, level, level) counts that hold a pair, or NaN.

    `table` holds n log n for small n, and `per_nat` converts entropies to the wanted unit. `start`
    is an arbitrary vector, one entry per level, for `_second_singular_value`.
    """
    n = matrices.shape[1]
    out = np.zeros(N_STATISTICS)
    rows, columns = np.empty(n, np.int64), np.empty(n, np.int64)
    by_k, by_s = np.empty(n, np.int64), np.empty(2 * n - 1, np.int64)
    k, s = np.empty(_N_K_TERMS), np.empty(_N_S_TERMS)
    used, origin = 0, 0.0
    of_k, of_s = _terms(n, origin)
    for matrix in matrices:
        total, weighted, squares, peak = _project(matrix, table, rows, columns, by_k, by_s)
        if total == 0:
            continue
        mean_i, variance_i = _mean_and_variance(rows, total)
        mean_j, variance_j = _mean_and_variance(columns, total)
        if used == 0:
            origin = np.floor(mean_i + mean_j)
            of_k, of_s = _terms(n, origin)
        _weigh(of_k, by_k, k)
        _weigh(of_s[2:], by_s, s)
        entropies = (
            per_nat * (_n_log_n(total, table) - weighted) / total,
            per_nat * _entropy(rows, total, table),
            per_nat * _entropy(columns, total, table),
            per_nat * _entropy(by_k, total, table),
            per_nat * _entropy(by_s, total, table),
        )
        margins = (mean_i, variance_i, variance_j)
        _add_statistics(out, k, s, origin, margins, entropies, squares / total**2, peak / total)
        out[-1] += _second_singular_value(matrix, rows, columns, total, start)
        used += 1
    for i in range(out.size):
        out[i] /= used
    return out


@kernel(fastmath={"reassoc", "contract"})
def _project(
    matrix: Array, table: Array, rows: Array, columns: Array, by_k: Array, by_s: Array
) -> tuple[int, float, float, int]:
    """Sum the counts by i, j, k and s; return the sums of n, n log n and n^2, and the largest n."""
    for counts in (columns, by_k, by_s):
        counts[:] = 0
    total = peak = 0
    weighted = squares = 0.0
    for i in range(rows.size):
        row = 0
        for j in range(rows.size):
            count = np.int64(matrix[i, j])
            row += count
            columns[j] += count
            squares += float(count) * count
            peak = max(peak, count)
        rows[i] = row
        total += row
        if row:
            for j in range(rows.size):
                count = np.int64(matrix[i, j])
                by_k[np.uint64(abs(i - j))] += count
                by_s[np.uint64(i + j)] += count
                weighted += _n_log_n(count, table)
    return total, weighted, squares, peak


@kernel
def _weigh(terms: Array, counts: Array, sums: Array) -> None:
    for term in range(sums.size):
        total = 0.0
        for i in range(counts.size):
            total += counts[i] * terms[i, term]
        sums[term] = total


@kernel(fastmath={"reassoc", "contract"})
def _second_singular_value(
    matrix: Array, rows: Array, columns: Array, total: int, start: Array
) -> float:
    """Return the maximal correlation coefficient.

    It is the second singular value of p(i, j) / sqrt(p(i) p(j)). The first is 1 and its vectors
    are known, so subtract them, leaving A, and find the top eigenvalue of A'A by Lanczos' method.
    """
    n = rows.size
    width = n + -n % 16  # whole vectors
    a = np.zeros((n, width))
    basis = np.empty((n + 1, width))
    vector, scale, root = np.zeros(width), np.zeros(width), np.zeros(width)
    for j in range(n):
        if columns[j]:
            vector[j], root[j] = start[j], math.sqrt(columns[j])
            scale[j] = 1 / root[j]
    height = 0
    for i in range(n):
        if rows[i]:
            own, expected = 1 / math.sqrt(rows[i]), math.sqrt(rows[i]) / total
            for j in range(n):
                a[height, j] = matrix[i, j] * own * scale[j] - expected * root[j]
            height += 1
    diagonal, coupling = np.empty(n), np.zeros(n + 1)
    top, norm = 0.0, _squared_norm(vector)
    for step in range(min(height, n)):
        shrink = 1 / math.sqrt(norm)
        for j in range(width):
            basis[step, j], vector[j] = vector[j] * shrink, 0.0
        diagonal[step] = _add_projections(vector, a, height, basis[step], 1.0)
        for j in range(width):
            scale[j] = vector[j]
        _add_projections(vector, basis, step + 1, scale, -1.0)
        norm = coupling[step + 1] = _squared_norm(vector)
        top, last_squared = _top_eigenvalue(diagonal, coupling, step + 1, top)
        if norm * last_squared <= 1e-15 * top * top + 1e-50:  # the residual, squared
            break
    return math.sqrt(min(max(top, 0.0), 1.0))


@kernel(inline="always")
def _squared_norm(vector: Array) -> float:
    total = 0.0
    for j in range(vector.size):
        total += vector[j] * vector[j]
    return total


@kernel(fastmath={"reassoc", "contract"})
def _add_projections(out: Array, rows: Array, n_rows: int, vector: Array, sign: float) -> float:
    """With R the first rows, add sign x R'R vector to `out`, and return |R vector|^2."""
    energy = 0.0
    for i in range(n_rows):
        dot = 0.0
        for j in range(vector.size):
            dot += rows[i, j] * vector[j]
        energy += dot * dot
        dot *= sign
        for j in range(vector.size):
            out[j] += dot * rows[i, j]
    return energy


@kernel(fastmath={"contract"})
def _top_eigenvalue(diagonal: Array, coupling: Array, n: int, before: float) -> tuple[float, float]:
    """Return the top eigenvalue of a tridiagonal matrix, and its vector's last entry squared.

    `coupling` holds the squared off-diagonal, and `before` is the top eigenvalue without the last
    row. Newton's method on the characteristic polynomial descends to it from an upper bound.
    """
    gap = (before - diagonal[n - 1]) / 2
    top = before - gap + math.sqrt(gap * gap + coupling[n - 1])
    for _ in range(200):
        value, minor, slope, minor_slope = 1.0, 0.0, 0.0, 0.0
        unit = 1 / top  # keeps the polynomial near 1
        for i in range(n):
            own, link = (top - diagonal[i]) * unit, coupling[i] * unit * unit
            slope, minor_slope = value + own * slope - link * minor_slope, slope
            value, minor = own * value - link * minor, value
        change = value / slope
        if not change > 1e-15:
            break
        top -= top * change
    return top, abs(minor / slope) if top > 0 else 0.0


@kernel(fastmath={"contract"})
def window_statistics(
    grid: Array,
    offsets: Array,
    n_levels: int,
    moves: Array,
    bounds: Array,
    table: Array,
    per_nat: float,
) -> Array:
    """Return (voxel, statistic): all but the last statistic, for a window around each voxel.

    The window slides along each row of the region, so only the pairs at its two ends change.
    `moves` lists pairs as (first voxel, second voxel, +1 or -1), relative to the window's centre.
    For each symmetric matrix, `bounds` gives the rows of `moves` that fill the window, slide it
    by one and empty it. Matrices that hold a pair are averaged.
    """
    origin, width = n_levels + 1.0, n_levels + 1
    of_k, of_s = _terms(n_levels, origin)
    _round_for_sums(of_k.ravel())
    _round_for_sums(table)
    cells, by_level = np.zeros((width, width), np.uint32), np.zeros(width, np.uint32)
    by_k, by_s = np.zeros(width, np.uint32), np.zeros(2 * width, np.uint32)
    cells_at = np.zeros(table.size, np.int32)  # how many cells have each count
    k, s = np.zeros(_N_K_TERMS), np.zeros(_N_S_TERMS)
    maps = np.zeros((offsets.size, N_STATISTICS - 1))
    used = np.zeros(offsets.size)
    start = 0
    while start < offsets.size:
        stop = start + 1
        while stop < offsets.size and offsets[stop] == offsets[stop - 1] + 1:
            stop += 1
        for matrix in range(bounds.shape[0]):
            in_cells = in_levels = in_k = in_s = 0.0
            squares = peak = 0
            for voxel in range(start, stop + 1):
                stage = (voxel > start) + (voxel == stop)
                centre = np.int64(offsets[min(voxel, stop - 1)])
                for move in range(bounds[matrix, stage], bounds[matrix, stage + 1]):
                    row = np.uint64(move)
                    a = grid[np.uint64(centre + moves[row, 0])]
                    b = grid[np.uint64(centre + moves[row, 1])]
                    if a == 0 or b == 0:
                        continue
                    low, high, sign = min(a, b), max(a, b), moves[row, 2]
                    for term in range(_N_K_TERMS):
                        k[term] += sign * of_k[high - low, term]
                    for term in range(_N_S_TERMS):
                        s[term] += sign * of_s[high + low, term]
                    in_k += _move(by_k, high - low, sign, table)
                    in_s += _move(by_s, high + low, sign, table)
                    in_levels += _move(by_level, a, sign, table) + _move(by_level, b, sign, table)
                    # A pair adds 1 to each of two cells, or 2 to one on the diagonal.
                    copies = 1 + (a != b)
                    old = np.int64(cells[low, high])
                    new = old + sign * (3 - copies)
                    cells[low, high] = new
                    in_cells += copies * (table[np.uint64(new)] - table[np.uint64(old)])
                    squares += copies * (new * new - old * old)
                    cells_at[np.uint64(old)] -= 1
                    cells_at[np.uint64(new)] += 1
                    peak = max(peak, new)
                if voxel == stop or k[0] == 0:
                    continue
                while cells_at[np.uint64(peak)] == 0:
                    peak -= 1
                n, share = np.uint64(k[0]), 1 / k[0]
                half, mean_s = share / 2, s[0] * share
                variance = ((s[1] + k[2]) * share - mean_s * mean_s) / 4
                marginal = (table[n + n] - in_levels) * half * per_nat
                entropies = (
                    (table[n + n] - in_cells) * half * per_nat,
                    marginal,
                    marginal,
                    (table[n] - in_k) * share * per_nat,
                    (table[n] - in_s) * share * per_nat,
                )
                margins = ((mean_s + origin) / 2, variance, variance)
                energy = squares * half * half
                _add_statistics(maps[voxel], k, s, origin, margins, entropies, energy, peak * half)
                used[voxel] += 1
        start = stop
    for voxel in range(offsets.size):
        share = 1 / used[voxel]
        for statistic in range(maps.shape[1]):
            maps[voxel, statistic] *= share
    return maps


@kernel(inline="always")
def _move(counts: Array, index: int, change: int, table: Array) -> float:
    """Change one count, and return the change in the sum of n log n."""
    old = counts[index]
    new = counts[index] = np.uint32(old + change)
    return table[new] - table[old]


@kernel
def _round_for_sums(terms: Array) -> None:
    """Drop the last bits, so that adding a term and later subtracting it leaves no trace."""
    for i in range(terms.size):
        terms[i] = np.rint(terms[i] * 2.0**40) / 2.0**40
