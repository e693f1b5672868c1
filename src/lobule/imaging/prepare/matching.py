"""Lining up a series of another contrast with the dynamic one, round a lesion.

Over a few centimetres of a breast, motion between two series is close to a shift. It is found by
mutual information, which asks only that a tissue's signal in one series predict it in the other.
"""

from dataclasses import dataclass
from itertools import product

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage, optimize, special

from lobule import kernels
from lobule.core import Dce, Mask, Volume
from lobule.errors import Undefined
from lobule.imaging.rings import distance_mm

MAX_SHIFT_MM = 12.0
_SURROUNDINGS_MM = 25.0
_STEP_MM = 3.0
_POINTS, _FEW_POINTS, _BINS = 12_000, 2_000, 16
_LEAST_INFORMATION = 0.06  # nats; unrelated images of a breast share about a third of this

Points = NDArray[np.float64]


@dataclass(frozen=True)
class Shift:
    """A `Transform` that adds these LPS millimetres to every point."""

    mm: tuple[float, ...]

    def __call__(self, points: Points) -> Points:
        return points + self.mm


def match_series(image: Volume, dce: Dce, lesion: Mask) -> Shift:
    """Return the shift from `image` to the same tissue in `dce`, round a lesion on its grid."""
    near = distance_mm(lesion, _SURROUNDINGS_MM)
    rng = np.random.default_rng(0)
    upright = near.on(near.grid.upright("axial"))  # so that storage order changes nothing
    voxels = np.argwhere(upright.array <= _SURROUNDINGS_MM)
    # Points between the voxels, as interpolation would otherwise favour shifts of whole voxels.
    places = rng.choice(voxels, _POINTS) + rng.uniform(-0.5, 0.5, (_POINTS, 3))
    points = upright.grid.to_patient(places)
    points = np.asfortranarray(points[image.grid.covers(points)])  # quicker to shift
    if len(points) < _FEW_POINTS:
        raise Undefined("too little of the lesion's surroundings is in both series")
    own = _Sampler(image, points, 0)
    levels = own.levels(points).round().astype(int)
    blur_mm = np.abs(dce.grid.directions.T @ image.grid.directions) @ image.grid.spacing_mm / 3
    phases = [_Sampler(dce.phase(phase), points, blur_mm) for phase in (0, 1)]

    def information(shift: Points, n: int = _POINTS) -> float:
        found = [_information(levels[:n], each.levels(points[:n] + shift)) for each in phases]
        return float(np.mean(found))

    side = np.arange(-MAX_SHIFT_MM, MAX_SHIFT_MM + 1, _STEP_MM)
    starts = [np.array(at) for at in product(side, repeat=3) if np.hypot.reduce(at) < MAX_SHIFT_MM]
    start = max(starts, key=lambda shift: information(shift, _FEW_POINTS))
    simplex = start + np.vstack([np.zeros(3), np.eye(3) * _STEP_MM / 2])
    options = {"initial_simplex": simplex, "xatol": 0.05, "fatol": 1}
    best = optimize.minimize(
        lambda x: -information(x), start, method="Nelder-Mead", options=options
    )
    if -best.fun < _LEAST_INFORMATION:
        raise Undefined("the two series show too little alike round the lesion")
    if np.linalg.norm(best.x) > MAX_SHIFT_MM:
        raise Undefined(f"the two series seem to lie over {MAX_SHIFT_MM:g} mm apart")
    return Shift(tuple(best.x.round(2).tolist()))


class _Sampler:
    """An image near some points, smoothed, with its values as levels from 0 to `_BINS` - 1."""

    def __init__(self, image: Volume, points: Points, blur_mm: float | Points) -> None:
        spacing, index = np.array(image.grid.spacing_mm), image.grid.to_index(points)
        last = np.array(image.grid.shape) - 1
        low, high = (np.rint(end).clip(0, last).astype(int) for end in (index.min(0), index.max(0)))
        box = tuple(map(slice, low, high + 1))
        block = image.crop(image.grid.widen_mm(box, MAX_SHIFT_MM + _STEP_MM))
        sigmas = np.maximum(blur_mm, 0.8) / spacing
        self._array = ndimage.gaussian_filter(np.nan_to_num(block.array.astype(float)), sigmas)
        self._to_index = np.linalg.inv(block.grid.affine)[:3]
        edges = np.percentile(self.levels(points), np.linspace(0.5, 99.5, _BINS))
        edges = (edges + np.linspace(edges[0], edges[-1], _BINS)) / 2  # rare signals keep a level
        self._array = np.interp(self._array, edges, np.arange(_BINS))

    def levels(self, points: Points) -> Points:
        index = self._to_index[:, :3] @ points.T + self._to_index[:, 3:]
        return kernels.warping.sample_in_doubles(self._array, index)


def _information(whole: NDArray[np.int64], fractional: Points) -> float:
    """Return the mutual information of two sets of levels. A fraction counts in both its bins."""
    below = fractional.astype(int).clip(0, _BINS - 2)
    cells, share = whole * _BINS + below, fractional - below
    counts = np.bincount(cells, 1 - share, _BINS**2) + np.bincount(cells + 1, share, _BINS**2)
    joint = counts.reshape(_BINS, _BINS).clip(0) / whole.size
    entropies = [special.entr(p).sum() for p in (joint.sum(axis=0), joint.sum(axis=1), joint)]
    return entropies[0] + entropies[1] - entropies[2]
