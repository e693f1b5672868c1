"""The maximal correlation coefficient of co-occurrence matrices.

It is the second singular value of p(i, j) / sqrt(p(i) p(j)). The first is 1 and its vectors are
known, so subtract them, leaving A, and find the top eigenvalue of A'A by Lanczos' method.
"""

import math
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel
from lobule.kernels.lanes import WIDTH, load, load_padded, maximum, sqrt, store, total, zeros

Array = NDArray[Any]
Sparse = tuple[Array, Array, Array]  # where each row begins; the cells' columns and values

_FEW_LEVELS = 64
_SPARSE = 8  # cells for each that is filled; with many levels, nearly all are empty


def maximal_correlation(matrices: Array, start: Array) -> float:
    """Return the mean over those (matrix, level, level) counts that hold a pair.

    `start` is an arbitrary vector, with an entry for each level.
    """
    n, sparse = matrices.shape[1], None
    if n > _FEW_LEVELS and (room := max(map(np.count_nonzero, matrices)) + 1) * _SPARSE < n * n:
        sparse = np.zeros(n + 1, np.uint32), np.empty(room, np.uint32), np.empty(room)
    return _mean_correlation(matrices, start, sparse)


@kernel
def _mean_correlation(matrices: Array, start: Array, sparse: Sparse | None) -> float:
    """Work on whole rows, or given room for a list of them, on the filled cells."""
    width = matrices.shape[1] + -matrices.shape[1] % WIDTH
    vectors, margins, dense = _aligned(4, width), _aligned(3, width), _aligned(width, width)
    tridiagonal = _aligned(2, 4 * width)
    tridiagonal[1, 0] = 0
    summed, used, height = 0.0, 0, 0
    for index in range(len(matrices)):
        if not _margins(matrices[index], margins):
            continue
        for j in range(width):
            vectors[0, j], vectors[1, j] = start[j] if margins[1, j] else 0.0, 0.0
        if sparse is None:
            height = _fill(matrices[index], margins, dense)
        else:
            _list(matrices[index], margins, sparse)
        top = _lanczos(dense, height, sparse, margins, vectors, tridiagonal)
        summed, used = summed + math.sqrt(min(top, 1.0)), used + 1
    return summed / used


@inner
def _aligned(height: int, width: int) -> Array:
    """Return an empty array that starts on a cache line, which makes products a third quicker."""
    room = np.empty(height * width + 7)
    start = -np.int64(room.ctypes.data >> 3) & 7
    return room[start : start + height * width].reshape(height, width)


@inner
def _margins(matrix: Array, margins: Array) -> float:
    """Write sqrt(p(i)), sqrt(p(j)) and 1 / (N sqrt(p(j))); return N, the sum of the counts."""
    width, n_pairs = margins.shape[1], 0.0
    for j in range(0, 2 * width, WIDTH):
        store(margins, j, zeros())
    for i in range(len(matrix)):
        row = zeros()
        for j in range(0, width, WIDTH):
            cells = load_padded(matrix[i], j)
            row = row + cells
            store(margins[1], j, load(margins[1], j) + cells)
        margins[0, i] = total(row)
        n_pairs += margins[0, i]
    for j in range(0, 2 * width, WIDTH):
        store(margins, j, sqrt(load(margins, j) / n_pairs))
    for j in range(0, width, WIDTH):  # an empty column has only zeros to multiply
        store(margins[2], j, 1 / (n_pairs * maximum(load(margins[1], j), 1e-300)))
    return n_pairs


@inner(fastmath={"contract"})
def _fill(matrix: Array, margins: Array, dense: Array) -> int:
    """Write the rows of A that are not empty, and count them. Zeros fill up the last four."""
    height = 0
    for i in range(len(matrix)):
        root = margins[0, i]
        if root > 0:
            own = 1 / root
            for j in range(0, len(dense), WIDTH):
                shares = load_padded(matrix[i], j) * own * load(margins[2], j)
                store(dense[height], j, shares - root * load(margins[1], j))
            height += 1
    for at in range(height * len(dense), (height + -height % 4) * len(dense), WIDTH):
        store(dense, at, zeros())
    return height


@inner
def _list(matrix: Array, margins: Array, sparse: Sparse) -> None:
    """List the filled cells of p(i, j) / sqrt(p(i) p(j))."""
    bounds, columns, weights = sparse
    n = np.uint64(0)
    for i in range(len(matrix)):
        for j in range(len(matrix) if margins[0, i] else 0):
            columns[n] = j
            n += np.uint64(matrix[i, j] != 0)
        bounds[i + 1] = n
        for cell in range(bounds[i], n):
            weights[cell] = matrix[i, columns[cell]] * margins[2, columns[cell]] / margins[0, i]


@inner(fastmath={"contract"})
def _lanczos(
    dense: Array,
    height: int,
    sparse: Sparse | None,
    margins: Array,
    vectors: Array,
    tridiagonal: Array,
) -> float:
    """Return the top eigenvalue of A'A. A is `sparse`, or else `height` rows of `dense`.

    The vectors lose their orthogonality only as eigenvalues converge, which does no harm here.
    """
    current, previous, product = vectors[0], vectors[1], vectors[2]
    diagonal, coupling = tridiagonal[0], tridiagonal[1]
    top = trace = 0.0
    norm, next_check = _norm(current), 11
    for step in range(diagonal.size - 1):
        if sparse is None:
            own = _product(product, dense, height, current, vectors[3])
        else:
            own = _sparse_product(product, sparse, margins, current)
        unit = 1 / norm  # scaling comes last, so that the product need not wait for it
        own *= unit * unit
        for j in range(0, current.size, WIDTH):
            scaled, earlier = load(current, j) * unit, load(previous, j) * norm
            store(current, j, load(product, j) * unit - (own * scaled + earlier))
            store(previous, j, scaled)
        norm, trace = _norm(current), trace + own
        diagonal[step], coupling[step + 1] = own, norm
        spent = norm <= 1e-9 * trace + 1e-25
        if spent or step == next_check:
            top, last = _top_eigenvalue(diagonal, coupling, step + 1)
            residual = norm * last / top
            if spent or residual <= 1e-7:  # the eigenvalue's error is about its square
                break
            next_check += 5 if residual > 1e-4 else 2
    return top


@inner(forceinline=True)
def _norm(vector: Array) -> float:
    squares = zeros()
    for j in range(0, vector.size, WIDTH):
        squares = squares + load(vector, j) * load(vector, j)
    return math.sqrt(total(squares))


@inner(forceinline=True)
def _product(out: Array, rows: Array, n_rows: int, vector: Array, half: Array) -> float:
    """With A the first rows, write A vector and A'A vector, and return the former's square."""
    n, squares = vector.size, 0.0
    for i in range(0, n_rows, 4):
        a = b = c = d = zeros()
        for j in range(0, n, WIDTH):
            at, part = i * n + j, load(vector, j)
            a, b = a + part * load(rows, at), b + part * load(rows, at + n)
            c, d = c + part * load(rows, at + 2 * n), d + part * load(rows, at + 3 * n)
        p, q, r, s = total(a), total(b), total(c), total(d)
        half[i], half[i + 1], half[i + 2], half[i + 3] = p, q, r, s
        squares += p * p + q * q + (r * r + s * s)
    for j in range(0, n, WIDTH):
        a = b = zeros()
        for i in range(0, n_rows, 2):
            at = i * n + j
            a, b = a + half[i] * load(rows, at), b + half[i + 1] * load(rows, at + n)
        store(out, j, a + b)
    return squares


@inner(fastmath={"contract"})
def _sparse_product(out: Array, sparse: Sparse, margins: Array, vector: Array) -> float:
    """The same from the listed cells, subtracting the first singular vectors on the way."""
    bounds, columns, weights = sparse
    along = back = squares = 0.0
    for j in range(vector.size):
        along, out[j] = along + margins[1, j] * vector[j], 0
    for i in range(bounds.size - 1):
        entry = -margins[0, i] * along
        for cell in range(bounds[i], bounds[i + 1]):
            entry += weights[cell] * vector[columns[cell]]
        for cell in range(bounds[i], bounds[i + 1]):
            out[columns[cell]] += weights[cell] * entry
        back, squares = back + margins[0, i] * entry, squares + entry * entry
    for j in range(vector.size):
        out[j] -= margins[1, j] * back
    return squares


@inner(fastmath={"contract"})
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
