"""The exams in a folder tree, from headers and file names alone."""

import logging
import re
from collections import defaultdict
from collections.abc import Iterator, Sequence
from os.path import commonpath
from pathlib import Path

from lobule.cohort import mama_mia
from lobule.cohort.found import NO_TIMES, Found
from lobule.errors import InputError
from lobule.io.converted import exam_name, masks_among, order_phases
from lobule.io.dicom.choose import NoDce, choose_dce
from lobule.io.dicom.exam import read_studies, visit_name
from lobule.io.dicom.frames import Frame, is_dicom, quiet
from lobule.io.dicom.pixels import damaged
from lobule.io.dicom.stacks import stack_frames
from lobule.io.dicom.timing import phase_times
from lobule.io.images import is_image_file, volume_count
from lobule.io.walk import walk
from lobule.schema import Progress

log = logging.getLogger(__name__)

_MASK_FOLDERS = {"mask", "masks", "labels", "segmentation", "segmentations"}
_TISSUE = re.compile("breast|fgt", re.IGNORECASE)


def discover(roots: Sequence[Path], progress: Progress | None) -> list[Found]:
    """Return the exams under `roots`. A DICOM study with no DCE series is logged and left out."""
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
        found = [exam for frames in studies.values() if (exam := _dicom_exam(frames))]
    for folder, images in folders.items():
        found += _converted_exams(folder, images)
    mama_mia.complete(found)
    return found


def _dicom_exam(frames: list[Frame]) -> Found | None:
    first = min(frames, key=lambda frame: (frame.modality != "MR", frame.series_number))
    path = Path(commonpath(list({str(Path(frame.file).parent) for frame in frames})))
    exam = Found(first.patient_id or path.name, visit_name(first), path)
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
        if isinstance(error, NoDce):
            log.warning("Left out %s, exam %s. %s", exam.patient, exam.exam or 1, error)
            return None
        exam.problems.append(str(error))
        return exam
    timing = phase_times(choice.volumes)
    exam.cells |= {
        "series": " ".join(map(str, choice.series)),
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
    """A folder is one exam, or holds a 4D file for each of several, or holds none."""
    if _MASK_FOLDERS & {folder.name.lower(), folder.parent.name.lower()}:
        return []
    masks = masks_among(images)
    tumors = [file for file in masks if not _TISSUE.search(file.name)]
    exam = Found(folder.name, "", folder, masks={file.name: file for file in masks})
    exam.mask = tumors[0] if len(tumors) == 1 else None
    dynamic = []
    try:
        dynamic = [file for file in images if file not in masks and volume_count(file) > 1]
        phases, reasons = order_phases(images)
    except InputError as error:
        exam.problems.append(str(error))
        each = [Found(exam_name(file), "", file, problems=[NO_TIMES]) for file in dynamic]
        return each if len(each) > 1 else [exam]
    lines = [f"{file.name}: used" for file in phases]
    exam.cells["chosen"] = "; ".join([*lines, *(f"{f.name}: {why}" for f, why in reasons.items())])
    exam.cells["phases"] = str(sum(map(volume_count, phases)))
    exam.problems.append(NO_TIMES)
    return [exam] if exam.cells["phases"] != "1" else []
