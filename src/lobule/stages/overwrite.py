"""Correcting motion in the exam's own memory, which spares a second copy of its phases."""

from collections.abc import Sequence
from dataclasses import replace

import numpy as np

from lobule.features.case import Case
from lobule.features.sources.motion import MotionCorrection
from lobule.recipes import Recipe
from lobule.stages.identity import as_read
from lobule.stages.read import left_out


def corrected_in_place(case: Case, recipes: Sequence[Recipe]) -> Case:
    """Return the case on corrected phases, if no recipe would look at any others.

    The exam that is given may be overwritten. So lobule must have read it, and for this case alone.
    """
    exam, absent = case.exam, left_out(case.exam, recipes)
    steps = {recipe.prepare for recipe in recipes if recipe.name not in absent}
    if exam.dce is None or len(steps) != 1 or not isinstance(step := steps.pop(), MotionCorrection):
        return case
    others = (image.array for name, image in exam.images.items() if name != "dce")
    if any(np.may_share_memory(exam.dce.array, array) for array in others):
        return case
    return step.applied(case.with_images(replace(exam, as_read=as_read(exam))), in_place=True)
