"""Statistics of the level-by-size matrices, and of grey tone differences."""

# The casts here are for Numba, whose integers mix freely.
# mypy: disable-error-code="assignment, call-overload, return-value"

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Array = NDArray[Any]

N_SIZE_STATISTICS = 17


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
def size_statistics(matrices: Array, sizes: Array, n_voxels: int, table: Array) -> Array:
    """Return the mean statistics of (matrix, level, size) counts that each cover `n_voxels`.

    Their order is that of `features.texture.sizes.STATISTICS`. `table` holds n log n for small n.
    """
    if sizes.size != matrices.shape[2]:
        raise ValueError("Expected one size for each column.")
    out = np.zeros(N_SIZE_STATISTICS)
    by_level, by_size = np.empty(matrices.shape[1]), np.empty(sizes.size)
    per_square = np.empty(sizes.size)
    for column in range(sizes.size):
        per_square[column] = 1 / (sizes[column] * sizes[column])
    for matrix in matrices:
        by_size.fill(0)
        n = sum_i = sum_j = weighted = squares = 0.0
        small_low = small_high = large_low = large_high = 0.0
        for row in range(by_level.size):
            in_row = small = large = 0.0
            for column in range(sizes.size):
                whole = np.uint32(matrix[row, column])
                count, j = np.float64(whole), sizes[column]
                by_size[column] += count
                in_row += count
                sum_j += count * j
                small += count * per_square[column]
                large += count * j * j
                weighted += table[whole] if whole < table.size else count * math.log(count)
                squares += count * count
            i = row + 1.0
            by_level[row] = in_row
            n += in_row
            sum_i += in_row * i
            small_low += small / (i * i)
            small_high += small * i * i
            large_low += large / (i * i)
            large_high += large * i * i
        for column in range(sizes.size):
            j, share = sizes[column], by_size[column] / n
            out[0] += share * per_square[column]
            out[1] += share * j * j
            out[10] += share * share * n
            out[11] += share * share
            out[14] += share * (j - sum_j / n) ** 2
        for row in range(by_level.size):
            i, share = row + 1.0, by_level[row] / n
            out[2] += share / (i * i)
            out[3] += share * i * i
            out[8] += share * share * n
            out[9] += share * share
            out[13] += share * (i - sum_i / n) ** 2
        out[4] += small_low / n
        out[5] += small_high / n
        out[6] += large_low / n
        out[7] += large_high / n
        out[12] += n / n_voxels
        out[15] += max(n * math.log(n) - weighted, 0.0) / (n * math.log(2))
        out[16] += squares / (n * n)
    for statistic in range(out.size):
        out[statistic] /= matrices.shape[0]
    return out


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


@kernel
def level_statistics(counts: Array) -> tuple[float, float]:
    """Return the entropy, in bits, and the uniformity of the row sums of (level, any) counts."""
    total = weighted = squares = 0.0
    for level in range(counts.shape[0]):
        n = 0
        for column in range(counts.shape[1]):
            n += counts[level, column]
        total += n
        weighted += n * math.log(max(n, 1))
        squares += n * n
    return (total * math.log(total) - weighted) / (total * math.log(2)), squares / (total * total)
