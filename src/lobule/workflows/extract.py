"""One lesion's features, with nothing written."""

from collections.abc import Sequence
from typing import Any

import pandas as pd

from lobule.core import Box, Exam
from lobule.io.exam import PathLike
from lobule.workflows.given import ImageLike
from lobule.workflows.inputs import Numbers, fitting_recipes, open_case, open_exam
from lobule.workflows.results import row_keys
from lobule.workflows.table import TableBuilder, measuring_recipes


def extract(
    exam: Exam | PathLike,
    recipes: Any = None,
    *,
    mask: ImageLike = None,
    segment: str | None = None,
    box: Box | str | None = None,
    seed: Numbers | None = None,
    settings: Sequence[str] = (),
    random_state: int = 0,
    **exam_options: Any,
) -> pd.DataFrame:
    """Measure one lesion, and return its row of features. The arguments are those of `analyze`.

    The frame's `attrs` hold `missing` (the reason for each NaN), `flags` and `assumptions`.
    """
    loaded = measuring_recipes(recipes, settings, random_state)
    case = open_case(
        open_exam(exam, **exam_options), mask=mask, segment=segment, box=box, seed=seed
    )
    table = TableBuilder(fitting_recipes(case, loaded, recipes), 1)
    values = {name: x for recipe in table.recipes for name, x in recipe.measure(case).items()}
    table.add(0, row_keys(case), values, simulated=case.exam.simulated)
    return table.annotated(case)
