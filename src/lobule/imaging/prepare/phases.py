"""Undoing motion between the phases of an exam.

The first phase after contrast stays where it is, so masks drawn on it still hold.
"""

from collections.abc import Mapping
from dataclasses import replace
from typing import Literal

import numpy as np

from lobule.core import Dce, Grid, Mask, Volume, Window
from lobule.imaging.coarse import largest_near, voxels
from lobule.imaging.prepare.registration import Cells, Level, Pyramid, Reference
from lobule.imaging.prepare.warp import Warp, undo
from lobule.threads import in_threads

Method = Literal["rigid", "deformable"]

_VOXELS_MM = _FINE_MM, _COARSE_MM, _COARSEST_MM = 2.0, 4.0, 8.0
_LEVELS = {
    "rigid": (Level(_COARSEST_MM, None, 8), Level(_COARSE_MM, None, 8), Level(_FINE_MM, None, 5)),
    "deformable": (
        Level(_COARSEST_MM, 60, 6),
        Level(_COARSE_MM, 40, 5),
        Level(_COARSE_MM, 16, 5),
        Level(_FINE_MM, 9, 7),
    ),
}
_CHECK_MM, _SURROUNDINGS_MM = 3.0, 30.0
_LEAST_AGREEMENT = 0.4  # matched phases reach 0.6 to 0.95
_FLAT = 0.08  # a cell whose SD is under this share of its mean shows no pattern
_MIN_CELLS = 8
_PLACE_MM = 12.0
_STILL_MM = 0.25
# How much a warp must improve the match (see `Cells.gain`) for a phase to count as moved. On still
# simulated exams, the improvement is under 0.04 on average, and under 0.35 in any one place.
_GAIN_THROUGHOUT, _GAIN_IN_PLACE = 0.05, 0.5
_BOTH_BREASTS_MM = 240.0  # an image this wide shows the sternum between them
_BEHIND_STERNUM_MM = 50.0


def find_motion(dce: Dce, method: Method = "deformable") -> dict[int, Warp]:
    """Return the warp from phase 1 to each phase that has moved. Still phases are left out.

    Registration always improves the match a little, by fitting noise and enhancement. So a phase
    counts as moved only if the match improves by more than that, on average or in one place, or if
    most of the tissue is displaced in the same direction.
    """
    dce = dce.on(dce.grid.upright("axial"))  # so that storage order changes nothing
    fixed = Pyramid(dce.phase(1), _VOXELS_MM)
    body = front_of_body(fixed.at[_COARSE_MM])
    reference = Reference(fixed, _LEVELS[method], body)
    cells = reference.cells[_FINE_MM]
    if len(cells.index) < _MIN_CELLS:
        return {}
    inside = np.zeros(cells.lattice.shape, bool)
    inside.ravel()[cells.index] = True

    def warp_of(phase: int) -> Warp | None:
        moving = Pyramid(dce.phase(phase), _VOXELS_MM)
        warp = reference.match(moving)
        gain = cells.gain(moving.at[_FINE_MM], warp, _PLACE_MM)
        gain *= np.linalg.norm(warp.field_mm, axis=0) > _STILL_MM
        drift_mm = np.linalg.norm(np.median(warp.field_mm[:, inside], axis=1))
        improved = gain[inside].mean() > _GAIN_THROUGHOUT or gain.max() > _GAIN_IN_PLACE
        if improved or (
            drift_mm > _STILL_MM and reference.agreement(moving, warp, _FINE_MM) > _LEAST_AGREEMENT
        ):
            return replace(warp, field_mm=warp.field_mm * inside)
        return None

    phases = (0, *range(2, len(dce.array)))
    found = zip(phases, in_threads(warp_of, phases), strict=True)
    return {phase: warp for phase, warp in found if warp}


def correct_motion(dce: Dce, warps: Mapping[int, Warp], *, in_place: bool = False) -> Dce:
    """Resample the phases that `find_motion` names onto phase 1; `in_place`, over `dce`'s own."""
    phases = np.array(dce.array, copy=not in_place).view()
    phases.flags.writeable = True
    upright = dce.grid.upright("axial")

    def correct(phase: int) -> None:
        block = upright.crop(_reach(warps[phase], upright))
        undo(dce.grid.view(phases[phase], block), block, warps[phase])

    in_threads(correct, list(warps))
    return replace(dce, array=phases)


def _reach(warp: Warp, grid: Grid) -> Window:
    """Return the block of a grid that a warp moves or reads. The air and the back lie outside."""
    cells = np.argwhere(warp.field_mm.any(axis=0))
    corners = warp.lattice.to_patient([cells.min(axis=0) - 2, cells.max(axis=0) + 2])
    low, high = np.rint(grid.to_index(corners)).astype(int).tolist()
    margin = [n + 2 for n in voxels(grid, float(np.abs(warp.field_mm).max()))]
    return grid.widen(tuple(map(slice, low, high)), margin)


def unmatched_phases(dce: Dce, lesion: Mask | None) -> list[int]:
    """Return the phases that do not show the same tissue as phase 1.

    Given a `lesion`, only the tissue around it is compared, and not the lesion itself. Images with
    no pattern cannot show motion, so they count as matched.
    """
    dce = dce.on(dce.grid.upright("axial"))
    if lesion is not None:
        lesion = lesion.on(dce.grid)
        window = dce.grid.widen(lesion.window, voxels(dce.grid, _SURROUNDINGS_MM))
        dce, lesion = dce.crop(window), lesion.crop(window)
    fixed = Pyramid(dce.phase(1), [_CHECK_MM])
    region = front_of_body(fixed.at[_CHECK_MM])
    if lesion is not None:
        near = Pyramid(lesion, [_CHECK_MM]).at[_CHECK_MM].on(region.grid).array > 0.1
        region = Volume(region.array * ~largest_near(near, 2), region.grid)
    reference, still = Reference(fixed, (), region), Warp.shift((0, 0, 0))
    if not is_patterned(reference.cells[_CHECK_MM]):
        return []
    unmatched = []
    for phase in (0, *range(2, len(dce.array))):
        moving = Pyramid(dce.phase(phase), [_CHECK_MM])
        if reference.agreement(moving, still, _CHECK_MM) < _LEAST_AGREEMENT and (
            phase or is_patterned(Reference(moving, (), region).cells[_CHECK_MM])
        ):
            unmatched.append(phase)
    return unmatched


def is_patterned(cells: Cells) -> bool:
    """Say whether enough cells show more than noise for a match to mean anything."""
    return int(np.count_nonzero(cells.contrast > _FLAT * cells.brightness)) >= _MIN_CELLS


def front_of_body(image: Volume) -> Volume:
    """Return 1 in the tissue and just outside it, as far back as the armpits; elsewhere 0."""
    grid = image.grid.upright("axial")
    array = image.on(grid).array
    body = array > 0.12 * np.percentile(array, 99)
    if grid.shape[2] * grid.spacing_mm[2] > _BOTH_BREASTS_MM:
        third = grid.shape[2] // 3
        sternum = np.median(body[:, :, third:-third].argmax(axis=1), axis=0).max()
        body[:, int(sternum + _BEHIND_STERNUM_MM / grid.spacing_mm[1]) :] = False
    return Volume(largest_near(body, 1).astype(np.float32), grid)
