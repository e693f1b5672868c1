"""An exam from whatever the user has."""

import os
from collections import defaultdict
from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path

from lobule.core import Exam
from lobule.errors import InputError
from lobule.io.converted import read_converted_exam
from lobule.io.dicom.choose import NoDce
from lobule.io.dicom.exam import read_dicom_exam, visit_name
from lobule.io.dicom.frames import is_dicom, quiet, read_frames
from lobule.io.images import is_image_file
from lobule.io.phase_files import exam_name
from lobule.io.walk import walk

PathLike = str | os.PathLike[str]


def load_exam(
    path: PathLike | Sequence[PathLike],
    *,
    times_s: Sequence[float] | None = None,
    series: Collection[int] = (),
    study_uid: str = "",
) -> Exam:
    """Read the DCE series of one exam. `exam.series` says what was chosen, and why.

    Parameters
    ----------
    path
        A folder of DICOM, with any other series beside the wanted ones; a folder of NIfTI or NRRD
        phases; one 4D file; or a list of files, in which NIfTI and NRRD phases are in order.
    times_s
        Seconds from injection to the centre of each phase, in place of what the headers give. The
        pre-contrast time is 0 or less, and may be left out.
    series
        The SeriesNumbers of the DCE phases, in place of lobule's choice.
    study_uid
        The StudyInstanceUID to read, when the files hold several exams.
    """
    roots = [path] if isinstance(path, str | os.PathLike) else path
    files = [file for root in roots for file in walk(Path(root))]
    images = [Path(file) for file in files if is_image_file(file)]
    if dicom := [file for file in files if is_dicom(file)]:
        try:
            return read_dicom_exam(dicom, times_s, series, study_uid)
        except NoDce:
            if len(images) < 2:
                raise
    if not images:
        raise InputError(
            f"There are no DICOM, NIfTI or NRRD images in {roots[0]}. "
            "Give the folder that holds the exam, unpacked if it came as an archive."
        )
    exam = read_converted_exam(images, times_s, in_order=len(roots) == len(images) > 1)
    return (
        replace(exam, patient_id=exam_name(Path(roots[0]).resolve())) if len(roots) == 1 else exam
    )


def identify(path: PathLike, study_uid: str = "") -> tuple[str, str]:
    """Return what an exam's headers call its patient and visit, or "", without reading it all."""
    root = Path(path)
    with suppress(InputError, OSError), quiet():
        for file in filter(is_dicom, walk(root) if path else ()):
            frame = read_frames(file)[0]
            if frame.series_uid and study_uid in ("", frame.study_uid):
                return frame.patient_id, visit_name(frame)
    return "", ""


def files_by_study(path: PathLike) -> dict[str, list[str]]:
    """Sort the DICOM files under `path` by StudyInstanceUID."""
    studies = defaultdict(list)
    with suppress(InputError, OSError), quiet():
        for file in filter(is_dicom, walk(Path(path))):
            studies[read_frames(file)[0].study_uid].append(file)
    return studies
