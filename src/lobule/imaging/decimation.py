"""Decimated wavelet bands of a labelled region, on a lattice that the whole image fixes."""

from collections.abc import Iterator
from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray

from lobule.core import Grid, Volume

_PLANAR_BANDS = {"aa": "cA", "da": "cH", "ad": "cV", "dd": "cD"}


@dataclass(frozen=True, eq=False)
class Band:
    """One band's coefficients and their labels. `grid` has a voxel for each coefficient's block."""

    level: int
    name: str
    coefficients: NDArray[np.float64]
    labels: NDArray[np.uint8]
    grid: Grid

    def at(self, points_mm: NDArray[np.float64]) -> NDArray[np.float64]:
        """Return the coefficient of the block in which each (point, LPS) lies."""
        blocks = np.floor(self.grid.to_index(points_mm) + 0.501).astype(int)
        return self.coefficients[*np.clip(blocks, 0, np.subtract(self.grid.shape, 1)).T]


def band_names(dimensions: int) -> dict[str, str]:
    """Return each band's name by its key: a (approximation) or d (detail) along each axis."""
    if dimensions == 2:
        return _PLANAR_BANDS
    return {key: f"c{key.upper()}" for key in map("".join, product("ad", repeat=3))}


def labelled_bands(
    image: Volume, labels: Volume, wavelet: str, levels: int, dimensions: int
) -> Iterator[Band]:
    """Yield each band around a region.

    `labels` lies on a crop of the image's grid. The transform runs within slices, or in three
    dimensions after linear interpolation to the finest spacing. Its lattice starts at the image's
    first voxel, and beyond the image's edge that edge continues.
    """
    import pywt
    from scipy.ndimage import affine_transform

    grid, axes = image.grid, tuple(range(3 - dimensions, 3))
    step = np.round(min(grid.spacing_mm) / np.array(grid.spacing_mm), 5) ** (dimensions == 3)
    block = np.array([2**levels if axis in axes else 1 for axis in range(3)])
    reach = np.ceil((block - 1) * (pywt.Wavelet(wavelet).dec_len // 2 - 1) / block)  # in blocks
    first = np.rint(grid.to_index(labels.grid.to_patient((0, 0, 0))))
    low = (np.floor(np.ceil((first - 0.5) / step) / block) - reach) * block
    high = (np.ceil(np.ceil((first + labels.grid.shape - 0.5) / step) / block) + reach) * block
    shape = tuple((high - low).astype(int))

    start = np.maximum(np.floor(low * step), 0).astype(int)
    near = image.array[tuple(map(slice, start, np.ceil(high * step).astype(int) + 1))]
    scale, offset = np.diag(step), low * step - start
    values = affine_transform(
        near.astype(float), scale, offset, shape, order=int((step < 1).any()), mode="nearest"
    )
    placed = affine_transform(
        labels.array, scale, low * step - first, shape, order=0, mode="grid-constant"
    )
    for level in range(1, levels + 1):
        bands = pywt.dwtn(values, wavelet, "periodization", axes)
        sides = np.minimum(block, 2**level)
        coarse = shrink_labels(placed, sides)
        origin = grid.to_patient((low + (sides - 1) / 2) * step)
        lattice = Grid.from_axes(coarse.shape, origin, (grid.affine[:3, :3] * sides * step).T)
        for key, name in band_names(dimensions).items():
            yield Band(level, name, bands[key], coarse, lattice)
        values = bands["a" * dimensions]


def shrink_labels(labels: NDArray[np.uint8], block: NDArray[np.int64]) -> NDArray[np.uint8]:
    """Give each block its commonest label (the lowest on a tie), or 0 if under half is labelled.

    >>> shrink_labels(np.array([[[2, 1, 3, 0], [0, 0, 0, 0]]]), np.array([1, 2, 2]))
    array([[[1, 0]]], dtype=uint8)
    """
    split = labels.reshape(np.column_stack([labels.shape // block, block]).ravel())
    counts = np.array(
        [(split == k).sum(axis=(1, 3, 5)) for k in range(1, max(labels.max(), 1) + 1)]
    )
    enough = 2 * counts.sum(axis=0) >= block.prod()
    return np.where(enough, 1 + counts.argmax(axis=0), 0).astype(np.uint8)
