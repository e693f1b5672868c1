"""The small blocks of an exam that a report shows, cut once and saved with the results.

There are two scenes, both upright: "lesion" is the tumor and its surroundings, and "whole" is the
field of view. Each has every slice, with fewer pixels if it is large. Diffusion, and any other
series that a recipe needs, has two of its own.
"""

import math
from dataclasses import dataclass
from typing import Any, Self, get_args

import numpy as np
from numpy.typing import NDArray

from lobule.core import Dce, Dwi, Grid, Mask, Volume, Window
from lobule.core.grid import Plane
from lobule.errors import Undefined
from lobule.imaging.coarse import finite
from lobule.imaging.diffusion import strongest_weighting
from lobule.imaging.kinetics.curves import percent_enhancement, subtraction
from lobule.imaging.place import nearest
from lobule.imaging.ranks import percentile

DIFFUSION = "diffusion_"  # starts the names of the diffusion scenes of an exam that has DCE too
_MARGIN_MM = (3.0, 15.0, 15.0)
_LARGEST = {"lesion": (144, 1.5e6), "whole": (256, 4.5e6)}  # pixels along a side; voxels
_MOST_PHASES = 6
_PLANES = get_args(Plane)

Arrays = dict[str, NDArray[Any]]


@dataclass(frozen=True, eq=False)
class Scenes:
    """Where the scenes lie on the upright grid, and which of its slices is shown first."""

    grid: Grid
    stored: Grid
    windows: dict[str, Window]
    center: int
    has_lesion: bool

    @classmethod
    def around(cls, tumor: Mask | None, exam_grid: Grid) -> Self:
        flat = _PLANES[exam_grid.patient_axes[0]] if exam_grid.shape[0] == 1 else None
        grid = exam_grid.upright(flat)
        whole = grid.whole
        near, center = whole, grid.shape[0] // 2
        if tumor is not None and tumor.count:
            upright = tumor.on(grid)
            areas = upright.array[upright.window].sum(axis=(1, 2))
            center = upright.window[0].start + int(areas.argmax())
            near = grid.widen_mm(upright.window, _MARGIN_MM)
        return cls(grid, exam_grid, {"lesion": near, "whole": whole}, center, near is not whole)

    @property
    def near_grid(self) -> Grid:
        """The lesion's surroundings, or the whole exam if there is no lesion."""
        return self.grid.crop(self.windows["lesion"])

    def near(self, volume: Volume) -> Volume:
        """Return the lesion's surroundings, with every voxel."""
        return _cut(volume, self.grid, self.windows["lesion"])

    def layer(self, name: str, volume: Volume) -> Arrays:
        """Cut a mask for both scenes, or a map for the lesion's."""
        if name.startswith("masks"):
            return {f"{s}/{name}": self._shown(volume, s).astype(np.uint8) for s in self.windows}
        return {f"lesion/{name}": self._shown(volume, "lesion").astype(np.float32)}

    def diffusion_images(self, adc: Volume, dwi: Dwi | None) -> Arrays:
        """Cut the ADC map and the image of the highest b-value, with each scene's geometry."""
        images = {"adc": adc} | ({"weighted": strongest_weighting(dwi)} if dwi else {})
        return self._geometry() | {
            f"{scene}/{name}": self._shown(image, scene)
            for scene in self.windows
            for name, image in images.items()
        }

    def plain_images(self, image: Volume) -> Arrays:
        """Cut one volume, with each scene's geometry."""
        return self._geometry() | {f"{s}/image": self._shown(image, s) for s in self.windows}

    def images(self, dce: Dce, tumor: Mask | None) -> Arrays:
        """Cut the phases and a projection of the subtraction, with each scene's geometry."""
        signal = dce.on(self.grid).array
        phases = np.unique([1, *np.linspace(0, dce.n_post, _MOST_PHASES - 1).round().astype(int)])
        shown = {"lesion": np.arange(len(signal)) if len(signal) <= _MOST_PHASES else phases}
        arrays = self._geometry()
        for scene in self.windows:
            window, wanted = self._thinned(scene), shown.get(scene, np.arange(2))
            arrays[f"{scene}/signal"] = np.stack([signal[phase][window] for phase in wanted])
            arrays[f"{scene}/phases"] = wanted
        arrays["projection"] = np.nan_to_num(np.fmax.reduce(subtraction(*arrays["whole/signal"])))
        arrays["whole/signal"] = _in_a_byte(arrays["whole/signal"])
        if tumor is not None:
            arrays |= curves_by_label(dce, tumor, "tumor")
        return arrays

    def _geometry(self) -> Arrays:
        arrays = {"sides": np.array(self.grid.sides)}
        across = self.stored.patient_axes.index(self.grid.patient_axes[0])
        for scene in self.windows:
            window = self._thinned(scene)
            grid = self.grid.crop(window)
            slices = grid.to_patient(np.outer(np.arange(grid.shape[0]), (1, 0, 0)))
            arrays |= {
                f"{scene}/spacing_mm": np.array(grid.spacing_mm),
                f"{scene}/numbers": np.rint(self.stored.to_index(slices)[:, across]).astype(int)
                + 1,
                f"{scene}/center": np.array(self.center - window[0].start),
                f"{scene}/to_patient": grid.affine[:3],
                f"{scene}/to_stored": np.linalg.solve(self.stored.affine, grid.affine)[:3].round(),
            }
        return arrays

    def _shown(self, volume: Volume, scene: str) -> NDArray[Any]:
        return _cut(volume, self.grid, self._thinned(scene)).array

    def _thinned(self, scene: str) -> Window:
        (slices, *flat), (side, voxels) = self.windows[scene], _LARGEST[scene]
        most = min(side, math.sqrt(voxels / (slices.stop - slices.start)))
        return slices, *(slice(x.start, x.stop, math.ceil((x.stop - x.start) / most)) for x in flat)


def _in_a_byte(signal: NDArray[Any]) -> NDArray[np.uint8]:
    """Scale (phase, slice, row, column) signal to the 256 grays that a page shows."""
    brightest = 1.25 * percentile(finite(signal[1:, :, ::3, ::3]), 99.8) + 1e-9
    levels = np.empty(signal.shape, np.uint8)
    for index in np.ndindex(signal.shape[:2]):
        levels[index] = np.rint(finite(signal[index]) * np.float32(255 / brightest)).clip(0, 255)
    return levels


def _cut(volume: Volume, grid: Grid, window: Window) -> Volume:
    """Return a block of `grid`, from a volume that covers it all, or else by sampling."""
    if volume.grid.shares_voxels(grid):
        return volume.on(grid).crop(window)
    return nearest(volume, grid.crop(window))


def curves_by_label(dce: Dce, labels: Volume, name: str) -> Arrays:
    """Return the (label, statistic, phase) mean and quartiles of percent enhancement."""
    region = Mask(labels.array, labels.grid)
    try:
        signal, voxels = dce.inside(region), labels.inside(region)
    except Undefined:
        return {}
    rise = percent_enhancement(signal[0], signal)
    defined = np.isfinite(rise).all(axis=0)
    curves = np.full((int(voxels.max()), 3, len(rise)), np.nan)
    for label in np.unique(voxels[defined]).astype(int):
        own = rise[:, defined & (voxels == label)]
        curves[label - 1] = own.mean(axis=1), *np.percentile(own, (25, 75), axis=1)
    return {f"curves/{name}": curves}
