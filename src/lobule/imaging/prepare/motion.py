"""Measuring how far tissue moves between phases.

The first phase after contrast is the one that stays, since lesions are outlined on it.
"""

import numpy as np
from numpy.typing import NDArray

from lobule import kernels
from lobule.core import Dce, Grid, Mask
from lobule.errors import Undefined
from lobule.imaging.coarse import Coarse, Image, Region, blur, box_mean, voxels
from lobule.imaging.ranks import median

_SURROUNDINGS_MM = 25.0
_MAX_SHIFT_MM = 15.0
_MAX_BLOCKS = 500_000  # foci far apart would otherwise cost as much as a whole exam
_MAX_POINTS = 6000
_MIN_CORRELATION = 0.25


def structure(image: Image, grid: Grid, scale_mm: float) -> Image:
    """Return an image's edges without their contrast, which enhancement and the coil change."""
    detail, reach = blur(image, grid, scale_mm), voxels(grid, 2.5 * scale_mm)
    detail -= box_mean(detail, reach)
    energy = box_mean(detail**2, reach)
    energy += 0.3 * energy.mean() + 1e-20
    detail /= np.sqrt(energy, out=energy)
    return detail


class Matcher:
    """Finds how far other images are shifted from a fixed one, judging by the edges in `region`."""

    _SCALES_MM = (3.0, 1.2)

    def __init__(self, fixed: Image, grid: Grid, region: Region) -> None:
        self.grid = grid
        self._levels = []
        inside = np.flatnonzero(region)
        for scale_mm in self._SCALES_MM if min(grid.shape) > 1 and inside.size >= 100 else ():
            image = structure(fixed, grid, scale_mm)
            slopes = np.array([np.gradient(image, axis=axis).take(inside) for axis in range(3)])
            strength = np.sqrt(((slopes / np.array(grid.spacing_mm)[:, None]) ** 2).sum(axis=0))
            edges = np.flatnonzero(strength >= median(strength))
            edges = edges[:: 1 + edges.size // _MAX_POINTS]
            points = np.array(np.unravel_index(inside[edges], grid.shape))
            self._levels.append((scale_mm, points, image.ravel()[inside[edges]], slopes[:, edges]))

    def shift(self, moving: Image) -> NDArray[np.float64] | None:
        """Return how far `moving` lies from the fixed image, in voxels; None if that is unclear."""
        shift, agreement = np.zeros(3), 0.0
        for scale_mm, points, values, slopes in self._levels:
            image = structure(moving, self.grid, scale_mm).astype(float)
            design = np.c_[slopes.T, values]
            weights = np.ones(len(values))
            for _ in range(20):
                at = points + shift[:, None]
                found = kernels.warping.sample_in_doubles(image, at).astype(np.float32)
                weighted = design.T * weights
                fit = np.linalg.lstsq(weighted @ design, weighted @ found, rcond=1e-6)[0]
                errors = found - design @ fit
                weights = 1 / (1 + (errors / (3 * median(np.abs(errors)) + 1e-9)) ** 2)
                step = np.clip(fit[:3] / max(fit[3], 0.5), -1, 1)
                shift -= step
                if np.abs(step).max() < 0.005:
                    break
            agreement = found @ values / (np.linalg.norm(found) * np.linalg.norm(values) + 1e-20)
        near = np.linalg.norm(shift * self.grid.spacing_mm) < _MAX_SHIFT_MM
        return shift if near and agreement > _MIN_CORRELATION else None

    def shift_to_undo(self, moving: Image) -> NDArray[np.float64] | None:
        """Return the shift, unless undoing it would blur the image more than it helps."""
        shift = self.shift(moving)
        if shift is None or np.linalg.norm(shift * self.grid.spacing_mm) < 0.5:
            return None
        return shift


def measure_motion(dce: Dce, lesion: Mask) -> NDArray[np.float64]:
    """Return how far the tissue round a lesion lies from its place in phase 1, as (phase, LPS mm).

    The lesion itself is left out: it changes too much to be matched.
    """
    grid = dce.grid.crop(dce.grid.widen(lesion.window, voxels(dce.grid, _SURROUNDINGS_MM)))
    block_mm = max(1.8, (np.prod(grid.shape) * grid.voxel_mm3 / _MAX_BLOCKS) ** (1 / 3))
    coarse = Coarse(grid.upright("axial"), block_mm)
    phases = dce.on(coarse.fine).array
    near = blur(coarse.shrink(lesion.on(coarse.fine).array), coarse.grid, 2) > 0.1
    matcher = Matcher(coarse.shrink(phases[1]), coarse.grid, ~near)
    shifts = np.zeros((len(phases), 3))
    for phase in (0, *range(2, len(phases))):
        shift = matcher.shift(coarse.shrink(phases[phase]))
        if shift is None:
            raise Undefined(f"phase {phase} could not be matched with phase 1 round the lesion")
        shifts[phase] = coarse.grid.affine[:3, :3] @ shift
    return shifts
