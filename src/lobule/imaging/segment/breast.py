"""The breasts: all that lies in front of the chest wall, and which side it is on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike
from scipy import ndimage

from lobule.core import Grid, Mask
from lobule.errors import Undefined
from lobule.imaging.coarse import TOUCHING, Image, Region
from lobule.imaging.segment.implants import find_implants
from lobule.imaging.segment.overview import Overview
from lobule.imaging.segment.wall import trace_wall, two_lines

Side = Literal["left", "right"]

_FLANK_MM = 45.0  # how far the breasts reach round the chest, behind its front
_APART_MM = 90.0  # the least distance between two nipples
_WIDE_MM = 270.0  # a body this wide is seen on both sides, breasts or no breasts


@dataclass(frozen=True, eq=False)
class Breasts:
    """The breasts of an overview, in front of `wall_mm`: a (slice, column) map.

    `implants` are no part of them. They are None if there are none, or if the user gave the mask.
    """

    view: Overview
    wall_mm: Image
    implants: Region | None = None

    @classmethod
    def traced(cls, view: Overview) -> Self:
        """Trace the chest wall, or take it from the back of the user's mask."""
        if view.supplied is not None:
            back = np.where(view.supplied > 0.5, view.rows_mm, -np.inf).max(axis=1)
            return cls(view, np.maximum(back + view.grid.spacing_mm[1] / 2, -50))
        wall = trace_wall(view)
        seen = np.where(np.isfinite(view.skin_mm), wall, wall.max())
        front = ndimage.gaussian_filter1d(seen.min(axis=1), 20 / view.grid.spacing_mm[0])
        wall = np.minimum(wall, front[:, None] + _FLANK_MM)
        breasts = cls(view, wall, find_implants(view, wall))
        if not breasts.region.any():
            raise Undefined("no breast was found in front of the chest wall")
        return breasts

    def within_two_lines(self) -> "Breasts":
        """Return the breasts in front of Aghaei's two lines, which need both of them."""
        if self.midline is None:
            raise Undefined("the two-line chest wall needs both breasts")
        return replace(self, wall_mm=two_lines(self.view, self.midline))

    @cached_property
    def behind_mm(self) -> Image:
        """How far each voxel lies behind the wall: negative in front of it."""
        return (self.view.rows_mm - self.wall_mm[:, None]).astype(np.float32)

    @cached_property
    def length_mm(self) -> float:
        """The distance from the wall to the tip of the longer breast."""
        return max(float(np.percentile(np.nan_to_num(self.wall_mm - self.view.skin_mm), 99)), 1)

    @cached_property
    def relative_thickness(self) -> Image:
        """The tissue in front of the wall at each (slice, column), as a share of that length."""
        return np.nan_to_num(self.wall_mm - self.view.skin_mm) / self.length_mm

    @cached_property
    def _share(self) -> Image:
        """The share of each coarse voxel that is breast. Arms and scraps are left out."""
        if self.view.supplied is not None:
            return self.view.supplied
        ahead = np.clip(0.5 - self.behind_mm / self.view.grid.spacing_mm[1], 0, 1)
        share = np.minimum(self.view.occupancy, ahead)
        pieces, _ = ndimage.label(share > 0.5, TOUCHING)
        sizes = np.bincount(pieces[pieces > 0], minlength=1)
        kept = (sizes >= 0.15 * sizes.max())[pieces] | (pieces == 0)
        if self.implants is not None:  # with the muscle behind them, which has no edge to trace
            kept &= ~np.logical_or.accumulate(self.implants, axis=1)
        return np.where(kept, share, 0)

    @cached_property
    def region(self) -> Region:
        """The breasts on the overview's grid."""
        return self._share > 0.5

    def holds(self, point_mm: ArrayLike) -> bool:
        """Say whether a point is in a breast, and under its skin."""
        index = np.floor(self.view.grid.to_index(point_mm) + 0.501).astype(int)
        voxel = tuple(np.clip(index, 0, np.subtract(self.region.shape, 1)))
        return bool(self.region[voxel] and self.view.depth_mm[voxel] > 3)

    def mask(self, grid: Grid) -> Mask:
        """Return the breasts on the exam's `grid`."""
        coarse = self.view.coarse
        array = np.zeros(coarse.fine.shape, bool)
        for window in coarse.slabs(self.region):
            array[window] = coarse.enlarge(self._share, window) > 0.5
        return Mask(array, coarse.fine).on(grid)

    @cached_property
    def midline(self) -> float | None:
        """The overview's column between the two breasts; None when only one is imaged."""
        view, step = self.view, self.view.grid.spacing_mm[2]
        columns = np.flatnonzero(self.region.any(axis=(0, 1)))
        reach = np.fmax(view.torso_mm - view.skin_mm, 0).max(axis=0)
        notch = find_notch(-ndimage.gaussian_filter1d(reach, 4 / step), step)
        if notch is None and columns.size * step > _WIDE_MM:
            return float(columns[0] + columns[-1]) / 2
        return notch

    @cached_property
    def sides(self) -> tuple[Side, ...]:
        """The breasts imaged, from right to left."""
        if self.midline is not None:
            return ("right", "left")
        x_mm = self.view.grid.to_patient(ndimage.center_of_mass(self.region))[0]
        if 25 < abs(x_mm) < 170:  # the scanner's origin is near the patient's midline
            return ("left",) if x_mm > 0 else ("right",)
        # The origin was lost, but the chest falls away to the side.
        first, second = np.array_split(self.view.torso_mm, 2, axis=1)
        return ("left",) if second.mean() > first.mean() else ("right",)

    def half(self, side: Side, grid: Grid) -> Mask:
        """Return every voxel of the exam's `grid` that is on one side."""
        if side not in self.sides:
            raise Undefined(f"the {side} breast was not imaged")
        coarse = self.view.coarse
        columns = np.ones(coarse.fine.shape[2], bool)
        if self.midline is not None:
            offsets = np.arange(columns.size) - ((self.midline + 0.5) * coarse.factors[2] - 0.5)
            columns = offsets > 0 if side == "left" else offsets < 0
        return Mask(np.broadcast_to(columns, coarse.fine.shape), coarse.fine).on(grid)


def find_notch(skin_mm: Image, step_mm: float) -> float | None:
    """Return the column of the deepest skin between two breasts: the middle of a flat run.

    `skin_mm` is a profile across the patient, growing to the back. None means one breast or none.
    """
    from scipy.signal import find_peaks

    tips, found = find_peaks(-skin_mm, prominence=6, distance=max(_APART_MM / step_mm, 1))
    if len(tips) < 2:
        return None
    right, left = np.sort(tips[np.argsort(found["prominences"])[-2:]])
    between = skin_mm[right : left + 1]
    rise = between.max() - max(between[0], between[-1])
    floor = np.flatnonzero(between >= between.max() - 0.15 * rise)
    return float(right + (floor[0] + floor[-1]) / 2)
