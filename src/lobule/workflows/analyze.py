"""One exam: masks, maps, features and a report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lobule import store
from lobule.core import Box, Exam
from lobule.io.exam import PathLike
from lobule.workflows.inputs import MaskLike, Numbers, open_case, open_exam
from lobule.workflows.results import CASE_FILES, row_keys, save_case
from lobule.workflows.table import TABLE_FILES, FeatureTable, measuring_recipes


def analyze(
    exam: Exam | PathLike,
    output: PathLike,
    recipes: Any = None,
    *,
    mask: MaskLike = None,
    segment: str | None = None,
    box: Box | str | None = None,
    seed: Numbers | None = None,
    settings: Sequence[str] = (),
    **exam_options: Any,
) -> pd.DataFrame:
    """Analyze one lesion into the folder `output`, and return its row of features.

    Parameters
    ----------
    exam
        An `Exam`, or what `load_exam` reads.
    recipes
        Names, TOML files or `Recipe` objects; the default is summary and radiomics.
    mask, segment
        The tumor, as a file, a SimpleITK image or an array; and which of its segments to use.
    box, seed
        In place of a mask, "rows=47:82,columns=90:124,slices=83:100" or a point in LPS mm. With
        none of the three, the tumor is found automatically.
    settings
        KEY=VALUE changes to the recipes.
    exam_options
        `times_s`, `series` and `study_uid`, as in `load_exam`; `breast_mask` and `fgt_mask`; and
        `t1_map`, a file of T1 before contrast in ms.
    """
    table, folder = FeatureTable(measuring_recipes(recipes, settings), 1), Path(output)
    case = open_case(
        open_exam(exam, **exam_options), mask=mask, segment=segment, box=box, seed=seed
    )
    with store.claim(folder, (*TABLE_FILES, *CASE_FILES)):
        (folder / "features.csv").unlink(missing_ok=True)
        values = save_case(case, table.recipes, folder, whole_maps=True, resume=False)
        table.add(0, row_keys(case), values)
        table.save(folder, simulated=case.exam.simulated)
    return table.annotated(case)
