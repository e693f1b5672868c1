"""A coarse, upright view of an exam, and what the network sees in it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobule.core import Dce, Grid, Mask, Volume, Window
from lobule.core.grid import covering
from lobule.core.volume import bounding_box
from lobule.errors import Undefined
from lobule.imaging.coarse import Coarse, Image, Region, blur, distance_mm, finite
from lobule.imaging.segment.network import Part, classify

VOXEL_MM = 2.0
PEAK_S = 110.0  # when a tumor stands out most from the gland
MIN_EXTENT_MM = (6.0, 40.0, 6.0)
MAX_EXTENT_MM = 800.0
DEEP_MM = 12.0  # depths under the skin are measured only this far

_FLANK_MM = 42.0  # how far the breasts reach round the chest, behind its front
_MIN_IMPLANT_MM3 = 50_000
_STILL = 1.08  # the most that an implant's signal rises by, through ghosts and drift
_LOWEST = -20.0  # z-scores of air lie near -1, and CT numbers near -1000
_NO_BODY = "the images show no outline of a body against air"


def peak_phase(dce: Dce) -> int:
    """Return the phase in which to look for a tumor: nearest 110 s, or a quarter of the way in."""
    if dce.times_s is None:
        return max((dce.n_post + 1) // 4, 1)
    return 1 + int(np.abs(dce.times_s[1:] - PEAK_S).argmin())


@dataclass(frozen=True, eq=False)
class Overview:
    """Three phases of an exam, averaged into blocks of about 2 mm, in one fixed orientation.

    Slices run to the head, rows to the back, and columns to the patient's left. Any border of zeros
    is cut off. So the arrays, and all that is found in them, do not depend on how the exam was
    stored.

    A surface, such as the skin, is a (slice, column) map of its distance behind the first row.

    Attributes
    ----------
    phases
        The exam's own voxels, on `coarse.fine`: before contrast, near the peak, and at the end. For
        an exam of one volume, there is only that.
    supplied
        The share of each block that lies in the user's breast mask, if there is one.
    """

    coarse: Coarse
    phases: tuple[NDArray, ...]
    supplied: Image | None = None

    @classmethod
    def of(cls, images: Dce | Volume, breast: Mask | None = None) -> Self:
        volumes = [_magnitude(images)] if isinstance(images, Volume) else _three_phases(images)
        windows = [_measured(volumes[0].array)]
        if breast is not None and breast.count:
            windows.append(breast.on(images.grid).window)
        grid = images.grid.crop(covering(windows)).upright("axial")
        coarse = Coarse(grid, VOXEL_MM)
        extent = np.multiply(coarse.grid.shape, coarse.grid.spacing_mm)
        if min(coarse.grid.shape) < 3 or (extent < MIN_EXTENT_MM).any():
            raise Undefined("the images cover too little to find a breast in them")
        if extent.max() > MAX_EXTENT_MM:
            raise Undefined(
                f"the images span {extent.max():.0f} mm, and breasts are looked for in at most "
                f"{MAX_EXTENT_MM:.0f} mm; check their voxel size"
            )
        supplied = None if breast is None else coarse.shrink(breast.on(grid).array)
        return cls(coarse, tuple(volume.on(grid).array for volume in volumes), supplied)

    @property
    def grid(self) -> Grid:
        return self.coarse.grid

    @property
    def rows_mm(self) -> Image:
        """How far each row lies behind the first, shaped to broadcast over the images."""
        return np.arange(self.grid.shape[1], dtype=np.float32)[:, None] * self.grid.spacing_mm[1]

    @property
    def dynamic(self) -> bool:
        """Whether there are phases before and after contrast."""
        return len(self.phases) > 1

    @cached_property
    def pre(self) -> Image:
        return self.coarse.shrink(self.phases[0])

    @cached_property
    def early(self) -> Image:
        return self.coarse.shrink(self.phases[1]) if self.dynamic else self.pre

    @cached_property
    def late(self) -> Image:
        return self.coarse.shrink(self.phases[2]) if self.dynamic else self.pre

    @cached_property
    def parts(self) -> list[Image]:
        """The network's probability of each `Part`.

        The network sees the phase before contrast. The gland is found in that phase, and the skin
        must match it even if the patient moves afterwards.
        """
        dark, bright = np.percentile(blur(self.pre, self.grid, 2)[::2, ::2, ::2], (2, 99))
        if bright <= 1.5 * dark and self.supplied is None:
            raise Undefined(_NO_BODY)
        parts = classify(self.pre, self.grid)
        # The brightest voxels are never air, since no ghost is that bright.
        if (body := parts[Part.AIR] < 0.5).any():
            parts[Part.AIR][self.pre >= np.percentile(self.pre[body][::7], 90)] = 0
        # Air or chest inside the breast is the network's mistake, for very dark fat or a large
        # mass.
        for part in (Part.AIR, Part.CHEST):
            mistaken = parts[part] * _enclosed(parts[part] > 0.3)
            parts[part] -= mistaken
            parts[Part.GLAND] += mistaken
        return parts

    @cached_property
    def fat_suppressed(self) -> bool:
        ahead = self.rows_mm < self.wall_mm[:, None]
        suppressed, bright = (
            self.parts[part][ahead].sum() for part in (Part.SUPPRESSED_FAT, Part.BRIGHT_FAT)
        )
        return bool(suppressed >= bright)

    @cached_property
    def occupancy(self) -> Image:
        """The share of each voxel that is inside the body, lungs included."""
        if self.supplied is None:
            # Lean towards air: the network mistakes air for body more often than the reverse.
            return np.clip(1.75 - 3.2 * self.parts[Part.AIR], 0, 1)
        inside = self.supplied > 0.5
        behind = np.flip(np.logical_and.accumulate(np.flip(~inside, 1), 1), 1)
        return np.maximum(self.supplied, behind & inside.any(1, keepdims=True))

    @cached_property
    def body(self) -> Region:
        return self.occupancy > 0.5

    @cached_property
    def depth_mm(self) -> Image:
        """How far each voxel lies under the skin's surface, up to `DEEP_MM`; 0 outside."""
        depth = np.float32(DEEP_MM) * self.body
        near = self.body & (self.rows_mm < self.wall_mm[:, None] + 20)
        if near.any():
            window = self.grid.widen(Mask(near, self.grid).window, 1)
            distance = distance_mm(self.body[window], self.grid, DEEP_MM + VOXEL_MM / 2)
            depth[window] = np.maximum(distance - VOXEL_MM / 2, 0)
        return depth

    @cached_property
    def skin_mm(self) -> Image:
        """The front of the body; NaN where a column misses it."""
        front = self.body.argmax(axis=1) * self.grid.spacing_mm[1]
        return np.where(self.body.any(axis=1), front, np.nan)

    @cached_property
    def wall_mm(self) -> Image:
        """The front of the chest's muscles, or the back of the user's mask.

        Beside the chest the breasts have no natural end, so they stop 42 mm behind its front.
        """
        row_mm = self.grid.spacing_mm[1]
        if self.supplied is not None:
            back = np.where(self.supplied > 0.5, self.rows_mm, -np.inf).max(axis=1)
            return np.maximum(back + row_mm / 2, -50)
        chest = np.clip(3 * self.parts[Part.CHEST] - 1, 0, 1)
        wall = ((1 - np.maximum.accumulate(chest, axis=1)).sum(axis=1) - 0.5) * row_mm
        return np.minimum(wall, self.front_mm(wall) + _FLANK_MM)

    def front_mm(self, wall_mm: Image) -> Image:
        """Return the wall's most forward point within 100 mm to either side of each column.

        This is local rather than one plane, because the patient may lie at an angle.
        """
        covered = wall_mm - self.skin_mm > 3  # an arm has no breast on it
        if not covered.any():
            raise Undefined("no breast was found in front of the chest wall")
        spacing = np.array(self.grid.spacing_mm[::2])
        nearest = ndimage.distance_transform_edt(~covered, spacing, False, True)
        wall = ndimage.gaussian_filter(wall_mm[tuple(nearest)], 5 / spacing)
        fronts = ndimage.minimum_filter1d(wall, round(200 / spacing[1]), axis=1, mode="nearest")
        return ndimage.gaussian_filter(fronts, 15 / spacing, mode="nearest")

    @cached_property
    def implants(self) -> Region | None:
        """The implants, if there are any and the user gave no breast mask."""
        if self.supplied is not None:
            return None
        likely = self.parts[Part.IMPLANT]
        pieces, _ = ndimage.label(likely > 0.2)
        sure = np.bincount(pieces[likely > 0.6], minlength=pieces.max() + 1)
        found = sure * self.grid.voxel_mm3 > _MIN_IMPLANT_MM3
        # A breast that is all gland looks like an implant to the network, but it enhances.
        for number in np.flatnonzero(found):
            core = ndimage.binary_erosion(pieces == number, iterations=2, border_value=1)
            found[number] = self.late[core].sum() < _STILL * self.pre[core].sum()
        return found[pieces] if found.any() else None


def _magnitude(image: Volume) -> Volume:
    """Return the volume with its air near 0, since a single image may hold z-scores."""
    values = finite(image.array[::2, ::2, ::2])
    if np.mean(values < 0) < 0.1:
        return image
    if values.min() < _LOWEST:
        raise Undefined("the image's values lie far below 0, so it is no T1-weighted image")
    return Volume(image.array - values.min(), image.grid)


def _measured(array: NDArray) -> Window:
    """Return the block that holds all signal above 0."""
    slices, plane = (np.fmax.reduce(array, axes, keepdims=True) > 0 for axes in ((1, 2), 0))
    if not plane.any():
        raise Undefined(_NO_BODY)
    return bounding_box(slices)[:1] + bounding_box(plane)[1:]


def _three_phases(dce: Dce) -> list[Volume]:
    return [dce.phase(index) for index in (0, peak_phase(dce), -1)]


def _enclosed(region: Region) -> Region:
    """Return the pieces of a region that reach no side of the image, and are not its largest."""
    pieces, count = ndimage.label(region)
    inner = np.ones(count + 1, bool)
    inner[0] = inner[np.bincount(pieces[region], minlength=1).argmax()] = False
    for axis in range(3):
        inner[pieces.take([0, -1], axis)] = False
    return inner[pieces]
