"""Fibroglandular tissue (FGT)."""

from collections.abc import Callable
from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobule.core import Dce, Grid, Mask, Volume
from lobule.core.itk import to_sitk
from lobule.errors import Undefined
from lobule.imaging.clustering import fuzzy_c_means
from lobule.imaging.coarse import Image, Region, blur, finite, local_mean, relative, voxels
from lobule.imaging.prepare.bias import bias_field
from lobule.imaging.segment.breast import Breasts

_SKIN_MM = 3.5
_WALL_MM = 3.0
_SMOOTHING_MM = (0.5, 0.6, 0.7, 0.85, 1.0, 1.2, 1.5)
_SAHA_SKIN_MM = 3.0
_SAHA_SAMPLE = 200_000


@dataclass(frozen=True, eq=False)
class Gland:
    """Tells gland from fat before contrast, by a threshold that follows both through the breast.

    The coil's gain and the suppression of fat vary smoothly, while gland has edges. So the level
    of each tissue is a local mean of the voxels taken for it so far, and the cut lies between.
    """

    breasts: Breasts

    @cached_property
    def clearance_mm(self) -> Image:
        """How far each voxel is inside the part of the breast where gland may lie."""
        breasts, view = self.breasts, self.breasts.view
        # Gland reaches the skin at the nipple. Further back, and on the chest, there is only fat.
        margin = _SKIN_MM + 4 * np.clip(1 + breasts.behind_mm / breasts.length_mm, 0, 1)
        room = np.minimum(view.depth_mm - margin, -breasts.behind_mm - _WALL_MM)
        room = np.minimum(room, (breasts.relative_thickness[:, None] - 0.25) * breasts.length_mm)
        if breasts.implants is not None:  # its blurred edge can look like gland
            apart_mm = ndimage.distance_transform_edt(~breasts.implants, view.grid.spacing_mm)
            room = np.minimum(room, apart_mm - _WALL_MM)
        return np.where(breasts.region, room, np.minimum(room, -1))

    @cached_property
    def threshold(self) -> Image:
        """The pre-contrast signal that parts gland from fat, on the overview; NaN far from both."""
        view, inner = self.breasts.view, self.clearance_mm > 0
        if not inner.any():
            raise Undefined("the breast is too thin to hold gland")
        window = view.grid.widen(Mask(inner, view.grid).window, 2)
        rim = (self.breasts.region & (view.depth_mm > 2) & (self.breasts.behind_mm < -2))[window]
        grid, inner, pre = view.grid.crop(window), inner[window], view.pre[window]
        sign = 1 if view.fat_suppressed else -1  # gland is the brighter, or the darker

        # What does not enhance at all is fat, however bright.
        change = np.abs(blur(view.late[window] - pre, grid, 2.5))
        still = inner & (change < 0.05 * blur(pre, grid, 1.5))
        usual = sign * np.percentile(sign * pre[inner], 25)
        # A very dense breast has its fat only round the gland, under the skin and on the chest.
        if (rim & ~inner).any() and still[inner].mean() < 0.25:
            outer = sign * np.percentile(sign * pre[rim & ~inner], 20)
            if sign * (usual - outer * 1.7**sign) > 0:
                usual, inner = outer, inner | rim
        is_fat = inner & (sign * (pre - usual * 1.4**sign) < 0)
        for _ in range(5):
            fat = local_mean(pre, is_fat | still, grid, 4)
            gap = sign * fat * (1.25**sign - 1)
            clear = inner & (sign * (pre - fat * 1.5**sign) > 0)
            if clear.any():
                gap = np.maximum(gap, sign * (local_mean(pre, clear, grid, 25) - fat) / 2)
            is_fat = inner & (sign * (pre - fat) < 0.7 * gap)
        return Volume(fat + sign * gap, grid).padded(view.grid).array

    @cached_property
    def region(self) -> Region:
        """The gland on the overview's grid."""
        view = self.breasts.view
        return (self.clearance_mm > 0) & ((view.pre > self.threshold) == view.fat_suppressed)

    def mask(self, dce: Dce) -> Mask:
        """Return the gland on the exam's grid, with any tumor in it."""
        view, coarse = self.breasts.view, self.breasts.view.coarse
        pre = dce.phase(0).on(coarse.fine).array
        sigma_mm = self._smoothing_mm(pre)
        array = np.zeros(coarse.fine.shape, bool)
        for window in coarse.slabs(self.clearance_mm > 0):
            wider = coarse.fine.widen(window, voxels(coarse.fine, 2.5 * sigma_mm))
            signal = blur(finite(pre[wider]), coarse.fine, sigma_mm)[relative(window, wider)]
            bright = signal > coarse.enlarge(self.threshold, window)
            array[window] = (bright == view.fat_suppressed) & (
                coarse.enlarge(self.clearance_mm, window) > 0
            )
        return Mask(array, coarse.fine).on(dce.grid)

    def _smoothing_mm(self, pre: NDArray[Any]) -> float:
        """Return the least smoothing that keeps the noise of fat from crossing the threshold."""
        view, coarse = self.breasts.view, self.breasts.view.coarse
        fat = (self.clearance_mm > 0) & ~self.region
        if not fat.any():
            return _SMOOTHING_MM[0]
        gap = np.median(np.abs(self.threshold - view.pre)[fat])
        fullest = int(fat.sum(axis=(1, 2)).argmax())
        around = (slice(fullest, fullest + 1), *Mask(fat, view.grid).window[1:])
        window = coarse.fine_window(view.grid.widen(around, (2, 0, 0)))
        block, where = finite(pre[window]), coarse.enlarge(fat, window) > 0.99
        for sigma_mm in _SMOOTHING_MM:
            if gap > 3.2 * _noise(blur(block, coarse.fine, sigma_mm), where):
                break
        return sigma_mm


def clustered_fgt(image: Volume, breasts: Breasts, grid: Grid, *, bright: bool) -> Mask:
    """Return Saha's FGT on the exam's `grid`: one of two fuzzy clusters of N4-corrected signal.

    `image` may be on any grid. The breast is taken less 3 mm of skin.
    """
    view, coarse = breasts.view, breasts.view.coarse
    room = np.where(breasts.region, view.depth_mm - _SAHA_SKIN_MM, -1)
    read = _reader(image.on(image.grid.upright("axial")), coarse.fine)
    sampled = read(view.grid)
    field = bias_field(Volume(sampled, view.grid), Mask((room > 0) & (sampled > 0), view.grid))
    blocks = []
    for window in coarse.slabs(room > 0):
        pixels = read(coarse.fine.crop(window))
        inside = (coarse.enlarge(room, window) > 0) & (pixels > 0)
        signal = pixels[inside] / coarse.enlarge(field.array, window)[inside]
        blocks.append((window, inside, signal))
    values = np.concatenate([signal for _, _, signal in blocks])
    # With two clusters in one dimension, membership passes one half midway between the centres.
    cut = fuzzy_c_means(values[:: 1 + values.size // _SAHA_SAMPLE, None], 2).centers.mean()
    array = np.zeros(coarse.fine.shape, bool)
    for window, inside, signal in blocks:
        array[window][inside] = (signal > cut) == bright
    return Mask(array, coarse.fine).on(grid)


def _reader(image: Volume, fine: Grid) -> Callable[[Grid], NDArray[Any]]:
    """Return a function that gives the image on any grid, and 0 where it does not reach."""
    import SimpleITK as sitk

    source = to_sitk(image)

    def read(grid: Grid) -> NDArray[Any]:
        if image.grid.matches(fine) and np.allclose(grid.spacing_mm, fine.spacing_mm):
            return image.on(grid).array
        like = to_sitk(Volume(np.zeros(grid.shape, np.uint8), grid))
        return sitk.GetArrayFromImage(sitk.Resample(source, like))

    return read


def _noise(image: Image, fat: Region) -> float:
    """Return the SD of an image's noise, from the steps between voxels of fat four rows apart."""
    steps = (image[:, 4:] - image[:, :-4])[fat[:, 4:] & fat[:, :-4]]
    return float(np.median(np.abs(steps))) * 1.4826 / 2**0.5 if steps.size else 0.0
