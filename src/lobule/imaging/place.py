"""Masks and maps onto another grid, by patient coordinates."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.core import Grid, Mask, Volume, Window
from lobule.errors import GridError, InputError


def place_mask(mask: Mask, grid: Grid) -> Mask:
    """Return `mask` on `grid`: each voxel takes the value of the nearest one of `mask`.

    Raises `GridError` when nothing of the mask lands on the grid.
    """
    if not mask.count:
        raise InputError("The mask is empty. Check that the right file and segment were given.")
    if mask.grid.matches(grid):
        return Mask(mask.array, grid)
    source = mask.cropped()
    window = _reached(source.grid, grid)
    block = _sampled(source, grid.crop(window))
    if not block.any():
        raise GridError(
            "The mask misses the image: in patient coordinates, none of it lies on a voxel. "
            "Check that it was drawn on this exam and saved with its origin and orientation."
        )
    return Mask.from_block(block, window, grid)


def share_outside(mask: Mask, grid: Grid) -> float:
    """Return the share of the voxels of `mask` that lie beyond the edges of `grid`."""
    return float(np.mean(~grid.covers(mask.points_mm())))


def nearest(volume: Volume, grid: Grid) -> Volume:
    """Sample `volume` on `grid`. Beyond its edges that gives NaN, or 0 for whole numbers."""
    source = volume.cropped() if isinstance(volume, Mask) and volume.count else volume
    window = _reached(source.grid, grid)
    block = grid.crop(window)
    return type(volume)(_sampled(source, block), block).padded(grid)


def _reached(source: Grid, grid: Grid) -> Window:
    """Return the block of `grid` that `source` may lie in, which is at least one voxel."""
    outline = np.array(list(np.ndindex(2, 2, 2))) * source.shape - 0.5
    reach = grid.to_index(source.to_patient(outline))
    low = np.clip(np.floor(reach.min(axis=0)), 0, np.array(grid.shape) - 1).astype(int)
    high = np.clip(np.ceil(reach.max(axis=0)) + 1, low + 1, grid.shape).astype(int)
    return tuple(map(slice, low.tolist(), high.tolist()))


def _sampled(volume: Volume, grid: Grid) -> NDArray[Any]:
    from scipy import ndimage

    mapping = np.linalg.solve(volume.grid.affine, grid.affine)
    mapping[:3, 3] += 1e-4  # rounding must not decide voxels that lie halfway between two
    beyond = np.nan if volume.array.dtype.kind == "f" else 0
    return ndimage.affine_transform(
        volume.array, mapping, output_shape=grid.shape, order=0, mode="grid-constant", cval=beyond
    )
