"""A cubic spline. SciPy's takes ten times longer to load than a tumor takes to fit."""

import numpy as np
from numpy.typing import NDArray

Floats = NDArray[np.float64]


def cubic_spline(nodes: Floats, values: Floats, places: Floats) -> Floats:
    """Interpolate (node, column) `values` at `places`, as (place, column).

    It needs four or more evenly spaced `nodes`. The ends are not-a-knot: the first two pieces are
    one cubic, and so are the last two.

    >>> nodes = np.arange(5.0)
    >>> cubic_spline(nodes, nodes[:, None] ** 3, np.array([0.5, 3.5])).round(9).tolist()
    [[0.125], [42.875]]
    """
    widths = np.diff(nodes)[:, None]
    chords = np.diff(values, axis=0) / widths
    slopes = _slopes(nodes, chords)
    bends = (slopes[:-1] + slopes[1:] - 2 * chords) / widths
    piece = np.searchsorted(nodes[1:-1], places, side="right")
    past = (places - nodes[piece])[:, None]
    result, power = values.take(piece, axis=0), past
    for factor in (slopes, (chords - slopes[:-1]) / widths - bends, bends / widths):
        result += factor.take(piece, axis=0) * power
        power = power * past
    return result


def _slopes(nodes: Floats, chords: Floats) -> Floats:
    """Return the slopes at the nodes that make the curvature continuous: a tridiagonal system."""
    h, first, last = np.diff(nodes), nodes[2] - nodes[0], nodes[-1] - nodes[-3]
    below, above = [*h[1:], last], [first, *h[:-1]]
    diagonal = [h[1], *2 * (h[:-1] + h[1:]), h[-2]]
    slopes = np.vstack(
        [
            ((h[0] + 2 * first) * h[1] * chords[0] + h[0] ** 2 * chords[1]) / first,
            3 * (h[1:, None] * chords[:-1] + h[:-1, None] * chords[1:]),
            (h[-1] ** 2 * chords[-2] + (2 * last + h[-1]) * h[-2] * chords[-1]) / last,
        ]
    )
    for i in range(len(h)):
        share = below[i] / diagonal[i]
        diagonal[i + 1] -= share * above[i]
        slopes[i + 1] -= share * slopes[i]
    slopes[-1] /= diagonal[-1]
    for i in reversed(range(len(h))):
        slopes[i] = (slopes[i] - above[i] * slopes[i + 1]) / diagonal[i]
    return slopes
