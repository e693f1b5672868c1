"""The exams in a folder tree, from headers and file names alone."""

import logging
from collections import defaultdict
from collections.abc import Iterator, Sequence
from os.path import commonpath
from pathlib import Path

from lobule.cohort import mama_mia
from lobule.cohort.found import NO_TIMES, Found
from lobule.errors import InputError
from lobule.io.dicom.choose import NoDce, choose_dce
from lobule.io.dicom.exam import read_studies, visit_name
from lobule.io.dicom.frames import Frame, is_dicom, quiet
from lobule.io.dicom.pixels import damaged
from lobule.io.dicom.stacks import stack_frames
from lobule.io.dicom.timing import phase_times
from lobule.io.images import is_image_file, volume_count
from lobule.io.phase_files import is_visit, masks_among, name_exams, order_phases, split_exams
from lobule.io.walk import walk
from lobule.schema import Progress

log = logging.getLogger(__name__)

_MASK_FOLDERS = {"mask", "masks", "labels", "segmentation", "segmentations"}


def discover(roots: Sequence[Path], progress: Progress | None) -> list[Found]:
    """Return the exams under `roots`. A study without DCE is listed if its patient has no other."""
    files = list(dict.fromkeys(file for root in roots for file in walk(root.resolve())))
    folders = defaultdict(list)

    def dicom_files() -> Iterator[str]:
        for count, file in enumerate(files, 1):
            if progress and (count % 200 == 0 or count == len(files)):
                progress("Reading headers", count, len(files))
            if is_image_file(file):
                folders[Path(file).parent].append(Path(file))
            elif is_dicom(file):
                yield file

    studies = read_studies(dicom_files())
    with quiet():
        found = [_dicom_exam(frames) for frames in studies.values()]
    imaged = {exam.patient for exam in found if exam.has_dce}
    for exam in found:
        if exam.patient in imaged and not exam.has_dce:
            log.info("Left out a study of %s that has no DCE series.", exam.patient)
    found = [exam for exam in found if exam.has_dce or exam.patient not in imaged]
    tops = {root.resolve() for root in roots}
    for folder, images in folders.items():
        above = [
            each for each in (folder, folder.parent) if each not in tops and folder not in tops
        ]
        if not any(each.name.lower() in _MASK_FOLDERS for each in above):
            found += _converted_exams(folder, images)
    unnamed = [exam for exam in found if not exam.patient]
    for exam, names in zip(unnamed, name_exams([exam.path for exam in unnamed]), strict=True):
        exam.patient, exam.exam = names[0], exam.exam or names[1]
    mama_mia.complete(found)
    return found


def _dicom_exam(frames: list[Frame]) -> Found:
    first = min(frames, key=lambda frame: (frame.modality != "MR", frame.series_number))
    path = Path(commonpath(list({str(Path(frame.file).parent) for frame in frames})))
    exam = Found(first.patient_id, visit_name(first), path)
    exam.cells["study_uid"] = first.study_uid
    exam.masks = {
        f"{frame.series_number} {frame.description}": Path(frame.file)
        for frame in frames
        if frame.modality in ("SEG", "RTSTRUCT")
    }
    try:
        choice = choose_dce(stack_frames(frames))
        for frame in (frame for volume in choice.volumes for frame in volume if frame.truncated):
            raise damaged(frame)
    except InputError as error:
        exam.has_dce = not isinstance(error, NoDce)
        exam.problems.append(str(error))
        return exam
    timing = phase_times(choice.volumes)
    exam.cells |= {
        "series_found": " ".join(map(str, choice.series)),
        "phases": str(len(choice.volumes)),
        "chosen": "; ".join(choice.lines),
    }
    if timing.times_s is None:
        exam.problems.append(NO_TIMES)
    else:
        exam.cells["header_times_s"] = " ".join(f"{time:.0f}" for time in timing.times_s)
    exam.problems += choice.flags.values()
    return exam


def _converted_exams(folder: Path, images: list[Path]) -> list[Found]:
    """A folder holds one exam, several that the starts of their names tell apart, or none."""
    try:
        groups = split_exams(images)
    except InputError as error:
        return [Found("", "", folder, problems=[str(error)])]
    exams = [_converted_exam(folder, start, files) for start, files in groups.items()]
    return [exam for exam in exams if exam.cells.get("phases") != "1"]


def _converted_exam(folder: Path, start: str, files: list[Path]) -> Found:
    masks, tumors = masks_among(files), masks_among(files, tumors=True)
    exam = Found("", "", folder, masks={file.name: file for file in masks})
    if start:
        patient, _, visit = start.rpartition("_")
        exam.patient, exam.exam = (patient, visit) if patient and is_visit(visit) else (start, "")
        images = [file for file in files if file not in masks]
        exam.path = (
            images[0] if len(images) == 1 else folder / f"{images[0].name[: len(start) + 1]}*"
        )
    exam.mask = tumors[0] if len(tumors) == 1 else None
    if len(tumors) > 1:
        exam.problems.append("There are several masks: put the tumor's in the mask column.")
    try:
        phases, reasons = order_phases(files)
        exam.cells["phases"] = str(sum(map(volume_count, phases)))
    except InputError as error:
        exam.problems.append(str(error))
        return exam
    lines = [f"{file.name}: used" for file in phases]
    exam.cells["chosen"] = "; ".join([*lines, *(f"{f.name}: {why}" for f, why in reasons.items())])
    exam.problems.append(NO_TIMES)
    return exam
