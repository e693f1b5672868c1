"""Fibroglandular tissue (FGT)."""

from dataclasses import dataclass
from functools import cached_property
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.core import Grid, Mask, Volume, Window
from lobule.core.grid import relative
from lobule.errors import Undefined
from lobule.imaging.coarse import Image, Region, blur, finite, local_mean, voxels
from lobule.imaging.ranks import median
from lobule.imaging.segment.breast import Breasts
from lobule.imaging.segment.fat import darkest, darkness_on_t1, even_fat, near_mean
from lobule.imaging.segment.network import Part

_SKIN_MM = 4.2
_RIM_MM = 8.0  # the layer under the skin, which is nearly all fat
_WALL_MM = 3.0
_SMOOTHING_MM = (0.5, 0.6, 0.7, 0.85, 1.0, 1.2, 1.5)
# How much darker than fat a voxel may be on a T1 image and still be plain fat, and how much darker
# it must be to surely hold some water.
_PLAIN_FAT, _SOME_WATER = 0.03, 0.07


@dataclass(frozen=True, eq=False)
class Gland:
    """Separates gland from fat before contrast, by a threshold that varies across the breast.

    One threshold cannot work, because the coil's gain and the suppression of fat vary from place to
    place. They vary smoothly, though. So the local level of each tissue is estimated as the mean of
    the nearby voxels assigned to it, the threshold is put between the two, and the steps repeat.

    `t1` is an image without fat suppression. A voxel that is plainly fat there counts as fat,
    however bright it is before contrast.
    """

    breasts: Breasts
    t1: Volume | None = None

    @cached_property
    def clearance_mm(self) -> Image:
        """How far each voxel is inside the part of the breast where gland may lie."""
        breasts, view = self.breasts, self.breasts.view
        # Gland reaches the skin at the nipple. Further back, and on the chest, there is only fat.
        margin = _SKIN_MM + 4 * np.clip(1 + breasts.behind_mm / breasts.length_mm, 0, 1)
        room = np.minimum(view.depth_mm - margin, -breasts.behind_mm - _WALL_MM)
        thickness = (breasts.relative_thickness[:, None] - 0.25) * breasts.length_mm
        room = np.minimum(room, thickness.astype(np.float32))
        allowed = breasts.region
        # The network is too coarse to outline strands of gland, but it knows where gland can be.
        if view.supplied is None:
            allowed = allowed & (blur(view.parts[Part.GLAND], view.grid, 5) > 0.02)
            allowed &= blur(view.parts[Part.CHEST], view.grid, 1.5) < 0.3
        if breasts.implants is not None:  # its blurred edge can look like gland
            allowed = allowed & (blur(breasts.implants, view.grid, 2) < 0.1)
        return np.where(allowed, room, np.minimum(room, -1))

    @cached_property
    def t1_darkness(self) -> Image | None:
        """See `darkness_on_t1`. None if there is no such image, or no need of one."""
        if self.t1 is None or not self.breasts.view.fat_suppressed:
            return None
        return darkness_on_t1(self.t1, self.breasts)

    @cached_property
    def threshold(self) -> Image:
        """The pre-contrast signal that parts gland from fat, on the overview; NaN far from both."""
        breasts, view, inner = self.breasts, self.breasts.view, self.clearance_mm > 0
        soft = inner | (breasts.region & (view.depth_mm > 2.5) & (breasts.behind_mm < -2))
        if not soft.any():
            raise Undefined("the breast is too thin to hold gland")
        window = view.grid.widen(Mask(soft, view.grid).window, 2)
        sign = 1 if view.fat_suppressed else -1  # flipped so that gland is always the brighter
        grid, signal = view.grid.crop(window), sign * view.pre[window]
        fat, gap = self._levels(signal, soft[window], window)
        # Gland comes in clusters. So lower the threshold among other gland, and raise it for a lone
        # voxel, which is more likely noise.
        near = blur(inner[window] & (signal > fat + gap), grid, 5)
        share = np.interp(near, (0.01, 0.15), (1.4, 0.92)).astype(np.float32)
        if self.t1_darkness is not None:
            share += 4 * np.clip(1 - self.t1_darkness[window] / _SOME_WATER, 0, 1)
        return Volume(sign * (fat + share * gap), grid).padded(view.grid).array

    def _levels(self, signal: Image, soft: Region, window: Window) -> tuple[Image, Image]:
        """Return the local level of fat, and half the difference between gland and fat."""
        view, inner = self.breasts.view, self.clearance_mm[window] > 0
        grid, pre = view.grid.crop(window), view.pre[window]
        likely = soft & (view.parts[Part.GLAND][window] < 0.5)
        # Choose fat on a smoothed image. Choosing the darkest noisy voxels would put its level too
        # low.
        calm = blur(signal, grid, 1.3)
        is_fat = darkest(calm, likely if likely.any() else soft, grid)
        known = even_fat(signal, soft, soft & (view.depth_mm[window] < _RIM_MM), is_fat, grid)
        known &= blur(view.late[window] - pre, grid, 2) < 0.3 * blur(pre, grid, 2)
        if self.t1_darkness is not None:
            known |= soft & (self.t1_darkness[window] < _PLAIN_FAT)
        # Choose the voxels by a wide local mean. A narrow one would drift up into dense gland.
        least, clear = (0.25, 0.5) if view.fat_suppressed else (0.2, 0.33)
        for _ in range(4):
            fat = local_mean(signal, is_fat, grid, 14)
            gap = least * np.abs(fat)
            if (gland := inner & ~known & (signal > fat + clear * np.abs(fat))).any():
                gap = np.maximum(gap, (local_mean(signal, gland, grid, 25) - fat) / 2)
            is_fat = known | (soft & (calm < fat + 0.46 * gap))
        fat = near_mean(signal, is_fat, grid)
        noise = local_mean(np.maximum(fat - signal, 0), is_fat, grid, 8)
        return fat, np.maximum(gap, 6 * noise)

    @cached_property
    def region(self) -> Region:
        """The gland on the overview's grid."""
        view = self.breasts.view
        return (self.clearance_mm > 0) & ((view.pre > self.threshold) == view.fat_suppressed)

    def mask(self, grid: Grid) -> Mask:
        """Return the gland on the exam's grid, with any tumor in it."""
        view, coarse = self.breasts.view, self.breasts.view.coarse
        pre = view.phases[0]
        sigma_mm = self._smoothing_mm(pre)

        def gland(window: Window) -> Region:
            wider = coarse.fine.widen(window, voxels(coarse.fine, 2.5 * sigma_mm))
            signal = blur(finite(pre[wider]), coarse.fine, sigma_mm)[relative(window, wider)]
            bright = signal > coarse.enlarge(self.threshold, window)
            return (bright == view.fat_suppressed) & (coarse.enlarge(self.clearance_mm, window) > 0)

        return coarse.mask(((x, gland(x)) for x in coarse.slabs(self.clearance_mm > 0)), grid)

    def _smoothing_mm(self, pre: NDArray[Any]) -> float:
        """Return the least smoothing that keeps the noise of fat from crossing the threshold."""
        view, coarse = self.breasts.view, self.breasts.view.coarse
        fat = (self.clearance_mm > 0) & ~self.region
        if not fat.any():
            return _SMOOTHING_MM[0]
        gap = median(np.abs(self.threshold - view.pre)[fat])
        fullest = int(fat.sum(axis=(1, 2)).argmax())
        around = (slice(fullest, fullest + 1), *Mask(fat, view.grid).window[1:])
        window = coarse.fine_window(view.grid.widen(around, (2, 0, 0)))
        block, where = finite(pre[window]), coarse.enlarge(fat, window) > 0.99
        for sigma_mm in _SMOOTHING_MM:
            if gap > 3.2 * _noise(blur(block, coarse.fine, sigma_mm), where):
                break
        return sigma_mm


def _noise(image: Image, fat: Region) -> float:
    """Return the SD of an image's noise, from the steps between voxels of fat four rows apart."""
    steps = (image[:, 4:] - image[:, :-4])[fat[:, 4:] & fat[:, :-4]]
    return float(median(np.abs(steps))) * 1.4826 / 2**0.5 if steps.size else 0.0
