"""Finding the parts of a breast that are surely fat, from which its local level is estimated."""

import numpy as np
from scipy import ndimage

from lobule.core import Grid, Volume
from lobule.imaging.coarse import (
    Image,
    Region,
    blur,
    dilated,
    finite,
    largest_near,
    local_mean,
    shifted,
)
from lobule.imaging.prepare.motion import Matcher
from lobule.imaging.prepare.warp import resampled
from lobule.imaging.ranks import percentile
from lobule.imaging.segment.breast import Breasts

_BY_FACE = ndimage.generate_binary_structure(3, 1)
_EVEN = 1.35  # times the roughness of most fat
_MIN_AGREEMENT = 0.03  # a correlation: fine strands in thick slices give only 0.1


def near_mean(image: Image, where: Region, grid: Grid) -> Image:
    """Return the mean of the voxels in `where` within about 3 mm, or further if they are few."""
    sums, weights = (blur(each, grid, 3) for each in (image * where, where))
    return (sums + 0.05 * local_mean(image, where, grid, 6)) / (weights + 0.05)


def darkest(signal: Image, where: Region, grid: Grid) -> Region:
    """Return about the darkest quarter of a region, judging each voxel against its surroundings."""
    for _ in range(2):
        kept = where & (signal <= local_mean(signal, where, grid, 12))
        where = kept if kept.any() else where
    return where


def even_fat(signal: Image, soft: Region, rim: Region, fat: Region, grid: Grid) -> Region:
    """Extend the known `fat` through the `soft` tissue, as far as no edge is in the way.

    Where suppression fails, fat becomes as bright as gland. But it brightens gradually and right up
    to the skin, while gland has edges and is brighter than the `rim` of fat under the skin. Flip
    the sign of `signal` if need be, so that gland is the brighter.
    """
    weight = np.maximum(blur(soft, grid, 2), 1e-3)
    level = blur(signal * soft, grid, 2) / weight
    rough = blur(soft * np.abs(signal - level) / np.maximum(np.abs(level), 1e-20), grid, 2) / weight
    even = soft & (rough < _EVEN * percentile(rough[fat], 30))
    pieces, count = ndimage.label(~dilated(~np.pad(even, 1), _BY_FACE)[1:-1, 1:-1, 1:-1])
    joined = np.bincount(pieces[fat], minlength=count + 1) > 0.01 * np.bincount(pieces.ravel())
    joined[0] = False
    under = near_mean(signal, rim, grid)
    under = near_mean(signal, rim & (signal < under + 0.1 * np.abs(under)), grid)
    return dilated(joined[pieces], _BY_FACE) & (signal < under + 0.15 * np.abs(under))


def darkness_on_t1(t1: Volume, breasts: Breasts) -> Image | None:
    """Return how much darker than fat the darkest tissue near each voxel is on a T1 image.

    The result is a share: near 0 in plain fat, and 1 outside the T1 image. It is None if that image
    does not show the same gland, because the breast has moved or its fat is suppressed too.
    """
    view = breasts.view
    t1 = t1.on(t1.grid.upright("axial"))
    smoothed = Volume(blur(finite(t1.array), t1.grid, 0.7), t1.grid)
    image = resampled(smoothed, view.grid)
    soft = breasts.region & (view.depth_mm > 4) & (breasts.behind_mm < -3) & (image > 0)
    if np.count_nonzero(soft) < 1000:
        return None
    shift = Matcher(view.pre, view.grid, soft & (view.depth_mm > 8)).shift_to_undo(-image)
    if shift is not None:
        image = shifted(image, shift)
    fat = soft
    for _ in range(3):
        level = np.maximum(local_mean(image, fat, view.grid, 5), 1e-20)
        fat = soft & (image > 0.97 * level)
    dark = np.where(soft, 1 - image / level, 0)
    bright = view.pre[soft] / np.maximum(near_mean(view.pre, soft, view.grid)[soft], 1e-20)
    if np.cov(dark[soft], bright)[0, 1] <= _MIN_AGREEMENT * dark[soft].std() * bright.std():
        return None
    return np.where(soft, largest_near(dark, 1), 1)
