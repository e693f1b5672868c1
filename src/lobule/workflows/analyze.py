"""One exam: masks, maps, features and a report."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import pandas as pd

from lobule import store
from lobule.core import Box, Exam, Volume
from lobule.errors import InputError
from lobule.io.exam import PathLike
from lobule.io.images import read_volume
from lobule.report.saved import SavedExam
from lobule.workflows.given import ImageLike
from lobule.workflows.inputs import Numbers, fitting_recipes, open_case, open_exam
from lobule.workflows.results import CASE_FILES, row_keys, save_case
from lobule.workflows.table import TABLE_FILES, TableBuilder, measuring_recipes

_EXPORT = "dicom-export"


def analyze(
    exam: Exam | PathLike,
    output: PathLike,
    recipes: Any = None,
    *,
    mask: ImageLike = None,
    segment: str | None = None,
    box: Box | str | None = None,
    seed: Numbers | None = None,
    settings: Sequence[str] = (),
    random_state: int = 0,
    dicom: bool = False,
    **exam_options: Any,
) -> pd.DataFrame:
    """Analyze one lesion into the folder `output`, and return its row of features.

    Parameters
    ----------
    exam
        An `Exam`, or what `load_exam` reads.
    recipes
        Names, TOML files or `Recipe` objects; the default is summary and radiomics. Of those, or
        of "all", the ones whose images the exam lacks are left out.
    mask, segment
        The tumor, as a file, a SimpleITK image or an array; and which of its segments to use.
    box, seed
        In place of a mask, "rows=47:82,columns=90:124,slices=83:100" or a point in LPS mm. With
        none of the three, the tumor is found automatically.
    settings, random_state
        KEY=VALUE changes to the recipes, and the seed of those that draw random starts.
    dicom
        Also save the masks as DICOM SEG and the maps as Parametric Maps, in `output`/dicom-export.
    exam_options
        `times_s`, `b_values`, `series`, `study_uid`, `dwi` and `adc`, as in `load_exam`;
        `breast_mask` and `fgt_mask`; and `t1_map`, a file of T1 before contrast in ms.
    """
    loaded, folder = measuring_recipes(recipes, settings, random_state), Path(output)
    case = open_case(
        open_exam(exam, **exam_options), mask=mask, segment=segment, box=box, seed=seed
    )
    table = TableBuilder(fitting_recipes(case, loaded, recipes), 1)
    if dicom and not case.exam.dicom_files:
        raise InputError("DICOM masks and maps refer to DICOM images. Give the exam as DICOM.")
    with store.claim(folder, (*TABLE_FILES, *CASE_FILES, _EXPORT), unless="exams"):
        (folder / "features.csv").unlink(missing_ok=True)
        values = save_case(case, table.recipes, folder, whole_maps=True, resume=False)
        _export(case.exam, folder, wanted=dicom)
        table.add(0, row_keys(case), values, simulated=case.exam.simulated)
        table.save(folder)
    return table.annotated(case)


def _export(exam: Exam, folder: Path, *, wanted: bool) -> None:
    """Save each mask and map as DICOM too. Those of an earlier run no longer hold."""
    for pattern in ("masks-*.dcm", "maps-*.dcm"):
        for earlier in (folder / _EXPORT).glob(pattern):
            earlier.unlink()
    if not wanted:
        return
    from lobule.io.dicom.export import Exporter

    exporter = Exporter(exam)
    for file, unit in SavedExam.load(folder).merged("layers").items():
        kind, name = file.split("/")
        volume = read_volume(folder / f"{file}.nii.gz")
        volume = Volume(volume.array, exam.grid) if volume.grid.matches(exam.grid) else volume
        if kind == "maps" or volume.array.any():
            made = (
                exporter.map(volume, name, unit) if kind == "maps" else exporter.mask(volume, name)
            )
            with store.atomic(folder / _EXPORT / f"{kind}-{name}.dcm") as partial:
                made.save_as(partial)
