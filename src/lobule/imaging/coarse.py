"""Coarse copies of a grid, and filters whose sizes are in millimetres."""

from collections.abc import Iterable, Iterator, Sequence
from dataclasses import dataclass
from functools import cached_property
from itertools import starmap
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from lobule import kernels
from lobule.core import Grid, Mask, Window

Image = NDArray[np.floating]
Region = NDArray[np.bool_]

TOUCHING = np.ones((3, 3, 3), bool)
"""The neighbours of a voxel by face, edge or corner."""

_SLAB_VOXELS = 2_000_000
_CACHED_VOXELS = 200_000  # so many stay in the processor's cache


@dataclass(frozen=True, eq=False)
class Coarse:
    """Blocks of whole voxels of `fine`, each about `voxel_mm` wide.

    >>> coarse = Coarse(Grid.from_spacing((4, 8, 8), (3, 1, 0.5)), 2)
    >>> coarse.grid.shape, coarse.grid.spacing_mm
    ((4, 4, 2), (3.0, 2.0, 2.0))
    """

    fine: Grid
    voxel_mm: float

    @cached_property
    def factors(self) -> NDArray[np.int64]:
        ratios = self.voxel_mm / np.array(self.fine.spacing_mm)
        # Add 0.51 rather than 0.5, so that no usual spacing falls on a tie that rounding could
        # decide.
        return np.clip(ratios + 0.51, 1, self.fine.shape).astype(int)

    @cached_property
    def grid(self) -> Grid:
        return Grid.from_axes(
            (self.fine.shape // self.factors).tolist(),
            self.fine.to_patient((self.factors - 1) / 2),
            (self.fine.affine[:3, :3] * self.factors).T,
            self.fine.frame_of_reference,
        )

    def shrink(self, array: NDArray[Any]) -> Image:
        """Return the mean of each block, or 0 if it holds NaN or infinity."""
        means, depth = np.empty(self.grid.shape, np.float32), int(self.factors[0])
        step = _CACHED_VOXELS // (depth * array[0].size) + 1
        for first in range(0, len(means), step):
            out, sums = means[first : first + step], array[first * depth :]
            for axis, (factor, size) in enumerate(zip(self.factors, out.shape, strict=True)):
                parts = sums.swapaxes(0, axis)[: factor * size]
                total = parts[::factor].astype(np.float32)
                for offset in range(1, factor):
                    total += parts[offset::factor]
                sums = total.swapaxes(0, axis)
            np.divide(sums, np.float32(self.factors.prod()), out=out)
        return _zeroed(means) if array.dtype.kind == "f" else means

    def enlarge(self, array: NDArray[Any], window: Window) -> Image:
        """Interpolate a coarse array linearly at the fine voxels of `window`."""
        places = [
            np.clip((np.arange(part.start, part.stop) - (factor - 1) / 2) / factor, 0, size - 1)
            for part, factor, size in zip(window, self.factors, self.grid.shape, strict=True)
        ]
        block = array[tuple(slice(int(at[0]), int(at[-1]) + 2) for at in places)]
        within = ((at - int(at[0])).astype(np.float32) for at in places)
        return kernels.smoothing.interpolate(np.array(block, np.float32, order="C"), *within)

    def slabs(self, region: Region) -> Iterator[Window]:
        """Cover a coarse region with fine windows, each small enough to work on in floats."""
        step = max(_SLAB_VOXELS // (self.fine.shape[1] * self.fine.shape[2] * self.factors[0]), 1)
        for first in range(0, len(region), step):
            slab = region[max(first - 1, 0) : first + step + 1].any(axis=0)
            if slab.any():
                rows, columns = ndimage.find_objects(slab.view(np.uint8))[0]
                parts = self.grid.widen((slice(first, first + step), rows, columns), (0, 1, 1))
                yield self.fine_window(parts)

    def mask(self, blocks: Iterable[tuple[Window, Region]], grid: Grid) -> Mask:
        """Join blocks of fine voxels into a mask on `grid`, of which `fine` is a turned crop."""

        def placed(window: Window, block: Region) -> tuple[Window, Region]:
            own = self.fine.crop(window)
            return (there := grid.window_of(own)), own.view(block, grid.crop(there))

        return Mask.from_blocks(starmap(placed, blocks), grid)

    def fine_window(self, window: Window) -> Window:
        """Return the fine voxels of a coarse window. The last block takes those left over."""
        return tuple(
            slice(part.start * factor, fine if part.stop >= size else part.stop * factor)
            for part, factor, size, fine in zip(
                window, self.factors.tolist(), self.grid.shape, self.fine.shape, strict=True
            )
        )


def finite(array: NDArray[Any]) -> Image:
    """Return a float copy with 0 for NaN and infinity, which would spread through a filter."""
    image = array.astype(np.float32, order="C")
    return _zeroed(image) if array.dtype.kind == "f" else image


def _zeroed(image: Image) -> Image:
    image[~np.isfinite(image)] = 0
    return image


def voxels(grid: Grid, length_mm: ArrayLike) -> list[int]:
    """Return the whole number of voxels nearest to a length, along each axis."""
    return (np.divide(length_mm, grid.spacing_mm) + 0.51).astype(int).tolist()


def blur(image: NDArray[Any], grid: Grid, sigma_mm: float) -> Image:
    """Smooth with a Gaussian, cut off at 2.5 SD. It is several times quicker than SciPy's."""
    weights = []
    for sigma in sigma_mm / np.array(grid.spacing_mm):
        reach = int(2.5 * sigma + 0.5)
        bell = np.exp(-0.5 * (np.arange(-reach, reach + 1) / sigma) ** 2)
        weights.append((bell / bell.sum()).astype(np.float32))
    return kernels.smoothing.correlate(image, weights, (1, 1, 1))


def box_mean(image: NDArray[Any], reach: Sequence[int]) -> Image:
    """Return the mean within `reach` voxels along each axis. The edges continue."""
    sizes = [2 * n + 1 for n in reach]
    return kernels.smoothing.correlate(image, [np.ones(size) for size in sizes], sizes)


def largest_near(image: NDArray[Any], reach: int | Sequence[int]) -> NDArray[Any]:
    """Return the largest value within `reach` voxels along each axis. A region grows by as much.

    It gives what SciPy's `maximum_filter` does, several times sooner: each step doubles the reach.

    >>> largest_near(np.array([[[0, 0, 0, 1, 0, 0, 2]]]), 1)
    array([[[0, 0, 1, 1, 1, 2, 2]]])
    """
    reach = np.broadcast_to(reach, 3).tolist()
    least = np.fmin.reduce(image, axis=None)
    padded = np.full([n + 2 * more for n, more in zip(image.shape, reach, strict=True)], least)
    padded[tuple(slice(more, -more or None) for more in reach)] = image
    flat, spare = padded.ravel(), np.empty(padded.size, padded.dtype)
    for stride, wanted in zip(padded.strides, reach, strict=True):
        done = 1  # each voxel holds the largest of so many, counted from itself onwards
        while step := min(done, 2 * wanted + 1 - done):
            apart = step * stride // padded.itemsize
            np.maximum(flat[:-apart], flat[apart:], out=spare[:-apart])
            flat, spare, done = spare, flat, done + step
    return flat.reshape(padded.shape)[tuple(map(slice, image.shape))].copy()


def shifted(image: Image, shift: NDArray[np.float64]) -> Image:
    """Interpolate linearly at `shift` voxels on from each voxel. The edges continue."""
    places = (
        np.clip(np.arange(size) + step, 0, size - 1).astype(np.float32)
        for size, step in zip(image.shape, shift, strict=True)
    )
    return kernels.smoothing.interpolate(np.require(image, np.float32, ["C", "W"]), *places)


def distance_mm(region: Region, grid: Grid, limit_mm: float) -> Image:
    """Return how far each voxel lies from the nearest outside a region, up to `limit_mm`.

    Only voxels within the limit are looked at, which is quicker than SciPy's whole transform.

    >>> distance_mm(np.arange(4).reshape(1, 1, 4) > 0, Grid.from_spacing((1, 1, 4), (2, 2, 2)), 5)
    array([[[0., 2., 4., 5.]]], dtype=float32)
    """
    squares = np.float32(limit_mm**2) * region
    for mm in grid.spacing_mm:  # each axis takes its turn as the first
        before = np.ascontiguousarray(squares)
        squares = before.copy()
        for step in range(1, int(limit_mm / mm) + 1):
            through = before + np.float32((step * mm) ** 2)
            np.minimum(squares[step:], through[:-step], out=squares[step:])
            np.minimum(squares[:-step], through[step:], out=squares[:-step])
        squares = np.moveaxis(squares, 0, 2)
    return np.sqrt(squares, order="C")


def local_mean(image: Image, where: Region, grid: Grid, sigma_mm: float) -> Image:
    """Return a Gaussian mean of the voxels in `where`. Far from them, a wider mean takes over."""
    blocks = Coarse(grid, 5.0)
    total, weight = blocks.shrink(image * where), blocks.shrink(where)
    mean = total.sum() / max(weight.sum(), 1e-9)
    for scale_mm in sorted({25, sigma_mm}, reverse=True):
        sums, weights = (blur(part, blocks.grid, scale_mm) for part in (total, weight))
        mean = (sums + 0.01 * mean) / (weights + 0.01)
    return blocks.enlarge(mean, grid.whole)


def dilated(region: Region, element: Region) -> Region:
    """Grow a region by a small symmetric element, as `ndimage.binary_dilation` does more slowly."""
    padded = np.pad(region, [(n // 2, n // 2) for n in element.shape])
    shifted, grown = sliding_window_view(padded, region.shape), np.zeros(region.shape, bool)
    for offset in np.argwhere(element):
        grown |= shifted[*offset]
    return grown


def ball(grid: Grid, radius_mm: float) -> Region:
    """Return the voxels within `radius_mm` of the central one, as a structuring element."""
    reach = (1.001 * radius_mm / np.array(grid.spacing_mm)).astype(int)
    offsets = np.indices(2 * reach + 1).T - reach
    return 1.001 * radius_mm >= np.linalg.norm(offsets * grid.spacing_mm, axis=-1).T
