"""A coarse, upright view of an exam, in which the body and the breasts are found."""

from dataclasses import dataclass
from functools import cached_property

import numpy as np
from numpy.lib.stride_tricks import sliding_window_view
from scipy import ndimage

from lobule.core import Dce, Grid, Mask
from lobule.errors import Undefined
from lobule.imaging.boundary import largest_piece
from lobule.imaging.coarse import Coarse, Image, Region, local_mean

VOXEL_MM = 2.0
PEAK_S = 110.0  # when a tumor stands out most from the gland
MIN_EXTENT_MM = (6.0, 40.0, 6.0)

# The chest without its breasts, as a cap that is too wide to enter one: along z, then along x.
_CAP_RADII_MM = (400.0, 140.0)
_CAP_REACH_MM = (100.0, 90.0)
_CAP_STEP_MM = 8.0

_NO_BODY = "the images show no outline of a body against air"


def peak_phase(dce: Dce) -> int:
    """Return the phase in which to look for a tumor: nearest 110 s, or a quarter of the way in."""
    if dce.times_s is None:
        return max((dce.n_post + 1) // 4, 1)
    return 1 + int(np.abs(dce.times_s[1:] - PEAK_S).argmin())


@dataclass(frozen=True, eq=False)
class Overview:
    """Three phases in blocks of about 2 mm. Slices go to the head, rows back, columns to the left.

    Whatever the storage order, the arrays are the same, and so is all that is found in them.
    Surfaces are given as (slice, column) maps of millimetres behind the first row.
    """

    coarse: Coarse
    pre: Image
    early: Image
    late: Image
    supplied: Image | None = None  # the share of each voxel in a breast mask from the user

    @classmethod
    def of(cls, dce: Dce, breast: Mask | None = None) -> "Overview":
        upright = dce.on(dce.grid.upright("axial"))
        coarse = Coarse(upright.grid, VOXEL_MM)
        extent = np.multiply(coarse.grid.shape, coarse.grid.spacing_mm)
        if min(coarse.grid.shape) < 3 or (extent < MIN_EXTENT_MM).any():
            raise Undefined("the images cover too little to find a breast in them")
        pre, early, late = (coarse.shrink(upright.array[i]) for i in (0, peak_phase(dce), -1))
        supplied = None if breast is None else coarse.shrink(breast.on(upright.grid).array)
        return cls(coarse, pre, early, late, supplied)

    @property
    def grid(self) -> Grid:
        return self.coarse.grid

    @property
    def rows_mm(self) -> Image:
        """How far each row lies behind the first, shaped to broadcast over the images."""
        return np.arange(self.grid.shape[1], dtype=np.float32)[:, None] * self.grid.spacing_mm[1]

    @cached_property
    def mean(self) -> Image:
        """The mean of the phases, which has the least noise."""
        return (self.pre + self.early + self.late) / 3

    @cached_property
    def occupancy(self) -> Image:
        """The share of each voxel that is inside the body, lungs included."""
        if self.supplied is not None:
            inside = self.supplied > 0.5
            behind = np.flip(_in_sight(np.flip(~inside, 1), 1), 1) & inside.any(1, keepdims=True)
            return np.maximum(self.supplied, behind)
        image = self.mean
        smoothed = ndimage.uniform_filter(image, 3)
        air, top = _air_level(smoothed), float(np.percentile(image[::2, ::2, ::2], 98))
        if top <= 1.5 * air:
            raise Undefined(_NO_BODY)
        body = ~_outside_air(image - air, smoothed - air, self.pre - air, max(air, 0.15 * top))
        solid = ndimage.maximum_filter(ndimage.minimum_filter(body, 3), 3)
        body = ndimage.binary_dilation(largest_piece(solid), iterations=2, mask=body)
        # At the surface, the signal says how much of the voxel is skin.
        skin = np.maximum(ndimage.maximum_filter(image, 3) - air, 1e-6 * top)
        share = np.clip(1.25 * (image - air) / skin, 0, 1)
        return np.where(ndimage.binary_erosion(body, border_value=1), 1, share * body)

    @cached_property
    def body(self) -> Region:
        return self.occupancy > 0.5

    @cached_property
    def depth_mm(self) -> Image:
        """How far each voxel lies under the skin's surface, up to 12 mm; 0 outside."""
        depth = np.zeros(self.grid.shape, np.float32)
        rows = slice(0, int((self.torso_mm.max() + 60) / self.grid.spacing_mm[1]) + 1)
        depth[self.body] = 12
        distance = ndimage.distance_transform_edt(self.body[:, rows], self.grid.spacing_mm)
        depth[:, rows] = np.clip(distance - VOXEL_MM / 2, 0, 12)
        return depth

    @cached_property
    def skin_mm(self) -> Image:
        """The front of the body; NaN where a column misses it."""
        front = self.body.argmax(axis=1) * self.grid.spacing_mm[1]
        return np.where(self.body.any(axis=1), front, np.nan)

    @cached_property
    def torso_mm(self) -> Image:
        """Where the skin would lie without the breasts: as far forward as a wide cap can slide."""
        known, spacing = np.isfinite(self.skin_mm), np.array(self.grid.spacing_mm[::2])
        if not known.any():
            raise Undefined(_NO_BODY)
        nearest = ndimage.distance_transform_edt(~known, spacing, False, True)
        extent = (np.array(known.shape) - 1) * spacing
        shape = np.ceil(extent / _CAP_STEP_MM + 1.01).astype(int)
        skin = ndimage.zoom(
            self.skin_mm[tuple(nearest)], shape / known.shape, order=1, mode="nearest"
        )
        steps = extent / (shape - 1)
        reach = (_CAP_REACH_MM / steps).astype(int)
        z, x = (np.arange(-n, n + 1) * mm for n, mm in zip(reach, steps, strict=True))
        cap = z[:, None] ** 2 / (2 * _CAP_RADII_MM[0]) + x**2 / (2 * _CAP_RADII_MM[1])
        padded = np.pad(skin, np.c_[2 * reach, 2 * reach], mode="edge")
        # A few columns where dim skin went unseen must not hold the cap back.
        tips = np.percentile(sliding_window_view(padded, cap.shape) - cap, 92, axis=(2, 3))
        torso = (sliding_window_view(tips, cap.shape) + cap).min(axis=(2, 3))
        torso = ndimage.zoom(torso, known.shape / shape, order=1, mode="nearest")
        return ndimage.gaussian_filter(torso, 10 / spacing, mode="nearest")

    @cached_property
    def mounds(self) -> Region:
        """What is surely breast: in front of the torso, and under the skin."""
        return (self.depth_mm > 4) & (self.rows_mm < self.torso_mm[:, None] + 4)

    @cached_property
    def fat_suppressed(self) -> bool:
        """Whether anything is, before contrast, clearly brighter than the fat under the skin.

        Unsuppressed fat is the brightest tissue there is. Otherwise skin, gland and vessels are.
        A very dense breast has gland where that fat should be: it enhances, and the darker tissue
        round it, which is the suppressed fat, does so less.
        """
        fat = self.mounds & (self.depth_mm < 9)
        if not fat.any():
            return True
        window = self.grid.widen(Mask(fat, self.grid).window, 3)
        grid, fat, pre = self.grid.crop(window), fat[window], self.pre[window]
        front = (self.body & (self.rows_mm < self.torso_mm[:, None] + 4))[window]
        fat &= pre > 0.8 * local_mean(pre, fat, grid, 10)  # less any dark gland
        level = np.maximum(local_mean(pre, fat, grid, 10), 1e-20)
        if np.percentile(pre[front] / level[front], 99) > 1.45:
            return True
        late = self.late[window]
        darker = front & (self.depth_mm[window] > 2) & (np.maximum(pre, late) < level / 1.45)
        if not darker.sum() > 0.02 * fat.sum() > 0:
            return False
        rise, darker_rise = (np.median(late[part] - pre[part]) for part in (fat, darker))
        return bool(rise > max(0.06 * np.median(pre[fat]), 2 * darker_rise))


def _outside_air(signal: Image, smoothed: Image, pre: Image, noise: float) -> Region:
    """Find the air round the body, from signals above that of air.

    Suppressed fat may be nearly as dark as air, and ghosts of the skin brighter than such fat.
    """
    bright = signal >= 0.45 * noise
    is_speck = ndimage.uniform_filter(bright.astype(np.float32), 3) < 5.5 / 27
    seen = _in_sight(~bright | is_speck, axis=1)
    # Under an overhang, air is quite dark, joins the rest, and shows from the feet, head or side.
    dark = seen | (smoothed < 0.12 * noise)
    hidden = np.zeros_like(dark)
    for axis in (0, 2):
        hidden |= _in_sight(dark, axis) | np.flip(_in_sight(np.flip(dark, axis), axis), axis)
    pieces, count = ndimage.label(ndimage.minimum_filter(hidden, 3))
    reached = np.bincount(pieces[seen], minlength=count + 1) > 0
    outside = seen | (reached[pieces] & (pieces > 0))
    nearby = ndimage.maximum_filter(ndimage.uniform_filter(pre, 3), 9)
    haze = signal < np.maximum(0.3 * nearby, 0.12 * noise)
    haze &= signal < smoothed + 0.35 * noise  # thin skin stands out from its surroundings
    outside = ndimage.binary_dilation(outside, iterations=5, mask=haze)
    outside |= _in_sight(outside | haze, axis=1)
    # Where the skin has a gap, air has crept in through it.
    pieces, count = ndimage.label(ndimage.minimum_filter(outside, 3))
    reached = np.bincount(pieces[_in_sight(pieces > 0, axis=1)], minlength=count + 1) > 0
    return outside & ndimage.maximum_filter(reached[pieces], 3) | seen


def _in_sight(clear: Region, axis: int) -> Region:
    return np.logical_and.accumulate(clear, axis=axis)


def _air_level(smoothed: Image) -> float:
    """Return the signal of the air beside the breasts: the dark part of the front of the image."""
    front = smoothed[:, : max(smoothed.shape[1] // 3, 1)]
    measured = front[front > 0]  # scanners pad with zeros
    if measured.size < 0.7 * front.size:  # or blank all the air
        return 0.0
    floor = np.percentile(measured, 15)
    return float(np.median(measured[measured <= 1.6 * floor]))
