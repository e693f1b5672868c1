"""Coordinates and smooth random fields, from which shapes are cut."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule.core import Grid

Field = NDArray[np.floating]


def coordinates(grid: Grid) -> list[Field]:
    """Return the x, y and z of every voxel, in LPS millimetres."""
    slices, rows, columns = (
        axis.astype(np.float32) for axis in np.indices(grid.shape, sparse=True)
    )
    return [
        (slices * a + rows * b + origin) + columns * c
        for a, b, c, origin in grid.affine[:3].tolist()
    ]


def radius(points: Sequence[Field], centre_mm: ArrayLike, radii_mm: ArrayLike) -> Field:
    """Return the distance from a centre in units of an ellipsoid, whose surface is at 1."""
    centre, radii = np.asarray(centre_mm).tolist(), np.broadcast_to(radii_mm, 3).tolist()
    x, y, z = (((p - c) / r) ** 2 for p, c, r in zip(points, centre, radii, strict=True))
    return np.sqrt(x + y + z)


def smooth_noise(grid: Grid, scale_mm: ArrayLike, rng: np.random.Generator) -> Field:
    """Return Gaussian noise of unit variance with blobs about `scale_mm` wide along x, y and z."""
    scales = np.broadcast_to(scale_mm, 3)[list(grid.patient_axes)]
    weights = []
    for size, step in zip(grid.shape, grid.spacing_mm / scales, strict=True):
        knots = np.arange(-1, size * step + 1)
        weight = np.exp(-((np.arange(size)[:, None] * step - knots) ** 2) / 0.8)
        weight[weight < 1e-6] = 0  # subnormal numbers would slow the products
        weights.append((weight / np.linalg.norm(weight, axis=1, keepdims=True)).astype(np.float32))
    field = rng.standard_normal([weight.shape[1] for weight in weights], dtype=np.float32)
    for weight in weights:
        field = np.tensordot(field, weight, (0, 1))
    return field
