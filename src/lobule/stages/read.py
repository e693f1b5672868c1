"""The read stage: from the user's paths, text or objects to a case that is ready to outline."""

import logging
import os
from collections.abc import Sequence
from dataclasses import replace
from typing import Any

import numpy as np

from lobule.core import Box, Dce, Exam, Grid, Lesion, Mask, Window
from lobule.core.exam import NO_DIFFUSION
from lobule.errors import InputError
from lobule.features.case import Case
from lobule.imaging.place import place_mask, share_outside
from lobule.io.diffusion import BValues
from lobule.io.dynamic.arrays import check_exam
from lobule.io.exam import PathLike, load_exam
from lobule.io.images import read_volume
from lobule.io.masks import grid_for, with_default
from lobule.io.numbers import parse_numbers
from lobule.io.others import FINDABLE, Named
from lobule.recipes import Recipe
from lobule.recipes.recipe import default_segment, leading_recipe
from lobule.stages.given import ImageLike, as_mask

log = logging.getLogger(__name__)

CODE = ("core", "io", "imaging/place.py", "imaging/unplaced.py", "cohort/row.py", "stages")
Numbers = str | Sequence[float]


def open_exam(
    exam: Exam | PathLike | Sequence[PathLike],
    recipes: Sequence[Recipe] = (),
    *,
    times_s: Numbers | None = None,
    injection_delay_s: str | float | None = None,
    b_values: BValues | None = None,
    series: Numbers | None = None,
    study_uid: str | None = None,
    dwi: PathLike | None = None,
    adc: PathLike | None = None,
    images: Named | None = None,
    ultrafast_times_s: Numbers | float | None = None,
    breast_mask: ImageLike = None,
    fgt_mask: ImageLike = None,
    t1_map: PathLike | None = None,
) -> Exam:
    """Load an exam if it is not loaded yet, and add what the user supplies for all its lesions.

    T2 and ultrafast series are looked for only if one of the `recipes` reads them.
    """
    if isinstance(ultrafast_times_s, int | float):
        ultrafast_times_s = [ultrafast_times_s]
    frame_times = _numbers(ultrafast_times_s, "ultrafast times", "4.5")
    times = _numbers(times_s, "times", "0,90,180,270")
    if not isinstance(exam, Exam):
        numbers = [int(n) for n in _numbers(series, "series", "2,4,7") or () if np.isfinite(n)]
        exam = load_exam(
            exam,
            times_s=times,
            injection_delay_s=injection_delay_s,
            b_values=b_values,
            series=numbers,
            study_uid=study_uid or "",
            dwi=dwi,
            adc=adc,
            images=images,
            ultrafast_times_s=frame_times,
            find={name for recipe in recipes for name in recipe.series} & set(FINDABLE),
        )
    elif any(
        option is not None
        for option in (
            injection_delay_s,
            b_values,
            series,
            study_uid,
            dwi,
            adc,
            images,
            frame_times,
        )
    ):
        raise InputError("This exam is already read. Give the options for reading to load_exam.")
    elif exam.dce:
        exam = check_exam(exam, times)
    grid = exam.grid
    tissues = {
        name: place_mask(as_mask(mask, "", grid), grid)
        for name, mask in (("breast", breast_mask), ("fgt", fgt_mask))
        if mask is not None
    }
    t10_ms = exam.t10_ms if t1_map is None else read_volume(t1_map)
    return replace(exam, tissues={**exam.tissues, **tissues}, t10_ms=t10_ms)


def open_case(
    exam: Exam,
    recipes: Sequence[Recipe] = (),
    *,
    mask: ImageLike = None,
    segment: str | None = None,
    box: Box | str | None = None,
    seed: Numbers | None = None,
    side: Any = None,
    lesion: str = "1",
    reader: str = "1",
) -> Case:
    """Place a lesion's hint on the exam."""
    if sum(hint is not None for hint in (mask, box, seed)) > 1:
        raise InputError("Give only one of a mask, a box and a seed for a lesion.")
    if segment and mask is None:
        raise InputError("A segment is part of a mask file. Give the mask too.")
    grid, flags = exam.grid, dict(exam.flags)
    found = Lesion(name=lesion, reader=reader)
    if mask is not None:
        segment = with_default(str(segment or "").strip(), default_segment(recipes))
        drawn_on = _drawn_on(mask, exam)
        given = as_mask(mask, segment, drawn_on, exam.dce if drawn_on is grid else None)
        found = replace(found, mask=place_mask(given, grid), drawn=given)
        flags |= _mask_doubts(given, found.mask or given)
    elif box is not None:
        box = Box.parse(box) if isinstance(box, str) else box
        found = replace(found, box=box)
        window = box.window(grid)
        flags |= _box_doubts(exam.dce, window) if exam.dce else {}
    elif seed is not None:
        found = replace(found, seed_mm=_seed(seed, grid))
    else:
        found = replace(found, side=side)
    return Case(exam, found).noting(exam.assumptions, flags)


def open_reference(exam: Exam, mask: ImageLike) -> Mask | None:
    """Place the outline that a lesion's is to be compared with, if there is one."""
    try:
        return mask and place_mask(as_mask(mask, "", _drawn_on(mask, exam)), exam.grid)
    except InputError as error:
        raise InputError(f"The reference_mask cannot be used. {error}") from None


def row_keys(case: Case) -> tuple[str, ...]:
    exam, lesion = case.exam, case.lesion
    return exam.patient_id or "1", exam.exam_id or "1", lesion.name, lesion.reader


def fitting_recipes(case: Case, recipes: Sequence[Recipe], asked: Any) -> list[Recipe]:
    """Return the recipes that the exam's images allow. Any other must not be `asked` by name."""
    names = asked if isinstance(asked, list | tuple) else [asked or "all"]
    optional = not names or any(str(name).lower() == "all" for name in names)
    reasons = left_out(case.exam, recipes)
    for why in dict.fromkeys(reasons.values()):
        unfit = [name for name in reasons if reasons[name] == why]
        if not optional:
            raise InputError(f"The {unfit[0]} recipe cannot run. {why}")
        case.assumptions.append(f"Left out {', '.join(unfit)}. {why}")
        log.info(case.assumptions[-1])
    if (why := case.exam.lacks("diffusion")) not in ("", NO_DIFFUSION, *reasons.values()):
        log.info("There is no ADC. %s", why)
    return [recipe for recipe in recipes if not case.exam.lacks(recipe.needs)]


def left_out(exam: Exam, recipes: Sequence[Recipe]) -> dict[str, str]:
    """Say which recipes lack their images, and why. It is an error if all do."""
    leading_recipe(exam, recipes)
    return {recipe.name: why for recipe in recipes if (why := exam.lacks(recipe.needs))}


def _numbers(given: Numbers | None, what: str, example: str) -> list[float] | None:
    return None if given is None else parse_numbers(given, what, example)


def _drawn_on(mask: ImageLike, exam: Exam) -> Grid:
    """Return the grid that a mask was drawn on. A bare array tells only by its shape."""
    grids = [each.grid for each in (exam.dce, exam.dwi, exam.adc, exam.single) if each]
    if isinstance(mask, str | os.PathLike):
        return grid_for(mask, grids)
    shape = mask.GetSize()[::-1] if hasattr(mask, "GetSize") else getattr(mask, "shape", None)
    return next((grid for grid in grids if grid.shape == shape), exam.grid)


def _seed(seed: Numbers, grid: Grid) -> tuple[float, float, float]:
    point = _numbers(seed, "seed", "-95.5,-106,-42") or []
    if len(point) != 3:
        raise InputError(f"A seed is X,Y,Z in patient millimetres (LPS); got {seed}.")
    if not grid.covers(point):
        corners = grid.to_patient(grid.corners())
        spans = zip("xyz", corners.min(axis=0), corners.max(axis=0), strict=True)
        extent = ", ".join("{} {:.0f} to {:.0f}".format(*span) for span in spans)
        raise InputError(
            f"The seed lies outside the image, which spans {extent} mm. Give it in LPS: "
            "from a viewer that shows RAS, change the signs of X and Y."
        )
    return point[0], point[1], point[2]


def _mask_doubts(given: Mask, placed: Mask) -> dict[str, str]:
    doubts = {}
    frames = {given.grid.frame_of_reference, placed.grid.frame_of_reference}
    if None not in frames and len(frames) > 1:
        doubts["foreign mask"] = (
            "The mask names another frame of reference. Check that it belongs to this exam."
        )
    lost = 0 if given.grid.matches(placed.grid) else share_outside(given, placed.grid)
    if lost > 0.01:
        doubts["mask cut"] = f"{lost:.0%} of the mask lies outside the images, and is not measured."
    return doubts


def _box_doubts(dce: Dce, window: Window) -> dict[str, str]:
    """Flag a box whose slices seem counted from the wrong end, which is its commonest fault."""

    def rise(signal: np.ndarray) -> float:
        block = np.nan_to_num(signal[(slice(None), *window)].astype(float))
        return float(np.percentile((block[1:] - block[0]).max(axis=0), 90))

    if rise(dce.array[:, ::-1]) <= 2 * max(rise(dce.array), 0):
        return {}
    return {
        "box reversed": "The box enhances far less than it would with its slices counted from the "
        "other end. Count them in stored order, which for DICOM is by InstanceNumber."
    }
