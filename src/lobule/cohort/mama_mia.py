"""The layout of the MAMA-MIA collection, which keeps masks and times apart from the images."""

from collections.abc import Sequence
from functools import cache
from pathlib import Path

import numpy as np

from lobule.cohort.found import NO_TIMES, Found
from lobule.columns import find_column
from lobule.errors import InputError
from lobule.io.numbers import parse_numbers
from lobule.io.tables import read_table

_TABLE = "clinical_and_imaging_info.xlsx"


def complete(exams: Sequence[Found]) -> None:
    """Give each exam in images/ID its expert mask and the times of the collection's table."""
    starts_of, masks_of = cache(_starts), cache(_masks)
    for exam in exams:
        root, name = exam.path.parent.parent, exam.path.name.upper()
        if exam.path.parent.name != "images":
            continue
        exam.masks |= masks_of(root).get(name, {})
        exam.mask = exam.masks.get("expert", exam.mask)
        if (text := starts_of(root).get(name)) and NO_TIMES in exam.problems:
            times = _from_injection(text, int(exam.cells["phases"]))
            if times is not None:
                exam.cells["times_s"] = " ".join(f"{time:g}" for time in times)
                exam.problems.remove(NO_TIMES)


def _masks(root: Path) -> dict[str, dict[str, Path]]:
    masks: dict[str, dict[str, Path]] = {}
    for file in sorted(root.glob("segmentations/*/*.nii.gz")):
        masks.setdefault(file.name.removesuffix(".nii.gz").upper(), {})[file.parent.name] = file
    return masks


def _starts(root: Path) -> dict[str, str]:
    if not (root / _TABLE).exists():
        return {}
    wanted = ["patient_id", "acquisition_times"]
    table = read_table(root / _TABLE, wanted=wanted, text=True)
    pairs = table[[find_column(table, name) for name in wanted]].dropna().to_numpy()
    return {patient.upper(): starts for patient, starts in pairs}


def _from_injection(text: str, n_phases: int) -> np.ndarray | None:
    """Convert the table's times, which count from the pre-contrast scan, to count from injection.

    The injection is assumed where it is for DICOM that does not state it.
    """
    try:
        starts = np.array(parse_numbers(text, "times", ""))
    except InputError:
        return None
    gaps = np.diff(starts)
    if len(starts) != n_phases or n_phases < 3 or not (gaps > 0).all():
        return None
    return starts - starts[1] + gaps.min() / 2
