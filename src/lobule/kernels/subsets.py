"""The merit of many small subsets of columns, by logistic regression or LDA."""

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel

Floats = NDArray[np.float64]
Indices = NDArray[np.intp]

_FAST = {"reassoc", "contract"}
_TIE = 1e-9  # scores this close are tied: equal rows must not be ranked by rounding


@kernel(fastmath=_FAST, inline="always")
def _sigmoid(net: float) -> float:
    """The logistic function to 1e-10, from arithmetic that vectorizes."""
    x = -min(max(net, -32.0), 32.0) / 128
    e = 1 / 720 + x * (1 / 5040 + x * (1 / 40320 + x * (1 / 362880)))
    e = 1 + x * (1 + x * (1 / 2 + x * (1 / 6 + x * (1 / 24 + x * (1 / 120 + x * e)))))
    e *= e
    e *= e
    e *= e
    e *= e
    e *= e
    e *= e
    return 1 / (1 + e * e)


@inner
def _sort(rows: Floats) -> None:
    """Sort every column at once, by Batcher's merge exchange (Knuth's algorithm 5.2.2 M)."""
    (n, lanes), top = rows.shape, 1
    while 2 * top < n:
        top *= 2
    bit = top
    while bit:
        reach, side, gap = top, 0, bit
        while gap:
            for i in range(n - gap):
                if i & bit == side:
                    low, high = rows[i], rows[i + gap]
                    for j in range(lanes):
                        a, b = low[j], high[j]
                        low[j], high[j] = (a if a < b else b), (b if a < b else a)
            reach, side, gap = reach // 2, bit, reach - bit
        bit //= 2


@inner
def _wins(scores: Floats, positives: int) -> Floats:
    """Count each column's pairs in which a positive row, one of the first, scores higher.

    A tie counts as half. Spoils `scores`.
    """
    (n, lanes), wins = scores.shape, np.zeros(scores.shape[1])
    _sort(scores[:positives])
    _sort(scores[positives:])
    for j in range(lanes):
        below, upto, total = positives, positives, 0
        for i in range(positives):
            while below < n and scores[i, j] - scores[below, j] > _TIE:
                below += 1
            upto = max(upto, below)
            while upto < n and scores[i, j] - scores[upto, j] >= -_TIE:
                upto += 1
            total += below + upto - 2 * positives
        wins[j] = total / 2
    return wins


@inner(fastmath=_FAST)
def _factor(design: Floats, variance: Floats, penalty: float, work: Floats, low: Floats) -> None:
    """Put the Hessian's Cholesky factor in `low`, with its diagonal inverted."""
    size, n = design.shape
    for a in range(size):
        for i in range(n):
            work[i] = design[a, i] * variance[i]
        for b in range(a + 1):
            total = 0.0
            for i in range(n):
                total += work[i] * design[b, i]
            for c in range(b):
                total -= low[a, c] * low[b, c]
            if b < a:
                low[a, b] = total * low[b, b]
            else:
                low[a, a] = 1 / np.sqrt(total + (penalty if a else 1e-12))


@inner(fastmath=_FAST)
def _newton_step(design: Floats, error: Floats, low: Floats, step: Floats) -> None:
    """Add the data's gradient to the penalty's, which `step` holds, and solve for the step."""
    size, n = design.shape
    for a in range(size):
        total = step[a]
        for i in range(n):
            total += design[a, i] * error[i]
        for b in range(a):
            total -= low[a, b] * step[b]
        step[a] = total * low[a, a]
    for a in range(size - 1, -1, -1):
        total = step[a]
        for b in range(a + 1, size):
            total -= low[b, a] * step[b]
        step[a] = total * low[a, a]


@inner(fastmath=_FAST)
def _leave_out(design: Floats, error: Floats, variance: Floats, low: Floats, net: Floats) -> None:
    """Move each row's score by one Newton step towards the fit without it. Spoils `design`."""
    size, n = design.shape
    for a in range(size):
        for b in range(a):
            factor = low[a, b]
            for i in range(n):
                design[a, i] -= factor * design[b, i]
        for i in range(n):
            design[a, i] *= low[a, a]
    for i in range(n):
        leverage = 0.0
        for a in range(size):
            leverage += design[a, i] * design[a, i]
        net[i] += leverage * error[i] / (1 - leverage * variance[i])


@kernel(fastmath=_FAST)
def _logistic_aucs(
    columns: Floats, positives: int, n: int, subsets: Indices, penalty: float, leave_out: bool
) -> Floats:
    size, padded = subsets.shape[1] + 1, columns.shape[1]
    design, low = np.zeros((size, padded)), np.zeros((size, size))
    net, error, variance = np.zeros(padded), np.zeros(padded), np.zeros(padded)
    work, weights, step = np.zeros(padded), np.zeros(size), np.zeros(size)
    scores, misfits = np.empty((n, len(subsets))), np.zeros(len(subsets))
    for number in range(len(subsets)):
        for a in range(size):
            weights[a] = 0.0
            column = subsets[number, a - 1] + 1 if a else 0
            for i in range(padded):
                design[a, i] = columns[column, i]
        net[:] = 0.0
        for _ in range(50):
            for i in range(padded):
                chance = _sigmoid(net[i])
                error[i], variance[i] = chance - (i < positives), chance * (1 - chance)
            for a in range(size):
                step[a] = penalty * weights[a] if a else 0.0
            _factor(design, variance, penalty, work, low)
            _newton_step(design, error, low, step)
            largest = 0.0
            for a in range(size):
                change = step[a]
                weights[a] -= change
                largest = max(largest, abs(change))
                for i in range(padded):
                    net[i] -= change * design[a, i]
            if largest < 1e-5:
                break
        if leave_out:
            _leave_out(design, error, variance, low, net)
        for i in range(n):
            scores[i, number] = net[i]
        misfit = 0.0
        for i in range(padded if leave_out else 0):
            misfit += abs(_sigmoid(net[i]) - (i < positives)) * (i < n) / n
        misfits[number] = misfit
    wins = _wins(scores, positives)
    for number in range(len(subsets)):
        wins[number] = (2 * wins[number] - misfits[number]) / (2 * positives * (n - positives))
    return wins


class LogisticMerit:
    """The AUC of ridge logistic regression on each subset of the columns of `Z`.

    It is the training AUC or, with `leave_out`, that of one-step leave-one-out scores. These lose
    their mean absolute error times half of one pair's share of the AUC, which only breaks ties.
    """

    def __init__(self, Z: Floats, y: NDArray[np.bool_], penalty: float, leave_out: bool) -> None:
        n, width = Z.shape
        self._columns = np.zeros((width + 1, -(-n // 16) * 16))  # rows of zeros change no fit
        self._columns[0, :n] = 1
        self._columns[1:, :n] = np.concatenate([Z[y], Z[~y]]).T
        self._rows, self._fit = (int(y.sum()), n), (float(penalty), bool(leave_out))

    def __call__(self, subsets: Indices) -> Floats:
        subsets = _checked(subsets, len(self._columns) - 1)
        return _logistic_aucs(self._columns, *self._rows, subsets, *self._fit)


def _checked(columns: object, width: int) -> Indices:
    indices = np.array(columns, dtype=np.intp, order="C")
    if indices.size and not 0 <= indices.min() <= indices.max() < width:
        raise IndexError(f"A column number is outside 0 to {width - 1}.")
    return indices


@kernel(fastmath=_FAST)
def _lda_aucs(
    residuals: Floats,
    moments: Floats,
    held: Floats,
    positives: int,
    columns: Indices,
    fixed: int,
    ridge: float,
) -> Floats:
    """Sweep out the first `fixed` columns; each other then adds one term to the score."""
    width, tested = columns.size, held.shape[1]
    difference, variance, scores = np.empty(width), np.empty(width), np.empty((tested, width))
    covariance, base = np.empty((fixed, width)), np.zeros(tested)
    for j in range(width):
        column = columns[j]
        difference[j], variance[j] = moments[0, column], moments[1, column] + ridge
        for i in range(tested):
            scores[i, j] = held[column, i]
        for k in range(fixed):
            total, other = 0.0, columns[k]
            for i in range(residuals.shape[1]):
                total += residuals[other, i] * residuals[column, i]
            covariance[k, j] = total
    slope = np.empty(width)
    for k in range(fixed):
        for j in range(k + 1, width):
            slope[j] = covariance[k, j] / variance[k]
            variance[j] -= slope[j] * covariance[k, j]
            difference[j] -= slope[j] * difference[k]
        for later in range(k + 1, fixed):
            for j in range(k + 1, width):
                covariance[later, j] -= slope[later] * covariance[k, j]
        for i in range(tested):
            value = scores[i, k]
            base[i] += value * difference[k] / variance[k]
            for j in range(width):  # columns up to k are done with, so they may be spoiled
                scores[i, j] -= slope[j] * value if j > k else 0.0
    for i in range(tested):
        for j in range(width):
            scores[i, j] = base[i] + scores[i, j] * difference[j] / variance[j]
    return _wins(scores, positives)


class LdaMerit:
    """The held-out AUC of LDA on some columns, with each candidate added in turn.

    `difference` is between the training classes' means, and `residuals.T @ residuals` is their
    pooled covariance. `positive` and `negative` are the held-out rows.
    """

    def __init__(
        self,
        difference: Floats,
        residuals: Floats,
        positive: Floats,
        negative: Floats,
        ridge: float,
    ) -> None:
        self._residuals = np.zeros((difference.size, -(-len(residuals) // 16) * 16))
        self._residuals[:, : len(residuals)] = residuals.T
        self._moments = np.array([difference, np.einsum("ij,ij->j", residuals, residuals)])
        self._held = np.concatenate([positive, negative]).T.copy()
        self._positives, self._pairs = len(positive), len(positive) * len(negative)
        self._ridge = float(ridge)

    def __call__(self, columns: Indices, fixed: int) -> Floats:
        """`columns` lists the `fixed` ones, then the candidates."""
        columns = _checked(columns, len(self._held))
        fixed = min(max(fixed, 0), columns.size)
        fold = (self._residuals, self._moments, self._held, self._positives)
        return _lda_aucs(*fold, columns, fixed, self._ridge)[fixed:] / self._pairs


@kernel(fastmath=_FAST)
def _single_counts(values: Floats, order: Indices, sides: Floats, lines: Floats) -> Floats:
    """Go up each sorted column once, with one split in each lane."""
    (width, n), splits = order.shape, sides.shape[2]
    counts, seen = np.zeros((3, width, splits)), np.zeros((3, splits))
    for j in range(width):
        seen[:] = 0.0  # the negatives below, and the negatives and positives at this value
        for place in range(n):
            i, value = order[j, place], values[j, order[j, place]]
            for s in range(splits):
                called = 1.0 if value * lines[0, j, s] > lines[1, j, s] else 0.0
                counts[1, j, s] += called * sides[0, i, s]
                counts[2, j, s] += called * sides[1, i, s]
                seen[1, s] += sides[0, i, s]
                seen[2, s] += sides[1, i, s]
            if place == n - 1 or values[j, order[j, place + 1]] > value:
                for s in range(splits):
                    counts[0, j, s] += seen[2, s] * (seen[0, s] + seen[1, s] / 2)
                    seen[0, s] += seen[1, s]
                    seen[1, s] = seen[2, s] = 0.0
    return counts


def single_counts(Z: Floats, sides: NDArray[np.bool_], slope: Floats, cut: Floats) -> Floats:
    """Count, for each split and column, the pairs in rising order and the false and true calls.

    `sides` marks each split's held-out negatives and positives, as (2, split, row). A row is
    called if its value times the (split, column) `slope` exceeds the `cut`.
    """
    lines = np.array([slope.T, cut.T], dtype=float, order="C")
    if sides.shape != (2, len(slope), len(Z)) or lines.shape[1] != Z.shape[1]:
        raise ValueError("The values, the splits and their rules differ in shape.")
    values, marks = np.array(Z.T, dtype=float, order="C"), np.array(sides.mT, float, order="C")
    return _single_counts(values, values.argsort(axis=1), marks, lines).mT
