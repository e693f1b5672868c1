"""The maximal correlation coefficient of co-occurrence matrices.

It is the second singular value of p(i, j) / sqrt(p(i) p(j)). The first is 1 and its vectors are
known, so subtract them, leaving A, and find the top eigenvalue of A'A by Lanczos' method.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Array = NDArray[Any]


@kernel
def maximal_correlation(matrices: Array, start: Array) -> float:
    """Return the mean over those (matrix, level, level) counts that hold a pair.

    `start` is an arbitrary vector, with an entry for each level.
    """
    width = matrices.shape[1] + -matrices.shape[1] % 16  # whole vectors
    a, vectors, tridiagonal = (
        np.zeros((width, width)),
        np.zeros((3, width)),
        np.zeros((2, 4 * width)),
    )
    total = used = 0.0
    for matrix in matrices:
        height = _deflate(matrix, start, a, vectors)
        if height:
            total += math.sqrt(min(_lanczos(a, height, vectors, tridiagonal), 1.0))
            used += 1
    return total / used


@kernel(fastmath={"reassoc", "contract"})
def _deflate(matrix: Array, start: Array, a: Array, vectors: Array) -> int:
    """Write the rows of A that are not empty, and the first vector; return the number of rows."""
    rows, root, scale = vectors[0], vectors[1], vectors[2]
    n, total, height = len(matrix), 0, 0
    vectors.fill(0)
    for i in range(n):
        row = 0
        for j in range(n):
            row += matrix[i, j]
            root[j] += matrix[i, j]
        rows[i], total = row, total + row
    for j in range(n):
        root[j] = math.sqrt(root[j])
        scale[j] = 1 / root[j] if root[j] else 0.0
    for i in range(n):
        if rows[i]:
            own = 1 / math.sqrt(rows[i])
            expected = rows[i] * own / total
            for j in range(n):
                a[height, j] = matrix[i, j] * own * scale[j] - expected * root[j]
            height += 1
    for i in range(height, height + -height % 4):
        a[i].fill(0)
    for j in range(n):
        vectors[0, j], vectors[1, j] = start[j] if root[j] else 0.0, 0.0
    return height


@kernel(fastmath={"reassoc", "contract"})
def _lanczos(a: Array, height: int, vectors: Array, tridiagonal: Array) -> float:
    """Return the top eigenvalue of A'A.

    The vectors lose their orthogonality only as eigenvalues converge, which does no harm here.
    """
    following, current = vectors[0], vectors[1]
    diagonal, coupling = tridiagonal[0], tridiagonal[1]
    top = trace = squares = 0.0
    for j in range(current.size):
        squares += following[j] * following[j]
    norm, next_check = math.sqrt(squares), 9
    for step in range(diagonal.size - 1):
        for j in range(current.size):
            current[j], following[j] = following[j] * (1 / norm), -norm * current[j]
        _add_product(following, a, height, current)
        own = squares = 0.0
        for j in range(current.size):
            own += following[j] * current[j]
        for j in range(current.size):
            following[j] -= own * current[j]
            squares += following[j] * following[j]
        norm, trace = math.sqrt(squares), trace + own
        diagonal[step], coupling[step + 1] = own, norm
        spent = norm <= 1e-9 * trace + 1e-25
        if spent or step == next_check:
            top, last = _top_eigenvalue(diagonal, coupling, step + 1)
            residual = norm * last / top
            if spent or residual <= 1e-9:
                break
            next_check += 5 if residual > 1e-4 else 2
    return top


@kernel(forceinline=True, fastmath={"reassoc", "contract"})
def _add_product(out: Array, rows: Array, n_rows: int, vector: Array) -> None:
    """With A the first rows, add A'A vector to `out`. Rows of zeros fill up the last four."""
    for i in range(0, n_rows, 4):
        a = b = c = d = 0.0
        for j in range(vector.size):
            a += rows[i, j] * vector[j]
            b += rows[i + 1, j] * vector[j]
            c += rows[i + 2, j] * vector[j]
            d += rows[i + 3, j] * vector[j]
        for j in range(vector.size):
            out[j] += a * rows[i, j] + b * rows[i + 1, j] + c * rows[i + 2, j] + d * rows[i + 3, j]


@kernel(fastmath={"contract"})
def _top_eigenvalue(diagonal: Array, coupling: Array, n: int) -> tuple[float, float]:
    """Return the top eigenvalue of a tridiagonal matrix, and its unit vector's last entry.

    Laguerre's method on the characteristic polynomial descends to it from Gershgorin's bound.
    """
    top = 0.0
    for i in range(n):
        top = max(top, diagonal[i] + coupling[i] + coupling[i + 1] * (i < n - 1))
    for _ in range(100):
        value, slope, bend = 1.0, 0.0, 0.0
        minor = minor_slope = minor_bend = 0.0
        unit = 2 / top  # keeps the polynomial near 1
        for i in range(n):
            own, link = (top - diagonal[i]) * unit, (coupling[i] * unit) ** 2
            bend, minor_bend = own * bend + (2 * slope - link * minor_bend), bend
            slope, minor_slope = own * slope + (value - link * minor_slope), slope
            value, minor = own * value - link * minor, value
        newton = value / slope
        if not newton > 0:
            break
        spread = max((n - 1) * (n - 1 - n * newton * bend / slope), 0.0)
        top -= n * newton / (1 + math.sqrt(spread)) / unit
        if newton < 1e-9:
            break
    entry, later, squares = 1.0, 0.0, 1.0
    for i in range(n - 1, 0, -1):
        inverse = 1 / coupling[i]
        entry, later = ((top - diagonal[i]) * entry - coupling[i + 1] * later) * inverse, entry
        squares += entry * entry
    return top, 1 / math.sqrt(squares)
