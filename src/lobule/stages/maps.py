"""How much of each map is saved.

Most of an exam is air, chest and fat, where a map is noise that does not compress. Saved whole,
three maps of one exam take 175 MB.
"""

from collections.abc import Iterator, Mapping
from dataclasses import dataclass
from functools import cached_property
from pathlib import Path
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lobule.core import Mask, Volume, Window
from lobule.features.case import Case
from lobule.features.sources.maps import VoxelMap
from lobule.imaging.coarse import finite, largest_near, voxels
from lobule.imaging.kinetics.curves import subtraction
from lobule.imaging.segment.overview import peak_phase
from lobule.io.images import write_slices, write_volume
from lobule.results.scene import Scenes
from lobule.stages.returned import stamp

Extent = Literal["lesion", "tissue", "whole"]
"""A map is cropped to the lesion's surroundings; or is on the exam's grid, but NaN outside the
tissue in which it means something; or has every voxel."""

_BREAST = "masks/breast"
_ENHANCING = 0.5  # a rise in signal, as a share of the gland's signal before contrast
_BESIDE_MM = 15.0  # what enhances this near the breasts is kept, such as nodes or invaded muscle


@dataclass(frozen=True, eq=False)
class Saver:
    """Saves one recipe's masks and maps. Its `masks`, by file, say where the tissues are."""

    case: Case
    scenes: Scenes
    extent: Extent
    masks: Mapping[str, Volume]

    def save(self, layer: Volume | VoxelMap, is_mask: bool, path: Path) -> None:
        grid = self.case.exam.grid
        own = stamp(self.case.lesion) if layer is self.masks.get("masks/tumor") else ""
        note = f"{'SIMULATED' * self.case.exam.simulated} {own}".strip()
        cropped = self.extent == "lesion" and self.scenes.has_lesion and not is_mask
        if isinstance(layer, Volume):
            volume = layer
        elif cropped:
            volume = layer.on(self.case, self.scenes.near_grid)
        else:
            write_slices(self._slices(layer), grid, path, description=note)
            return
        if not grid.shares_voxels(volume.grid):
            grid = volume.grid
        elif cropped:
            volume = self.scenes.near(volume)
            grid = volume.grid
        if volume.array.dtype.kind == "f":
            volume = Volume(volume.array.astype(np.float32, copy=False), volume.grid)
        write_volume(volume, path, on=grid, description=note)

    def _slices(self, source: VoxelMap) -> Iterator[NDArray[Any]]:
        phases = [phase.array for phase in source.phases(self.case)]
        breast = None if self.extent == "whole" else self.masks.get(_BREAST)
        if breast is not None and not breast.grid.matches(self.case.exam.grid):
            breast = None
        for index, signals in enumerate(zip(*phases, strict=True)):
            if breast is None:
                yield source.formula(*signals).astype(np.float32, copy=False)
            else:
                values = np.full(signals[0].shape, np.nan, np.float32)
                kept = self._telling[index]
                values.ravel()[kept] = source.formula(*(signal.take(kept) for signal in signals))
                if not source.is_ratio and (rows := self._breast_rows[index]):
                    found = source.formula(*(signal[rows] for signal in signals))
                    np.copyto(values[rows], found, where=breast.array[index, rows])
                yield values

    @cached_property
    def _breast_rows(self) -> list[slice | None]:
        """The rows of each slice that hold breast."""
        held = (np.flatnonzero(rows) for rows in np.asarray(self.masks[_BREAST].array.any(axis=2)))
        return [slice(rows[0], rows[-1] + 1) if rows.size else None for rows in held]

    @cached_property
    def _telling(self) -> list[NDArray[np.intp]]:
        """The pixels of each slice in which every map means something.

        They are the lesions, the gland, and what enhances unlike fat, in or beside the breasts.
        """
        dce, least = self.case.dce, _ENHANCING * self._gland_signal
        reach, found = voxels(dce.grid, (0, _BESIDE_MM, _BESIDE_MM)), []
        for index, own in enumerate(self._breast_rows):
            known = np.zeros(dce.grid.shape[1:], bool)
            for (slices, *plane), block in self._lesions_and_gland:
                if slices.start <= index < slices.stop:
                    known[*plane] |= block[index - slices.start]
            if own:
                rows = slice(max(own.start - reach[1], 0), own.stop + reach[1])
                near = largest_near(self.masks[_BREAST].array[None, index, rows], reach)[0]
                rise = subtraction(
                    *(dce.array[phase, index, rows] for phase in (0, peak_phase(dce)))
                )
                known[rows] |= near & (rise > least)
            found.append(np.flatnonzero(known))
        return found

    @cached_property
    def _gland_signal(self) -> float:
        """The median signal before contrast, of the gland and the tumor."""
        masks = (self.masks.get(file) for file in ("masks/fgt", "masks/tumor"))
        pre = self.case.dce.phase(0)
        values = [pre.inside(x) for x in masks if isinstance(x, Mask) and x.count]
        return float(np.median(finite(np.concatenate(values)))) if values else 0.0

    @cached_property
    def _lesions_and_gland(self) -> list[tuple[Window, NDArray[np.bool_]]]:
        """Every mask but the breasts', with the lesion's surroundings and the user's box."""
        grid, box = self.case.exam.grid, self.case.lesion.box
        blocks = [self.scenes.near_grid] if self.scenes.has_lesion else []
        blocks += [grid.crop(box.window(grid))] if box else []
        masks = [x for file, x in self.masks.items() if file != _BREAST and isinstance(x, Mask)]
        masks += [Mask.from_block(True, block.whole, block) for block in blocks]
        held = [x.cropped() for x in masks if x.count and grid.shares_voxels(x.grid)]
        windows = (grid.window_of(x.grid) for x in held)
        return [(at, x.on(grid.crop(at)).array) for at, x in zip(windows, held, strict=True)]
