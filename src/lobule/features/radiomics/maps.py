"""Voxel maps: PyRadiomics' features of the window round each voxel of a region."""

import math
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from numpy.typing import NDArray

from lobule.checks import require_whole, several
from lobule.core import Mask, Volume
from lobule.errors import InputError
from lobule.features.radiomics.classes import Statistics
from lobule.features.radiomics.feature_set import RadiomicsSet
from lobule.features.radiomics.image_types import Place, Values
from lobule.features.radiomics.names import MEASURED
from lobule.features.texture import glcm, ngtdm, sizes
from lobule.features.texture.maps import MAP_NAMES, MAX_RADIUS, glcm_maps
from lobule.features.texture.windows import Windows
from lobule.schema import Missing

Maps = dict[str, NDArray[np.float32]]

_BATCH_CELLS = 1 << 21  # of the matrices that are counted at once


@dataclass(frozen=True, kw_only=True)
class VoxelMaps(RadiomicsSet):
    """A map for each feature of `RadiomicsSet` but those of shape.

    The region is binned once. A window reaches `radius` voxels each way, within the slice if
    `planar`. If `masked`, only voxels of the region count in it.
    """

    wavelet: str | None = None
    radius: int = 1
    masked: bool = True

    def __post_init__(self) -> None:
        super().__post_init__()
        require_whole("radius", self.radius, 1, MAX_RADIUS)
        if not self.chosen[1]:
            raise InputError("Shape has no voxel maps. Add another class to features, like glcm.")

    def maps(self, image: Volume, mask: Mask) -> tuple[Maps, Mask]:
        """Return each map's values in the mask that comes with them, on the prepared grid."""
        image, mask = self.prepare(image, mask, self.radius)
        mask = self.sample(image, mask).kept()
        window = image.grid.widen(mask.window, 0 if self.masked else self.radius)
        centres = mask.array[window]
        counted = centres if self.masked else np.isfinite(image.array[window])
        maps: Maps = {}
        for name, values in self.each_image(Place(image, window, counted)):
            if isinstance(values, Missing):
                raise InputError(f"{name} cannot be mapped: {values.reason}. Leave it out.")
            mapper = _Mapper(self, name, values, counted, centres, image)
            for family, names in self.chosen[1].items():
                rows = mapper.measure(family, list(names.values()))
                maps.update(zip((f"{name}_{family}_{each}" for each in names), rows, strict=True))
        return maps, mask


@dataclass(frozen=True, eq=False)
class _Mapper:
    """One image's `values` at the voxels that are `counted`, to be measured round `centres`."""

    settings: VoxelMaps
    name: str
    values: Values
    counted: NDArray[np.bool_]
    centres: NDArray[np.bool_]
    image: Volume

    def measure(self, family: str, keys: list[str]) -> NDArray[np.float32]:
        """Return (statistic, centre)."""
        settings, found = self.settings, {}
        plain = settings.adjacent and settings.symmetric and not settings.weighting
        if family == "glcm" and plain:
            found = self._slid()
        if others := [key for key in keys if key not in found]:
            rows = np.empty((len(others), np.count_nonzero(self.centres)), np.float32)
            places = [MEASURED[family].index(key) for key in others]
            for voxel, statistics in enumerate(self._each_window(family)):
                rows[:, voxel] = [statistics[at] for at in places]
            found |= dict(zip(others, rows, strict=True))
        return np.array([found[key] for key in keys])

    @cached_property
    def _binned(self) -> tuple[NDArray[np.uint16], int]:
        levels = np.zeros(self.counted.shape, np.uint16)
        if not self.settings.binned:
            return levels, 1
        levels[self.counted], n_levels = self.settings.levels(self.name, self.values)
        return levels, n_levels

    def _slid(self) -> Maps:
        """Take the usual co-occurrence maps from a window that slides."""
        settings, (levels, n_levels) = self.settings, self._binned
        axis, planar, pooled = settings.across or 0, settings.planar, settings.merge_directions
        turned = np.moveaxis(levels, axis, 0)
        maps = glcm_maps(turned, n_levels, radius=settings.radius, planar=planar, pooled=pooled)
        place = np.zeros(turned.shape, np.intp)
        place[turned > 0] = np.arange(self.values.size)
        order = np.moveaxis(place, 0, axis)[self.centres]
        return {name: maps[name][order] for name in MAP_NAMES}

    def _each_window(self, family: str) -> Iterator[Statistics]:
        settings, (levels, n_levels) = self.settings, self._binned
        axis, spacing = settings.across or 0, self.image.grid.spacing_mm
        spacing = (spacing[axis], *np.delete(spacing, axis))
        reach = [settings.radius * (each != settings.across) for each in range(3)]
        sides = [2 * n + 1 for n in reach]
        block = np.moveaxis(np.ones(sides, bool), axis, 0)
        windows = Windows(block, several(settings.distances), settings.planar)
        places = np.argwhere(self.centres)
        width = n_levels if family == "glcm" else max(sides)
        size = max(_BATCH_CELLS // (len(windows.directions) * n_levels * width + block.size), 1)

        def batches(array: NDArray[Any], outside: float) -> Iterator[NDArray[Any]]:
            padded = np.pad(array, [(n, n) for n in reach], constant_values=outside)
            every = np.moveaxis(sliding_window_view(padded, sides), 3 + axis, 3)
            for start in range(0, len(places), size):
                yield every[tuple(places[start : start + size].T)].reshape(-1, block.size)

        if family != "firstorder":
            for batch in batches(levels, 0):
                yield from self._textures(family, windows, batch, n_levels, spacing)
            return
        values = np.full(levels.shape, math.nan)
        values[self.counted] = self.values
        voxel_mm3 = self.image.grid.voxel_mm3
        for batch, binned in zip(batches(values, math.nan), batches(levels, 0), strict=True):
            for own, bins in zip(batch, binned, strict=True):
                counts = np.bincount(bins, minlength=n_levels + 1)[1:, None]
                histogram = sizes.histogram_values(sizes.size_values(counts, 1))
                yield settings.intensity(own, voxel_mm3) + histogram

    def _textures(
        self,
        family: str,
        windows: Windows,
        levels: NDArray[np.uint16],
        n_levels: int,
        spacing_mm: tuple[float, ...],
    ) -> Iterator[Statistics]:
        settings, counted = self.settings, np.count_nonzero(levels, axis=1).tolist()
        if family == "glcm":
            weights = settings.weights(windows.directions, spacing_mm, runs=False)
            for pairs in windows.pairs(levels, n_levels):
                both = pairs + pairs.swapaxes(1, 2) if settings.symmetric else pairs
                found = zip(glcm.GLCM, settings.of_pairs(both, weights), strict=True)
                yield [glcm.FLAT_VALUES[name] if x is glcm.ONE_LEVEL else x for name, x in found]
        elif family == "glrlm":
            weights = settings.weights(windows.touching, spacing_mm, runs=True)
            for runs, n in zip(windows.runs(levels, n_levels), counted, strict=True):
                yield settings.of_runs(runs, n, weights)
        elif family == "glszm":
            zones = windows.zones(levels, n_levels)
            for own, zone, n in zip(levels.astype(np.uint32), zones, counted, strict=True):
                yield sizes.zone_values(own, zone, n_levels, n)
        else:
            matrices = windows.neighbors(levels, n_levels, settings.dependence_tolerance)
            for dependence, tone, n in zip(*matrices, counted, strict=True):
                if family == "gldm":
                    yield sizes.size_values(dependence, n)
                else:
                    yield ngtdm.ngtdm_values(dependence, tone, count_isolated=True)
