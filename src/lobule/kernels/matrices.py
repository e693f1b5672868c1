"""Statistics of the level-by-size matrices, and of grey tone differences."""

# The casts here are for Numba, whose integers mix freely.
# mypy: disable-error-code="assignment, call-overload, return-value"

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel
from lobule.kernels.entropy import n_log_n, sum_n_log_n
from lobule.kernels.lanes import WIDTH, load, load_padded, store, total, zeros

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
    by_level = np.zeros((3, n_levels + -n_levels % WIDTH))
    by_size = np.zeros((3, n_sizes + -n_sizes % WIDTH))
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
        most, per_bit = n_log_n(n, table), 1 / (n * math.log(2))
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


@inner(fastmath={"contract"})
def _project(matrix: Array, by_level: Array, by_size: Array, table: Array) -> tuple[Any, ...]:
    """Sum a matrix P by level and by size.

    Return the sums of P; of P / (i j)^2, P (i / j)^2, P (j / i)^2 and P (i j)^2; of P log P; and
    of P^2.
    """
    height, width = matrix.shape
    cells = squares = small_low = small_high = large_low = large_high = zeros()
    for row in range(height):
        by_level[2, row] = 0
    for at in range(0, width, WIDTH):
        column = low = high = zeros()
        for row in range(height):
            counts, level = load_padded(matrix[row], at), by_level[0, row]
            column, squares = column + counts, squares + counts * counts
            low, high = low + counts * by_level[1, row], high + counts * (level * level)
            by_level[2, row] += total(counts)
        store(by_size[2], at, column)
        small, large = load(by_size[1], at), load(by_size[0], at) * load(by_size[0], at)
        small_low, small_high = small_low + small * low, small_high + small * high
        large_low, large_high = large_low + large * low, large_high + large * high
        cells = cells + column
    mixed = total(small_low), total(small_high), total(large_low), total(large_high)
    n = total(cells)
    return n, mixed, sum_n_log_n(matrix.ravel(), n, table), total(squares)


@inner(fastmath={"contract"})
def _describe(margin: Array, n: float, table: Array) -> tuple[float, ...]:
    """For a level or size x with counts P: E[1 / x^2], E[x^2], sum P^2, var(x) and sum P log P."""
    first = inverse = direct = squares = spread = zeros()
    for at in range(0, margin.shape[1], WIDTH):
        x, counts = load(margin[0], at), load(margin[2], at)
        first, inverse = first + counts * x, inverse + counts * load(margin[1], at)
        direct, squares = direct + counts * x * x, squares + counts * counts
    mean = total(first) / n
    for at in range(0, margin.shape[1], WIDTH):
        gap = load(margin[0], at) - mean
        spread = spread + load(margin[2], at) * gap * gap
    weighted = sum_n_log_n(margin[2], n, table)
    return total(inverse) / n, total(direct) / n, total(squares), total(spread) / n, weighted


@kernel
def tone_statistics(dependence: Array, tone: Array, count_isolated: bool) -> tuple[float, ...]:
    """Return coarseness, contrast, busyness, complexity and strength, from the sweep's matrices.

    Where a denominator is 0 the value is not finite. All are NaN if no voxel has a neighbour.
    """
    counts, differences = np.zeros(len(tone)), np.zeros(len(tone))
    n = connected = summed = weighted = present = 0.0
    for i in range(counts.size):
        count, difference = dependence[i, 0] + 0, 0.0
        for neighbors in range(1, tone.shape[1]):
            count += dependence[i, neighbors]
            difference += tone[i, neighbors] / neighbors
        counts[i], differences[i] = count, difference
        connected += counts[i] - tone[i, 0]
        counts[i] -= 0 if count_isolated else tone[i, 0]
        n += counts[i]
        summed += differences[i]
        weighted += counts[i] * differences[i]
        present += counts[i] > 0
    if not connected:
        return math.nan, math.nan, math.nan, math.nan, math.nan
    contrast = spread = complexity = strength = 0.0
    share = 1 / n
    for i in range(counts.size):
        for j in range(i):
            if counts[i] and counts[j]:  # each unordered pair stands for two
                a, b, k = counts[i] * share, counts[j] * share, i - j
                contrast += 2 * a * b * k * k
                spread += 2 * abs((i + 1) * counts[i] - (j + 1) * counts[j])
                complexity += 2 * k * (a * differences[i] + b * differences[j]) / (a + b)
                strength += 2 * (a + b) * k * k
    contrast *= summed / (n * present * (present - 1))
    return n / weighted, contrast, weighted / spread, complexity / n, strength / summed
