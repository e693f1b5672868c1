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
    a, basis, vector = np.zeros((width, width)), np.zeros((width, width)), np.zeros(width)
    total = used = 0.0
    for matrix in matrices:
        height = _deflate(matrix, start, a, vector)
        if height:
            total += math.sqrt(min(_lanczos(a, height, vector, basis), 1.0))
            used += 1
    return total / used


@kernel(fastmath={"reassoc", "contract"})
def _deflate(matrix: Array, start: Array, a: Array, vector: Array) -> int:
    """Write the rows of A that are not empty, and a first `vector`; return the number of rows."""
    n, total, height = len(matrix), 0.0, 0
    rows, root, scale = np.zeros(n), np.zeros(n), np.zeros(n)
    for i in range(n):
        row = 0.0
        for j in range(n):
            row += matrix[i, j]
            root[j] += matrix[i, j]
        rows[i], total = row, total + row
    for j in range(n):
        root[j] = math.sqrt(root[j])
        vector[j], scale[j] = (start[j], 1 / root[j]) if root[j] else (0.0, 0.0)
    for i in range(n):
        if rows[i]:
            own = 1 / math.sqrt(rows[i])
            expected = rows[i] * own / total
            for j in range(n):
                a[height, j] = matrix[i, j] * own * scale[j] - expected * root[j]
            height += 1
    _clear_rest_of_four(a, height)
    return height


@kernel(fastmath={"reassoc", "contract"})
def _lanczos(a: Array, height: int, vector: Array, basis: Array) -> float:
    """Return the top eigenvalue of A'A, with each new vector made orthogonal to all before it."""
    diagonal, coupling, copy = np.zeros(height), np.zeros(height + 1), np.zeros(vector.size)
    top, trace, norm = 0.0, 0.0, math.sqrt(_squared_norm(vector))
    for step in range(height):
        _clear_rest_of_four(basis, step + 1)
        for j in range(vector.size):
            basis[step, j] = copy[j] = vector[j] * (1 / norm)
            vector[j] = 0
        diagonal[step] = _add_projections(vector, a, height, copy, 1.0)
        for j in range(vector.size):
            copy[j] = vector[j]
        _add_projections(vector, basis, step + 1, copy, -1.0)
        norm = coupling[step + 1] = math.sqrt(_squared_norm(vector))
        trace += diagonal[step]
        spent = step == height - 1 or norm <= 1e-8 * trace + 1e-25
        if spent or (step > 6 and step % 3 == 0):
            top, last = _top_eigenvalue(diagonal, coupling, step + 1)
            if spent or norm * last <= 1e-10 * top:  # the residual
                break
    return top


@kernel(forceinline=True, fastmath={"reassoc", "contract"})
def _clear_rest_of_four(rows: Array, n_rows: int) -> None:
    for i in range(n_rows, n_rows + -n_rows % 4):
        for j in range(rows.shape[1]):
            rows[i, j] = 0


@kernel(forceinline=True, fastmath={"reassoc", "contract"})
def _squared_norm(vector: Array) -> float:
    total = 0.0
    for j in range(vector.size):
        total += vector[j] * vector[j]
    return total


@kernel(fastmath={"reassoc", "contract"})
def _add_projections(out: Array, rows: Array, n_rows: int, vector: Array, sign: float) -> float:
    """With R the first rows, add sign x R'R vector to `out`, and return |R vector|^2.

    It takes four rows at a time, so rows of zeros must follow them.
    """
    energy = 0.0
    for i in range(0, n_rows, 4):
        a = b = c = d = 0.0
        for j in range(vector.size):
            a += rows[i, j] * vector[j]
            b += rows[i + 1, j] * vector[j]
            c += rows[i + 2, j] * vector[j]
            d += rows[i + 3, j] * vector[j]
        energy += a * a + b * b + c * c + d * d
        a, b, c, d = sign * a, sign * b, sign * c, sign * d
        for j in range(vector.size):
            out[j] += a * rows[i, j] + b * rows[i + 1, j] + c * rows[i + 2, j] + d * rows[i + 3, j]
    return energy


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
