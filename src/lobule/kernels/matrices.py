"""Statistics of the level-by-size matrices, and of grey tone differences."""

# The casts here are for Numba, whose integers mix freely.
# mypy: disable-error-code="assignment, call-overload, return-value"

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel

Array = NDArray[Any]

N_SIZE_STATISTICS = 18


@kernel
def tabulate(levels: Array, sizes: Array, n_levels: int) -> tuple[Array, Array]:
    """Count zones by level and size, skipping size 0; return a matrix and its columns' sizes."""
    if levels.size != sizes.size:
        raise ValueError("Expected one level for each size.")
    largest = highest = np.uint32(0)
    for i in range(sizes.size):
        largest, highest = max(largest, sizes[i]), max(highest, levels[i])
    if highest > n_levels:
        raise ValueError("Expected levels up to n_levels.")
    column = np.zeros(largest + 1, np.uint32)
    for size in sizes:
        column[size] = 1
    found = np.empty(min(largest, sizes.size))
    n = 0
    for size in range(1, largest + 1):
        if column[size]:
            column[size], found[n] = n, size
            n += 1
    column[0] = 0
    counts = np.zeros((1, n_levels + 1, n), np.int32)
    for i in range(sizes.size):
        counts[0, levels[i], column[sizes[i]]] += sizes[i] != 0
    return counts[0, 1:], found[:n]


@kernel(fastmath={"contract"})
def size_statistics(matrices: Array, sizes: Array, n_voxels: float, table: Array) -> Array:
    """Return the mean statistics of (matrix, level, size) counts that each cover `n_voxels`.

    Empty matrices are skipped. Weighted counts are floats, and need an empty `table`.

    Their order is that of `features.texture.sizes.STATISTICS`. `table` holds n log n for small n.
    """
    n_matrices, n_levels, n_sizes = matrices.shape
    if sizes.size != n_sizes:
        raise ValueError("Expected one size for each column.")
    # For each level and each size: its value, the inverse of its square, and its count.
    by_level, by_size = np.empty((3, n_levels)), np.empty((3, n_sizes))
    for row in range(n_levels):
        by_level[0, row], by_level[1, row] = row + 1, 1 / ((row + 1) * (row + 1))
    for column in range(n_sizes):
        by_size[0, column], by_size[1, column] = sizes[column], 1 / (sizes[column] * sizes[column])
    out, used = np.zeros(N_SIZE_STATISTICS), 0
    for matrix in range(n_matrices):
        n, mixed, weighted, squares = _project(matrices[matrix], by_level, by_size, table)
        if n == 0:
            continue
        used += 1
        low, high, level_squares, level_variance, of_levels = _describe(by_level, n, table)
        small, large, size_squares, size_variance, _ = _describe(by_size, n, table)
        most, per_bit = _n_log_n(n, table), 1 / (n * math.log(2))
        joint, marginal = max(most - weighted, 0.0) * per_bit, max(most - of_levels, 0.0) * per_bit
        found = (
            *(small, large, low, high, mixed[0] / n, mixed[1] / n, mixed[2] / n, mixed[3] / n),
            *(level_squares / n, level_squares / (n * n), size_squares / n, size_squares / (n * n)),
            *(n / n_voxels, level_variance, size_variance, joint, squares / (n * n), marginal),
        )
        for statistic in range(N_SIZE_STATISTICS):
            out[statistic] += found[statistic]
    for statistic in range(N_SIZE_STATISTICS):
        out[statistic] /= used
    return out


@inner(forceinline=True)
def _n_log_n(n: float, table: Array) -> float:
    return table[np.uint32(n)] if n < table.size else n * math.log(n) if n else 0.0


@inner(fastmath={"contract"})
def _project(matrix: Array, by_level: Array, by_size: Array, table: Array) -> tuple[Any, ...]:
    """Sum a matrix P by level and by size.

    Return the sums of P; of P / (i j)^2, P (i / j)^2, P (j / i)^2 and P (i j)^2; of P log P; and
    of P^2.
    """
    by_size[2] = 0
    n = weighted = squares = small_low = small_high = large_low = large_high = 0.0
    for row in range(len(matrix)):
        in_row = small = large = of_row = 0.0
        for column in range(matrix.shape[1]):
            count = np.float64(matrix[row, column])
            by_size[2, column] += count
            in_row, squares = in_row + count, squares + count * count
            small += count * by_size[1, column]
            large += count * by_size[0, column] * by_size[0, column]
            of_row += _n_log_n(matrix[row, column], table)
        low, high = by_level[1, row], by_level[0, row] * by_level[0, row]
        by_level[2, row], n, weighted = in_row, n + in_row, weighted + of_row
        small_low, small_high = small_low + small * low, small_high + small * high
        large_low, large_high = large_low + large * low, large_high + large * high
    return n, (small_low, small_high, large_low, large_high), weighted, squares


@inner(fastmath={"contract"})
def _describe(margin: Array, n: float, table: Array) -> tuple[float, ...]:
    """For a level or size x with counts P: E[1 / x^2], E[x^2], sum P^2, var(x) and sum P log P."""
    total = inverse = direct = squares = spread = weighted = 0.0
    for i in range(margin.shape[1]):
        x, count = margin[0, i], margin[2, i]
        total, inverse = total + count * x, inverse + count * margin[1, i]
        direct, squares = direct + count * x * x, squares + count * count
        weighted += _n_log_n(count, table)
    mean = total / n
    for i in range(margin.shape[1]):
        spread += margin[2, i] * (margin[0, i] - mean) * (margin[0, i] - mean)
    return inverse / n, direct / n, squares, spread / n, weighted


@kernel
def tone_statistics(dependence: Array, tone: Array, count_isolated: bool) -> tuple[float, ...]:
    """Return coarseness, contrast, busyness, complexity and strength, from the sweep's matrices.

    Where a denominator is 0 the value is not finite. All are NaN if no voxel has a neighbour.
    """
    counts, differences = np.zeros(len(tone)), np.zeros(len(tone))
    n = connected = total = weighted = present = 0.0
    for i in range(counts.size):
        for neighbors in range(tone.shape[1]):
            counts[i] += dependence[i, neighbors]
            differences[i] += tone[i, neighbors] / neighbors if neighbors else 0
        connected += counts[i] - tone[i, 0]
        counts[i] -= 0 if count_isolated else tone[i, 0]
        n += counts[i]
        total += differences[i]
        weighted += counts[i] * differences[i]
        present += counts[i] > 0
    if not connected:
        return math.nan, math.nan, math.nan, math.nan, math.nan
    contrast = spread = complexity = strength = 0.0
    for i in range(counts.size):
        for j in range(i):
            if counts[i] and counts[j]:  # each unordered pair stands for two
                a, b, k = counts[i] / n, counts[j] / n, i - j
                contrast += 2 * a * b * k * k
                spread += 2 * abs((i + 1) * counts[i] - (j + 1) * counts[j])
                complexity += 2 * k * (a * differences[i] + b * differences[j]) / (a + b)
                strength += 2 * (a + b) * k * k
    contrast *= total / (n * present * (present - 1))
    return n / weighted, contrast, weighted / spread, complexity / n, strength / total
