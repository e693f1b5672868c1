"""Features and texture maps of one image in one mask."""

import logging
import math
import os
from collections.abc import Iterator, Mapping, Sequence
from functools import lru_cache
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.core import Grid, Mask, Volume, Window
from lobule.core.itk import from_sitk, grid_of
from lobule.errors import GridError, InputError, Undefined
from lobule.features.extraction import Extracted, Extraction, numbers
from lobule.features.radiomics import RadiomicsSet
from lobule.features.texture.discretize import Bins, discretize
from lobule.features.texture.maps import glcm_maps
from lobule.imaging.place import place_mask, share_outside
from lobule.io.masks import label_segments, pick_segment, read_segments
from lobule.settings import suggest

logger = logging.getLogger(__name__)
_grid = lru_cache(16)(Grid.from_spacing)  # an image is often measured in many masks

ImageLike = Any
"""A path, a SimpleITK image, a `Volume`, or an array indexed (slice, row, column)."""


def radiomics(
    image: ImageLike,
    mask: ImageLike,
    *,
    spacing_mm: Sequence[float] | None = None,
    label: int | str | None = None,
    **settings: Any,
) -> Extracted:
    """Return PyRadiomics' 851 features by name. An undefined one is a NaN with a `reason`.

    Parameters
    ----------
    image, mask
        Paths, SimpleITK images, or (slice, row, column) arrays. A mask on another grid is aligned
        in patient space; an array lies on the grid of the other input.
    spacing_mm
        The (slice, row, column) spacing, needed when both are arrays.
    label
        The number or name of the region, needed when the mask has several.
    **settings
        `bin_count` (32 by default) or `bin_width`, and the other fields of `RadiomicsSet`.

    >>> image = np.arange(60.0).reshape(3, 4, 5)
    >>> features = radiomics(image, image < 40, spacing_mm=(2, 1, 1))
    >>> len(features), features["original_shape_VoxelVolume"], features["original_firstorder_Mean"]
    (851, 80.0, 19.5)
    """
    return _extract(RadiomicsSet, settings, image, mask, spacing_mm, label)


def ibsi(
    image: ImageLike,
    mask: ImageLike,
    *,
    spacing_mm: Sequence[float] | None = None,
    label: int | str | None = None,
    **settings: Any,
) -> Extracted:
    """Return the IBSI 1 features by tag. Like `radiomics`, with the settings of `IbsiSet`."""
    from lobule.features.ibsi import IbsiSet

    return _extract(IbsiSet, settings, image, mask, spacing_mm, label)


class TextureMaps(Mapping[str, NDArray[np.float32]]):
    """Maps by name, each of the image's shape and NaN outside the region.

    Only the `values_inside` are stored, in the order of `image[mask.array]`; a map is laid out
    when it is asked for. `volume(name)` gives it with its place in the patient.
    """

    def __init__(
        self, values: dict[str, NDArray[np.float32]], mask: Mask, shape: tuple[int, ...]
    ) -> None:
        self.values_inside, self.mask, self._shape = values, mask, shape
        self._latest: dict[str, NDArray[np.float32]] = {}

    def __getitem__(self, name: str) -> NDArray[np.float32]:
        if name not in self._latest:
            values, window = self.values_inside[name], self.mask.window
            array = np.full(self.mask.grid.shape, np.nan, np.float32)
            array[window][self.mask.array[window]] = values
            self._latest = {name: array.reshape(self._shape)}
        return self._latest[name]

    def __iter__(self) -> Iterator[str]:
        return iter(self.values_inside)

    def __len__(self) -> int:
        return len(self.values_inside)

    def volume(self, name: str) -> Volume:
        return Volume(self[name].reshape(self.mask.grid.shape), self.mask.grid)


def texture_maps(
    image: ImageLike,
    mask: ImageLike,
    *,
    spacing_mm: Sequence[float] | None = None,
    label: int | str | None = None,
    bin_count: int | None = None,
    bin_width: float | None = None,
    radius: int = 1,
    planar: bool = False,
) -> TextureMaps:
    """Return 23 GLCM features (all but MCC) of the window around each voxel of the mask.

    The inputs are those of `radiomics`. The region is binned once. A window reaches `radius`
    voxels each way, within the slice if `planar`, and counts only voxels of the region.

    >>> stripes = np.tile([0, 9], (3, 3, 2))
    >>> maps = texture_maps(stripes, stripes >= 0, spacing_mm=(1, 1, 1), bin_count=2, planar=True)
    >>> float(maps["Contrast"][1, 1, 1])  # three of the four directions cross the stripes
    0.75
    """
    bins = Bins(count=bin_count, width=bin_width)
    volume, region = load_pair(image, mask, spacing_mm, label)
    window = region.window
    try:
        levels, n_levels = discretize(volume.array[window], region.array[window], bins)
    except Undefined as reason:
        raise InputError(f"There is nothing to map: {reason}. Check the image.") from None
    if unknown := np.count_nonzero(region.array[window]) - np.count_nonzero(levels):
        logger.warning("%s voxels of the region are NaN or infinite, and were left out.", unknown)
        region = _mask_in(levels > 0, window, volume.grid)
    maps = glcm_maps(levels, n_levels, radius=radius, planar=planar)
    return TextureMaps(maps, region, image.shape if hasattr(image, "shape") else volume.grid.shape)


def _extract(kind: type[Extraction], settings: dict[str, Any], *inputs: Any) -> Extracted:
    for name in settings.keys() - kind.__dataclass_fields__.keys():
        raise InputError(
            f"There is no setting {name!r}. {suggest(name, kind.__dataclass_fields__)}"
        )
    try:
        extracted = kind(**settings).extract(*load_pair(*inputs))
    except Undefined as reason:
        raise InputError(f"Nothing can be measured: {reason}. Check the settings.") from None
    if extracted.nan_voxels:
        logger.warning(extracted.warning)
    return extracted


def load_pair(
    image: ImageLike, mask: ImageLike, spacing_mm: Sequence[float] | None, label: int | str | None
) -> tuple[Volume, Mask]:
    """Return the image, and one region of the mask on the image's grid."""
    wanted = "" if label is None else str(label)
    volume = _located(image)
    if isinstance(mask, str | os.PathLike):
        segment = pick_segment(read_segments(mask, volume.grid if volume else None), wanted)
        drawn = _region(segment.mask, "")
    elif (located := _located(mask)) is not None:
        drawn = _region(located, wanted)
    else:
        array = _array(mask, "mask")
        grid = volume.grid if volume else _plain_grid(array.shape, spacing_mm, np.ndim(mask))
        drawn = _region(_on(array, grid), wanted)
    volume = volume or _on(_array(image, "image"), drawn.grid)
    actual = volume.grid.spacing_mm
    if spacing_mm is not None and tuple(spacing_mm) != actual:
        given = Grid.from_spacing((1, 1, 1), (*actual[: 3 - len(spacing_mm)], *spacing_mm))
        if not np.allclose(given.spacing_mm, actual, rtol=1e-3):
            raise InputError(
                f"spacing_mm is {spacing_mm}, but the image's own (slice, row, column) spacing is "
                f"{np.round(actual, 4).tolist()}. Leave spacing_mm out."
            )
    if drawn.grid is volume.grid:
        return volume, drawn
    if drawn.grid.matches(volume.grid):
        return volume, _knowing(Mask(drawn.array, volume.grid), drawn.window)
    placed = place_mask(drawn, volume.grid)
    if lost := share_outside(drawn, volume.grid):
        logger.warning("%.1f %% of the mask lies outside the image, and is left out.", 100 * lost)
    return volume, placed


def _located(source: ImageLike) -> Volume | None:
    """Return an input that knows its place in the patient; an array does not."""
    if isinstance(source, Volume):
        return source
    if isinstance(source, str | os.PathLike):
        from lobule.io.images import read_volume

        return read_volume(source)
    if not hasattr(source, "GetDirection"):
        return None
    if source.GetNumberOfComponentsPerPixel() > 1:
        return from_sitk(source)  # which refuses it
    import SimpleITK as sitk

    return Volume(_array(sitk.GetArrayViewFromImage(source), "image"), grid_of(source))


def _array(source: Any, what: str) -> NDArray[Any]:
    if np.ma.is_masked(source):
        source = np.ma.filled(source.astype(float), np.nan)
    array = np.asarray(source)
    if array.dtype.kind not in "biuf" or array.ndim < 2 or array.size == 0:
        raise InputError(
            f"The {what} must be a path, a SimpleITK image, or a 2D or 3D array of real numbers; "
            f"got {type(source).__name__} of shape {array.shape} and type {array.dtype}."
        )
    if array.size > math.prod(array.shape[-3:]):
        raise InputError(
            f"Expected one 3D volume; the {what} is {array.ndim}D, of shape {array.shape}. "
            "Pick one phase of it."
        )
    return array.reshape((1, *array.shape)[-3:])


def _plain_grid(shape: tuple[int, ...], spacing_mm: Sequence[float] | None, ndim: int) -> Grid:
    if spacing_mm is None or np.ndim(spacing_mm) != 1:
        raise InputError("Arrays carry no voxel size. Give spacing_mm=(slice, row, column).")
    flat = ndim == len(spacing_mm) == 2
    return _grid(shape, (1.0,) * flat + numbers("spacing_mm", spacing_mm))


def _on(array: NDArray[Any], grid: Grid) -> Volume:
    if array.shape != grid.shape:
        raise GridError(
            f"The image and the mask differ in shape, {array.shape} and {grid.shape}, and an array "
            "has no position to align it by. Give both as files or as SimpleITK images."
        )
    return Volume(array, grid)


def _region(labels: Volume, wanted: str) -> Mask:
    """Pick a region, reading the whole of a large label image only once."""
    window = _occupied(labels.array)
    if labels.array.dtype == bool and wanted in ("", "1"):
        return _knowing(Mask(labels.array, labels.grid), window)
    block = pick_segment(label_segments(labels.crop(window)), wanted).mask
    return _mask_in(block.array, window, labels.grid)


def _occupied(labels: NDArray[Any]) -> Window:
    """Return the bounding box of what is above zero, or NaN."""
    labels = labels.view(np.uint8) if labels.dtype == bool else labels
    window: list[slice] = []
    for others in ((1, 2), (0, 2), (0, 1)):
        hits = np.flatnonzero(~(labels[tuple(window)].max(axis=others) <= 0))
        if hits.size == 0:
            raise InputError("The mask is empty. Check that the right one was given.")
        window.append(slice(int(hits[0]), int(hits[-1]) + 1))
    return tuple(window)


def _mask_in(block: NDArray[np.bool_], window: Window, grid: Grid) -> Mask:
    tight = tuple(
        slice(outer.start + part.start, outer.start + part.stop)
        for outer, part in zip(window, _occupied(block), strict=True)
    )
    return _knowing(Mask.from_block(block, window, grid), tight)


def _knowing(mask: Mask, window: Window) -> Mask:
    """Tell a mask its bounding box, so that it never searches the whole grid for it."""
    vars(mask)["window"] = window
    return mask
