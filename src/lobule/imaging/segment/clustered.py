"""Saha's masks of fibroglandular tissue (FGT), which the `duke` recipe measures."""

from collections.abc import Callable
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.core import Grid, Mask, Volume
from lobule.core.itk import to_sitk
from lobule.imaging.clustering import fuzzy_c_means
from lobule.imaging.prepare.bias import bias_field
from lobule.imaging.segment.breast import Breasts

_SAHA_SKIN_MM = 3.0
_SAHA_SAMPLE = 200_000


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
    for _, inside, signal in blocks:
        inside[inside] = (signal > cut) == bright
    return coarse.mask((block[:2] for block in blocks), grid)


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
