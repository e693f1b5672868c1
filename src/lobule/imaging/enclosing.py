"""The smallest box and the smallest ellipsoid around points that do not lie in one plane."""

import math

import numpy as np
from numpy.typing import NDArray

from lobule import kernels

Points = NDArray[np.float64]

_MAX_FACES = 48
_TURNS = 180  # of a quarter circle


def oriented_box(points: Points, normals: Points) -> NDArray[np.float64]:
    """Return the sides of a box of nearly the least volume around (n, 3) points.

    The best box nearly always rests on a face of the convex hull. This tries the first of the
    hull's unit `normals`, so give the largest faces first, each turned in half-degree steps.
    """
    _, first = np.unique(normals.round(6), axis=0, return_index=True)
    angles = np.linspace(0, math.pi, 2 * _TURNS, endpoint=False)
    circle = np.array([np.cos(angles), np.sin(angles)])
    boxes = []
    for normal in normals[np.sort(first)[:_MAX_FACES]]:
        plane = np.linalg.svd(normal[None])[2][1:]
        widths = np.ptp(points @ (plane.T @ circle), axis=0).reshape(2, _TURNS)
        boxes.append([np.ptp(points @ normal), *widths[:, widths.prod(axis=0).argmin()]])
    return np.array(min(boxes, key=math.prod))


def enclosing_ellipsoid(points: Points, tolerance: float = 1e-4) -> NDArray[np.float64]:
    """Return the semi-axes, longest first, of the least ellipsoid around (n, 3) points.

    This is Khachiyan's algorithm, with Todd and Yildirim's steps away from inner points.

    >>> cube = np.array(list(np.ndindex(2, 2, 2)), dtype=float)
    >>> (enclosing_ellipsoid(cube * [2, 4, 6]) / math.sqrt(3)).round(3)
    array([3., 2., 1.])
    """
    lifted = np.column_stack([points - points.mean(axis=0), np.ones(len(points))])
    whitened = np.linalg.qr(lifted)[0] * math.sqrt(len(points))
    weights = kernels.morphology.support_weights(np.ascontiguousarray(whitened), tolerance)
    moments = lifted.T @ (lifted * weights[:, None])
    reach = np.einsum("ij,ij->i", lifted @ np.linalg.inv(moments), lifted).max()
    covariance = moments[:3, :3] - np.outer(moments[:3, 3], moments[:3, 3])
    return np.sqrt((reach - 1) * np.linalg.eigvalsh(covariance)[::-1])
