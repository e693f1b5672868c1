"""The breasts: all that lies in front of the chest wall, and which side it is on."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from lobule.core import Grid, Mask, Window
from lobule.errors import Undefined
from lobule.imaging.coarse import TOUCHING, Image, Region, blur, finite, largest_near
from lobule.imaging.segment.overview import Overview
from lobule.imaging.segment.wall import two_lines

Side = Literal["left", "right"]

# About how far the skin's edge may be moved from where the network put it.
_EDGE_MM = 1.5
_SEEN = 1.55  # tissue must be at least this many times as bright as air
_THIN_MM = 45.0
_APART_MM = 90.0  # the least distance between two nipples
_LEAST_TIP_MM = 6.0  # how far a breast stands out from the skin beside it
# An image that shows this much of the body covers both sides, even if no two breasts stand out.
_WIDE_MM = 270.0


@dataclass(frozen=True, eq=False)
class Breasts:
    """The breasts in an overview: the body in front of `wall_mm`, a (slice, column) map.

    `implants` marks what is left out as an implant. It is None if there is none, or if the user
    gave a breast mask.
    """

    view: Overview
    wall_mm: Image
    implants: Region | None = None

    @classmethod
    def traced(cls, view: Overview) -> Self:
        """Return the breasts in front of the chest's muscles."""
        breasts = cls(view, view.wall_mm, view.implants)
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
    def front_mm(self) -> Image:
        """The front of the wall near each (slice, column)."""
        return self.view.front_mm(self.wall_mm)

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
        share *= ~self._unseen(share > 0.5)[:, None]
        pieces, _ = ndimage.label(share > 0.5, TOUCHING)
        sizes = np.bincount(pieces[pieces > 0], minlength=1)
        kept = (sizes >= 0.15 * sizes.max())[pieces] | (pieces == 0)
        if self.implants is not None:  # with the thin layer behind them, which is mostly muscle
            kept &= ~np.logical_or.accumulate(self.implants, axis=1)
        return np.where(kept, share, 0)

    def _unseen(self, region: Region) -> Region:
        """Mark the thin (slice, column) parts that are no brighter than the air in front of them.

        Towards the head and the feet the coil's signal fades to noise. The network still guesses
        where the chest lies, but nothing can be measured there.
        """
        view = self.view
        ahead_mm = view.skin_mm[:, None] - view.rows_mm
        sigma = 5 / np.array(view.grid.spacing_mm[::2])

        def level(where: Region) -> Image:
            total, count = ((x * where).sum(axis=1, dtype=float) for x in (view.pre, view.pre > 0))
            total, count = (ndimage.gaussian_filter(x, sigma) for x in (total, count))
            return total / np.maximum(count, 1e-3)

        dim = level(region) < _SEEN * level((ahead_mm > 3) & (ahead_mm < 25))
        return dim & (region.sum(axis=1) * view.grid.spacing_mm[1] < _THIN_MM)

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
        """Return the breasts on the exam's `grid`, with the skin's edge refined on its own voxels.

        Near the edge, a voxel that is brighter than the middle of the local range of signals is
        pushed towards breast, and a darker one towards air.
        """
        view, coarse = self.view, self.view.coarse
        box = view.grid.widen(Mask(self.region, view.grid).window, 4)
        share, middle, weight = np.zeros((3, *view.grid.shape), np.float32)
        share[box] = blur(self._share[box], view.grid, _EDGE_MM)
        if view.supplied is None:
            signal = view.pre[box]
            high, low = (
                s * blur(largest_near(s * signal, 1), view.grid, _EDGE_MM) for s in (1, -1)
            )
            beside_air = blur(view.occupancy[box], view.grid, _EDGE_MM) < 0.95
            faint = 0.2 * signal[self.region[box]].mean() + 1e-30
            middle[box] = 0.55 * high + 0.45 * low
            weight[box] = beside_air / (high - low + faint)

        def refined(window: Window) -> Region:
            inside = coarse.enlarge(share, window)
            edge = np.flatnonzero((inside > 0.2) & (inside < 0.8))
            signal = blur(finite(view.phases[0][window]), coarse.fine, 0.6).take(edge)
            signal -= coarse.enlarge(middle, window).take(edge)
            inside.ravel()[edge] += signal * coarse.enlarge(weight, window).take(edge)
            return inside > 0.5

        return coarse.mask(((x, refined(x)) for x in coarse.slabs(self.region)), grid)

    @cached_property
    def midline(self) -> float | None:
        """The overview's column between the two breasts; None when only one is imaged."""
        view, step = self.view, self.view.grid.spacing_mm[2]
        columns = np.flatnonzero(self.region.any(axis=(0, 1)))
        reach = np.fmax(self.front_mm - view.skin_mm, 0).max(axis=0)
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
        first, second = np.array_split(self.wall_mm, 2, axis=1)
        return ("left",) if second.mean() > first.mean() else ("right",)

    def lie_on(self, side: Side, points_mm: ArrayLike) -> Region:
        """Say which of some (n, 3) LPS points are on one side. The midline is on neither."""
        columns = self.view.grid.to_index(points_mm)[..., 2]
        if self.midline is None:
            return np.full(columns.shape, self.sides == (side,))
        return (columns - self.midline) * (1 if side == "left" else -1) > 1e-6

    def holds_left(self, lesion: Mask) -> bool:
        """Say whether most of a lesion lies in the left breast."""
        return bool(self.lie_on("left", lesion.points_mm()).mean() > 0.5)

    def half(self, side: Side, region: Mask) -> Mask:
        """Return the part of a region, on the exam's grid, that is on one side."""
        if side not in self.sides:
            raise Undefined(f"the {side} breast was not imaged")
        fine = self.view.coarse.fine
        row = fine.to_patient(np.outer(np.arange(fine.shape[2]), (0, 0, 1)))
        columns = np.flatnonzero(self.lie_on(side, row))
        part = fine.crop((slice(None), slice(None), slice(columns[0], columns[-1] + 1)))
        return region.crop(region.grid.window_of(part)).padded(region.grid)


def find_notch(skin_mm: Image, step_mm: float) -> float | None:
    """Return the column of the notch between two breasts, or None if there are not two.

    `skin_mm` is the skin's depth across the patient, growing towards her back. If the notch has a
    flat floor, the result is its middle.
    """
    tips, heights = _tips(-skin_mm, max(_APART_MM / step_mm, 1))
    if np.count_nonzero(heights >= _LEAST_TIP_MM) < 2:
        return None
    right, left = np.sort(tips[np.argsort(heights)[-2:]])
    between = skin_mm[right : left + 1]
    rise = between.max() - max(between[0], between[-1])
    floor = np.flatnonzero(between >= between.max() - 0.15 * rise)
    return float(right + (floor[0] + floor[-1]) / 2)


def _tips(profile: Image, apart: float) -> tuple[NDArray[np.intp], Image]:
    """Return the peaks with no higher one closer than `apart`, and the prominence of each.

    SciPy's `find_peaks` does the same, but takes longer to import than a breast takes to outline.
    """
    steps = np.flatnonzero(np.diff(profile))
    rising = profile[steps + 1] > profile[steps]
    peaks = ((steps[:-1] + 1 + steps[1:]) // 2)[rising[:-1] & ~rising[1:]]
    tips: list[int] = []
    for peak in peaks[np.argsort(profile[peaks])[::-1]]:
        if all(abs(peak - tip) >= apart for tip in tips):
            tips.append(peak)

    def base(side: Image) -> float:
        return side[np.maximum.accumulate(side) == side[0]].min()

    bases = [max(base(profile[tip:]), base(profile[tip::-1])) for tip in tips]
    return np.array(tips, np.intp), profile[tips] - bases
