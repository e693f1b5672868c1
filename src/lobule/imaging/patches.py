"""Operators on the square patch around each pixel of a region, in one slice.

Patches are indexed (pixel, row, column). x grows with the column and y with the row, and angles
turn from +x towards +y.
"""

from typing import Any, Literal

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

Floats = NDArray[np.float64]
Pattern = Literal["DHoG", "DLBP"]

PYRAMID = (1, 2, 4)
"""The cells along each side of the grids of a full descriptor."""

# The rows and columns of the eight neighbours, clockwise from the top left.
_RING = ((0, 0, 0, 1, 2, 2, 2, 1), (0, 1, 2, 2, 2, 1, 0, 0))
_FACING_X = 3


def patches_around(image: NDArray[Any], where: NDArray[np.bool_], side: int) -> Floats:
    """Return the patch of odd `side` round each pixel of `where`. The image's edges reflect."""
    padded = np.pad(image.astype(float), side // 2, mode="symmetric")
    return sliding_window_view(padded, (side, side))[where]


def window_statistics(patches: Floats) -> tuple[Floats, ...]:
    """Return each patch's mean, median, range and population standard deviation."""
    values = patches.reshape(len(patches), -1)
    return values.mean(1), np.median(values, axis=1), np.ptp(values, axis=1), values.std(1)


def sobel(patches: Floats) -> tuple[Floats, ...]:
    """Return the unscaled x and y responses of 3 x 3 patches, and their magnitude.

    >>> sobel(np.array([[[0.0, 1, 2]] * 3]))
    (array([8.]), array([0.]), array([8.]))
    """
    x = (patches[:, :, 2] - patches[:, :, 0]) @ (1, 2, 1)
    y = (patches[:, 2] - patches[:, 0]) @ (1, 2, 1)
    return x, y, np.hypot(x, y)


def kirsch(patches: Floats) -> tuple[Floats, ...]:
    """Return the responses of 3 x 3 patches facing 0, 45, ... 315 degrees, and the largest."""
    ring = np.roll(patches[:, *_RING].T, -_FACING_X, axis=0)
    facing = np.roll(ring, 1, axis=0) + ring + np.roll(ring, -1, axis=0)
    responses = 5 * facing - 3 * (ring.sum(axis=0) - facing)
    return (*responses, responses.max(axis=0))


def pattern_bins(patches: Floats, pattern: Pattern, bins: int) -> NDArray[np.int64]:
    """Return the bin, from 1, of each 3 x 3 patch's gradient angle or local binary code.

    No gradient is the angle 0. Bit n of the code is set if neighbour n, clockwise from the top
    left, is not below the centre.
    """
    if pattern == "DLBP":
        codes = (patches[:, *_RING] >= patches[:, 1, 1, None]) @ 2 ** np.arange(8)
        return 1 + codes * bins // 256
    angles = np.arctan2(patches[:, 2, 1] - patches[:, 0, 1], patches[:, 1, 2] - patches[:, 1, 0])
    # Whole-number signals often point exactly along a bin's edge, and rounding must not decide.
    return 1 + np.floor(bins * (angles / (2 * np.pi) + 1e-6)).astype(np.int64) % bins


def pyramid_histograms(labels: NDArray[np.int64], where: NDArray[np.bool_], bins: int) -> Floats:
    """Return (cell, bin) shares of the `labels` of `where`, on each grid of `PYRAMID`.

    The grids cover the region's bounding box, and cells go row by row. An empty cell is all 0.
    """
    points = np.argwhere(where)
    places = (points - points.min(axis=0) + 0.5) / (np.ptp(points, axis=0) + 1)
    grids = []
    for n in PYRAMID:
        cells = (places * n).astype(int) @ (n, 1)
        grids.append(np.bincount(cells * bins + labels - 1, minlength=n * n * bins))
    counts = np.concatenate(grids).reshape(-1, bins)
    return counts / np.maximum(counts.sum(axis=1, keepdims=True), 1)
