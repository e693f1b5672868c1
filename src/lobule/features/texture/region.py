"""A region laid out for counting, and the texture matrices counted in it."""

from functools import cached_property
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lobule import kernels
from lobule.errors import InputError, Undefined
from lobule.features.texture.discretize import MAX_LEVELS

MAX_VOXELS = 50_000_000  # every pair of a merged matrix still fits a 32-bit count
_SPARE = 64  # the kernels read whole vectors, past the last voxel
_STRETCH = 8192  # places of the grid that are counted at a time, to stay in the cache


class Counts(NamedTuple):
    """The texture matrices of one image in one region. Row 0 is level 1.

    Attributes
    ----------
    pairs
        Symmetric co-occurrences at distance 1, as (direction, level, level).
    runs
        (direction, level, length - 1).
    dependence
        Voxels by (level, number of equal neighbours).
    tone
        By (level, number of neighbours n), the sum of n x |level - the neighbours' mean level|.
        Column 0 counts the voxels that have no neighbour.
    patch, zone, zone_size, zone_level
        Zones are made of patches. `patch` gives each grid position's, and `zone` each patch's
        first patch, where the zone's size and level stand. Other patches have size 0.
    """

    pairs: NDArray[np.int32]
    runs: NDArray[np.int32]
    dependence: NDArray[np.int32]
    tone: NDArray[np.int64]
    patch: NDArray[np.uint32]
    zone: NDArray[np.uint32]
    zone_size: NDArray[np.uint32]
    zone_level: NDArray[np.uint32]


class Region:
    """The voxels of a 2D or 3D mask in a flat, padded grid, shared by all the images counted in it.

    Neighbours lie in 13 directions and their opposites, or in the 4 within a slice if the mask is
    2D or `planar`. Crop the mask to its bounding box first: memory follows its shape.
    """

    def __init__(self, mask: NDArray[np.bool_], *, planar: bool = False, reach: int = 1) -> None:
        self.directions = np.array(
            kernels.texture.DIRECTIONS[: 4 if planar or mask.ndim == 2 else None]
        )
        self.mask = mask.reshape(-1, *mask.shape[-2:])
        slices, rows, columns = self.mask.shape
        # One border serves both ends of a row or slice; runs look two steps back.
        padded = np.zeros((slices + 2 * reach + 4, rows + reach, columns + reach), bool)
        padded[reach + 3 : reach + 3 + slices, :rows, :columns] = self.mask
        self.offsets = np.flatnonzero(padded).astype(np.uint32)
        self.size = self.offsets.size
        if self.size == 0:
            raise Undefined("the region is empty")
        if self.size > MAX_VOXELS or padded.size > 2**31 - _STRETCH:
            raise InputError(
                f"The region has {self.size:,} voxels; texture is limited to {MAX_VOXELS:,}. "
                "Check the mask, or resample to larger voxels."
            )
        self._padded, self.strides = padded, np.array(padded.strides)
        self.grid = np.zeros(padded.size + _SPARE, np.uint16)
        self._steps = (self.directions @ self.strides).astype(np.uint32)
        starts = np.arange(0, padded.size + _STRETCH, _STRETCH, dtype=np.uint32)
        self._bounds = np.array(sorted(set(self.offsets.searchsorted(starts).tolist())))

    def count(self, levels: NDArray[np.uint16], n_levels: int) -> Counts:
        """Count the matrices, given each voxel's level in the order of `image[mask]`."""
        sweep, levels = kernels.texture, _checked(levels, n_levels)
        layout = (self.grid, self.offsets, self._bounds, self._steps, sweep.link_table())
        pairs = np.empty((len(self._steps), n_levels, n_levels), np.int32)
        longest, scratch = max(self.mask.shape), sweep.no_pairs(n_levels)
        return Counts(pairs, *sweep.count_matrices(levels, *layout, longest, scratch, pairs))

    def neighbors(self, levels: NDArray[np.uint16], n_levels: int) -> NDArray[np.int64]:
        """Count only pairs, of all directions: (a voxel's level from 1, its neighbour's from 0).

        Level 0 is outside, and `levels` may hold it. The other columns are the pooled symmetric
        co-occurrence matrix.

        >>> Region(np.ones((1, 3), bool)).neighbors(np.array([1, 2, 0]), 2)
        array([[7, 0, 1],
               [7, 1, 0]])
        """
        self.write(levels, n_levels)
        pairs = kernels.texture.no_pairs(n_levels)
        kernels.texture.count_pairs(self.grid, self.offsets, self._steps, pairs)
        later = np.einsum("ijk->ij", pairs).astype(np.int64)
        counts = (later + later.T)[1:]
        counts[:, 0] = 2 * later[1:].sum(axis=1) - counts[:, 1:].sum(axis=1)
        return counts

    def write(self, levels: NDArray[np.uint16], n_levels: int) -> None:
        """Put each voxel's level, from 0 to `n_levels`, in `grid`."""
        levels = _checked(levels, n_levels)
        kernels.texture.write_levels(levels, 0, int(n_levels), self.grid, self.offsets)

    @cached_property
    def spanned(self) -> NDArray[np.bool_]:
        """Whether, for each direction, some line in that direction meets two voxels."""
        beside = self.offsets[:: self.size // 16 + 1] + self._steps[:, None]
        spanned = self._padded.take(beside).any(axis=1)
        for direction in (~spanned).nonzero()[0]:
            step = self.directions[direction]
            axis = np.flatnonzero(step)[0]
            if self.mask.shape[axis] > 1:
                voxels = np.array(np.unravel_index(self.offsets, self._padded.shape))
                lines = voxels - voxels[axis] * step[:, None]
                lines -= lines.min(axis=1, keepdims=True)
                names = np.ravel_multi_index(tuple(lines), lines.max(axis=1) + 1)
                spanned[direction] = np.unique(names).size < self.size
        return spanned


def _checked(levels: NDArray[np.uint16], n_levels: int) -> NDArray[np.uint16]:
    if n_levels > MAX_LEVELS:
        raise ValueError(f"Expected at most {MAX_LEVELS} levels; got {n_levels}.")
    return np.ascontiguousarray(levels, np.uint16)
