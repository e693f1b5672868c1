"""Masks combined and taken apart, at the cost of their bounding boxes and not of the whole grid."""

from collections.abc import Sequence

import numpy as np

from lobule.core import Grid, Mask
from lobule.core.grid import covering


def union(masks: Sequence[Mask]) -> Mask:
    """Return all that is in any of some masks on one grid."""
    return masks[0] if len(masks) == 1 else combined(masks[0].grid, masks)


def without(mask: Mask, others: Sequence[Mask]) -> Mask:
    touching = [other for other in others if other.count and mask.inside(other).any()]
    return combined(mask.grid, [mask], touching) if touching else mask


def combined(grid: Grid, added: Sequence[Mask], removed: Sequence[Mask] = ()) -> Mask:
    """Return the voxels that are in one of `added` and in none of `removed`."""
    window = covering(mask.window for mask in added if mask.count)
    block = np.zeros(grid.crop(window).shape, bool)
    for mask in added:
        block |= mask.array[window]
    for mask in removed:
        block &= ~mask.array[window]
    return Mask.from_block(block, window, grid)


def pieces(mask: Mask, most: int | None = None) -> list[Mask]:
    """Return the connected parts, largest first. Past `most`, the last holds all that remain."""
    if not mask.count:
        return []
    labels = _labels(mask)
    order = 1 + np.argsort(-np.bincount(labels.ravel())[1:], kind="stable")
    groups = np.split(order, range(1, len(order[:most])))
    return [Mask.from_block(np.isin(labels, group), mask.window, mask.grid) for group in groups]


def piece_at(mask: Mask, voxel: Sequence[int]) -> Mask | None:
    """Return the connected part that holds a voxel, if one does."""
    if not mask.array[tuple(voxel)]:
        return None
    labels = _labels(mask)
    own = labels[tuple(i - part.start for i, part in zip(voxel, mask.window, strict=True))]
    return Mask.from_block(labels == own, mask.window, mask.grid)


def _labels(mask: Mask) -> np.ndarray:
    """Number the parts in the bounding box. Voxels that share only a corner are connected."""
    from scipy import ndimage

    return ndimage.label(mask.array[mask.window], np.ones((3, 3, 3)))[0]
