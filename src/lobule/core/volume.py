"""Three-dimensional images and masks on a grid."""

import math
import mmap
from collections.abc import Iterable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule.core.grid import Grid, Window, covering, voxel_window
from lobule.errors import GridError, Undefined


def read_only(array: NDArray[Any]) -> NDArray[Any]:
    """Return a view that cannot be written to. Nothing is copied: exams are large."""
    view = np.asarray(array).view()
    view.flags.writeable = False
    return view


def bounding_box(region: NDArray[np.bool_], margin: Sequence[int] = (0, 0, 0)) -> Window:
    """Return the smallest window that holds a region, with a `margin` as far as the array goes."""
    slices = np.flatnonzero(region.any(axis=(1, 2)))
    if slices.size == 0:
        raise Undefined("the region is empty")
    plane = np.asarray(region[slices[0] : slices[-1] + 1].any(axis=0))
    hits = slices, np.flatnonzero(plane.any(axis=1)), np.flatnonzero(plane.any(axis=0))
    return tuple(
        slice(max(int(each[0]) - more, 0), min(int(each[-1]) + 1 + more, size))
        for each, more, size in zip(hits, margin, region.shape, strict=True)
    )


def require_same_grid(first: Grid, second: Grid) -> None:
    if not first.matches(second):
        raise GridError(
            f"Expected one grid; got two that differ (shapes {first.shape} and {second.shape}). "
            "Place the mask on the image's grid first."
        )


@dataclass(frozen=True, eq=False)
class Volume:
    """Read-only voxels, indexed (slice, row, column), on a grid.

    The array keeps the type it came in, which may be an integer: convert before arithmetic.
    """

    array: NDArray[Any]
    grid: Grid

    def __post_init__(self) -> None:
        object.__setattr__(self, "array", read_only(self.array))
        if self.array.shape != self.grid.shape:
            raise GridError(f"The array is {self.array.shape}; its grid is {self.grid.shape}.")

    def crop(self, window: Window) -> Self:
        return type(self)(self.array[window], self.grid.crop(window))

    def on(self, grid: Grid) -> Self:
        """Return the same voxels on a flip, permutation or crop of this volume's grid."""
        return type(self)(self.grid.view(self.array, grid), grid)

    def padded(self, grid: Grid) -> Self:
        """Return this volume on a grid that holds it; the rest is NaN, or 0 for whole numbers."""
        if self.grid.matches(grid):
            return self
        array = np.zeros(grid.shape, self.array.dtype)
        if array.dtype.kind == "f":
            array.fill(np.nan)
        grid.view(array, self.grid)[...] = self.array
        return type(self)(array, grid)

    def inside(self, mask: "Mask") -> NDArray[np.float64]:
        """Return the values of the voxels in `mask`."""
        require_same_grid(self.grid, mask.grid)
        return self.array[mask.window][mask.array[mask.window]].astype(np.float64)


@dataclass(frozen=True, eq=False)
class Mask(Volume):
    """A region: true inside. Any other array is taken as "above zero"."""

    def __post_init__(self) -> None:
        array = np.asarray(self.array)
        object.__setattr__(self, "array", array if array.dtype == bool else array > 0)
        super().__post_init__()

    @classmethod
    def from_block(cls, block: NDArray[np.bool_] | bool, window: Window, grid: Grid) -> Self:
        """Build the mask that is `block` in `window` and empty elsewhere."""
        return cls.from_blocks([(window, block)], grid)

    @classmethod
    def from_blocks(cls, blocks: Iterable[tuple[Window, ArrayLike]], grid: Grid) -> Self:
        """Build the mask that holds what each block does in its window, and nothing else."""
        # Pages of a private map take no memory until they are written to, and most never are.
        pages = mmap.mmap(-1, math.prod(grid.shape), access=mmap.ACCESS_COPY)
        array, windows = np.ndarray(grid.shape, bool, pages), []
        for window, block in blocks:
            np.copyto(array[window], True, where=np.asarray(block, bool))
            windows.append(window)
        mask, window = cls(array, grid), covering(windows)  # only this need be searched
        vars(mask)["count"] = int(np.count_nonzero(array[window]))
        if mask.count:
            pairs = zip(window, bounding_box(array[window]), strict=True)
            vars(mask)["window"] = tuple(
                slice(w.start + p.start, w.start + p.stop) for w, p in pairs
            )
        return mask

    def padded(self, grid: Grid) -> Self:
        """Return this mask on a grid that holds it. Only its bounding box is copied."""
        if self.grid.matches(grid) or not self.count:
            return super().padded(grid)
        block = self.cropped()
        window = grid.window_of(block.grid)
        return self.from_block(block.on(grid.crop(window)).array, window, grid)

    @cached_property
    def count(self) -> int:
        return int(np.count_nonzero(self.array))

    @property
    def volume_mm3(self) -> float:
        return self.count * self.grid.voxel_mm3

    @cached_property
    def window(self) -> Window:
        """The bounding box. An empty mask has none, which makes its features undefined."""
        return bounding_box(self.array)

    @classmethod
    def empty(cls, grid: Grid) -> Self:
        return cls.from_block(False, voxel_window((0, 0, 0)), grid)

    def cropped(self) -> Self:
        """Return the mask on the grid of its bounding box."""
        return self.crop(self.window)

    def indices(self) -> NDArray[np.intp]:
        """Return the (n, 3) voxels that are inside."""
        block = self.array[self.window]
        within = np.unravel_index(np.flatnonzero(block), block.shape)  # quicker than `argwhere`
        return np.transpose(within) + np.array([x.start for x in self.window])

    def points_mm(self) -> NDArray[np.float64]:
        """Return the (n, 3) LPS centres of the voxels that are inside."""
        return self.grid.to_patient(self.indices())

    def map_of(self, values: ArrayLike) -> Volume:
        """Return a map with `values` in the voxels that are inside, and NaN elsewhere."""
        array = np.full(self.grid.shape, np.nan, np.float32)
        array[self.array] = values
        return Volume(array, self.grid)
