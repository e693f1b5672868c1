"""Fibroglandular tissue (FGT)."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np

from lobule.core import Dce, Grid, Mask, Volume
from lobule.core.itk import to_sitk
from lobule.errors import Undefined
from lobule.imaging.clustering import fuzzy_c_means
from lobule.imaging.coarse import Coarse, Image, Region, blur, finite, relative
from lobule.imaging.prepare.bias import bias_field
from lobule.imaging.segment.breast import Breasts

_SKIN_MM = 3.5
_WALL_MM = 3.0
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
        return np.where(breasts.region, room, np.minimum(room, -1))

    @cached_property
    def threshold(self) -> Image:
        """The pre-contrast signal that parts gland from fat, at each voxel of the overview."""
        view, inner = self.breasts.view, self.clearance_mm > 0
        if not inner.any():
            raise Undefined("the breast is too thin to hold gland")
        pre, sign = view.pre, 1 if view.fat_suppressed else -1
        blocks = Coarse(view.grid, 5.0)
        whole = tuple(slice(0, n) for n in view.grid.shape)

        def local_mean(where: Region, sigma_mm: float) -> Image:
            total, weight = blocks.shrink(pre * where), blocks.shrink(where)
            mean = total.sum() / max(weight.sum(), 1e-9)
            for scale in (25, sigma_mm):
                sums, weights = (blur(part, blocks.grid, scale) for part in (total, weight))
                mean = (sums + 0.01 * mean) / (weights + 0.01)
            return blocks.enlarge(mean, whole)

        # What does not enhance at all is fat, however bright.
        calm = blur(pre, view.grid, 1.5)
        still = inner & (np.abs(blur(view.late - pre, view.grid, 2.5)) < 0.05 * calm)
        usual = sign * np.percentile(sign * pre[inner], 25)
        is_fat = inner & (sign * (pre - usual * 1.4**sign) < 0)
        for _ in range(5):
            fat = local_mean(is_fat | still, 4)
            least = fat * 1.25**sign
            clear = inner & (sign * (pre - fat * 1.5**sign) > 0)
            cut = fat + 0.5 * (local_mean(clear, 25) - fat) if clear.any() else least
            cut = sign * np.maximum(sign * cut, sign * least)
            is_fat = inner & (sign * (pre - fat) < 0.7 * sign * (cut - fat))
        return cut

    @cached_property
    def region(self) -> Region:
        """The gland on the overview's grid."""
        view = self.breasts.view
        return (self.clearance_mm > 0) & ((view.pre > self.threshold) == view.fat_suppressed)

    def mask(self, dce: Dce) -> Mask:
        """Return the gland on the exam's grid, with any tumor in it."""
        view, coarse = self.breasts.view, self.breasts.view.coarse
        pre = dce.phase(0).on(coarse.fine).array
        array = np.zeros(coarse.fine.shape, bool)
        for window in coarse.slabs(self.clearance_mm > 0):
            wider = coarse.fine.widen(window, 2)
            signal = blur(finite(pre[wider]), coarse.fine, 0.6)[relative(window, wider)]
            bright = signal > coarse.enlarge(self.threshold, window)
            array[window] = (bright == view.fat_suppressed) & (
                coarse.enlarge(self.clearance_mm, window) > 0
            )
        return Mask(array, coarse.fine).on(dce.grid)


def clustered_fgt(image: Volume, breasts: Breasts, grid: Grid, *, bright: bool) -> Mask:
    """Return Saha's FGT on the exam's `grid`: one of two fuzzy clusters of N4-corrected signal.

    `image` may be on any grid. The breast is taken less 3 mm of skin.
    """
    view, coarse = breasts.view, breasts.view.coarse
    room = np.where(breasts.region, view.depth_mm - _SAHA_SKIN_MM, -1)
    pixels = _resampled(image, coarse.fine)
    shrunk = coarse.shrink(pixels)
    field = bias_field(Volume(shrunk, view.grid), Mask((room > 0) & (shrunk > 0), view.grid))
    blocks = []
    for window in coarse.slabs(room > 0):
        inside = (coarse.enlarge(room, window) > 0) & (pixels[window] > 0)
        signal = pixels[window][inside] / coarse.enlarge(field.array, window)[inside]
        blocks.append((window, inside, signal))
    values = np.concatenate([signal for _, _, signal in blocks])
    # With two clusters in one dimension, membership passes one half midway between the centres.
    cut = fuzzy_c_means(values[:: 1 + values.size // _SAHA_SAMPLE, None], 2).centers.mean()
    array = np.zeros(coarse.fine.shape, bool)
    for window, inside, signal in blocks:
        array[window][inside] = (signal > cut) == bright
    return Mask(array, coarse.fine).on(grid)


def _resampled(image: Volume, grid: Grid) -> np.ndarray:
    """Return an image's voxels on `grid`, and 0 where it does not reach."""
    if image.grid.upright("axial").matches(grid):
        return image.on(grid).array
    import SimpleITK as sitk

    like = to_sitk(Volume(np.zeros(grid.shape, np.uint8), grid))
    return sitk.GetArrayFromImage(sitk.Resample(to_sitk(image), like))
