"""A smooth displacement of the tissue, and images seen through it."""

from dataclasses import dataclass
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule import kernels
from lobule.core import Grid, Volume
from lobule.imaging.coarse import Image, finite

Points = NDArray[np.float64]


@dataclass(frozen=True, eq=False)
class Warp:
    """Takes (n, 3) points of one image, in LPS mm, to where the same tissue lies in another.

    `field_mm` is the displacement at the voxels of `lattice`, as (LPS, slice, row, column). It is
    linear between them, and continues beyond them.

    >>> warp = Warp.shift((1, 0, -2))
    >>> warp(np.zeros((1, 3))), warp.back(np.zeros((1, 3)))
    (array([[ 1.,  0., -2.]]), array([[-1.,  0.,  2.]]))
    """

    lattice: Grid
    field_mm: Image

    @classmethod
    def shift(cls, shift_mm: ArrayLike) -> Self:
        field = np.array(shift_mm, np.float32).reshape(3, 1, 1, 1)
        return cls(Grid.from_spacing((1, 1, 1), (1, 1, 1)), field)

    def __call__(self, points: Points) -> Points:
        return points + self.displacement_mm(points)

    def back(self, points: Points) -> Points:
        """Undo the warp, by fixed-point iteration."""
        found = points
        for _ in range(10):
            found = points - self.displacement_mm(found)
        return found

    def displacement_mm(self, points: Points) -> Image:
        indices = self.lattice.to_index(points).T
        return np.stack([kernels.warping.sample(part, indices) for part in self.field_mm], axis=-1)

    def on(self, lattice: Grid) -> Self:
        field = self.displacement_mm(lattice.centers_mm()).T.reshape(3, *lattice.shape)
        return type(self)(lattice, np.ascontiguousarray(field))


def sample(image: NDArray[Any], grid: Grid, points: Points) -> Image:
    """Interpolate an image linearly at (n, 3) LPS points. Its edges continue."""
    return kernels.warping.sample(image, grid.to_index(points).T)


def resampled(volume: Volume, grid: Grid) -> Image:
    """Interpolate a volume linearly at the voxels of any grid. Beyond its edges, that gives 0."""
    image = np.ascontiguousarray(volume.array, np.float32)
    mapping = np.linalg.solve(volume.grid.affine, grid.affine)[:3]
    first = mapping[:, 1:3] @ np.indices(grid.shape[1:]).reshape(2, -1) + mapping[:, 3:]
    result, ends = np.empty(grid.shape, np.float32), np.c_[list(image.shape)] - 0.5
    for index, plane in enumerate(result):
        places = first + index * mapping[:, :1]
        values = kernels.warping.sample(image, places)
        plane.ravel()[:] = values * ((places >= -0.5) & (places < ends)).all(axis=0)
    return result


def undo(array: NDArray[Any], grid: Grid, warp: Warp) -> None:
    """Replace each voxel of an array by the one that `warp` points to.

    The warp's lattice must run along the grid's axes. Interpolation is cubic, since a linear one
    would blur this image but not the one that it is compared with.
    """
    depth, height, width = grid.shape
    wide, scale = width + kernels.lanes.WIDTH, np.linalg.solve(warp.lattice.affine, grid.affine)
    slices, rows, columns = (
        np.clip(scale[i, i] * np.arange(n) + scale[i, 3], 0, size - 1).astype(np.float32)
        for i, (n, size) in enumerate(zip((depth, height, wide), warp.lattice.shape, strict=True))
    )
    offsets = np.tensordot(np.linalg.inv(grid.affine[:3, :3]), warp.field_mm, 1).astype(np.float32)
    own_rows, counted = (np.arange(n, dtype=np.float32) for n in (offsets.shape[2], wide))
    low, high = (np.fmin.reduce(array, axis=None), np.fmax.reduce(array, axis=None))
    reach = int(np.abs(offsets[0]).max()) + 3
    # Only the slices that one slice can draw on are held as floats. Each takes its turn in a ring.
    ring = np.zeros((2 * reach + 1, height + 4, wide + 4), np.float32)
    moved = np.zeros((height, wide), np.float32)
    for index in range(-reach, depth + reach):
        _fill_with_border(ring[index % len(ring)], array[min(max(index, 0), depth - 1)])
        if (z := index - reach) < 0:
            continue
        lines = [
            kernels.smoothing.interpolate(each, slices[z : z + 1], own_rows, columns)
            for each in offsets
        ]
        kernels.warping.displace(ring, z, depth, np.concatenate(lines), rows, counted, moved)
        moved.clip(low, high, out=moved)
        if array.dtype.kind == "f":
            array[z] = np.where(np.isfinite(array[z]), moved[:, :width], array[z])
        else:
            array[z] = np.rint(moved, out=moved)[:, :width]


def _fill_with_border(out: Image, plane: NDArray[Any]) -> None:
    """Copy a plane with two more pixels at every edge, where its own edges continue."""
    end = plane.shape[1] + 2
    out[2:-2, 2:end] = finite(plane) if plane.dtype.kind == "f" else plane
    out[:, :2], out[:, end : end + 2] = out[:, 2:3], out[:, end - 1 : end]
    out[:2], out[-2:] = out[2], out[-3]
