"""One exam of a cohort, as a worker does it."""

import errno
import logging
import os
import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, replace
from pathlib import Path

from lobule import store
from lobule.cohort.row import EXAM_COLUMNS, LESION_COLUMNS, Row
from lobule.core import Exam
from lobule.errors import InputError
from lobule.features.case import Memo
from lobule.io.walk import walk
from lobule.recipes import Recipe
from lobule.schema import RESULT_MARK
from lobule.workflows.inputs import open_case, open_exam
from lobule.workflows.readers import Panel, save_readings
from lobule.workflows.results import save_case

log = logging.getLogger(__name__)

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)


@dataclass(frozen=True)
class Job:
    """The rows of one exam that are still to do, each with its stamp and simulated readers."""

    rows: Sequence[Row]
    stamps: Sequence[str]
    panels: Sequence[Panel]
    files: Sequence[str] | None  # given when the exam shares its folder with others
    recipes: Sequence[Recipe]
    output: Path
    whole_maps: bool


@dataclass(frozen=True)
class Outcome:
    """The cause of each failed row, by position. It is true if any row was measured."""

    measured: int = 0
    failures: dict[int, str] = field(default_factory=dict)

    def __bool__(self) -> bool:
        return self.measured > 0


def lesion_folder(output: Path, keys: Sequence[str]) -> Path:
    """Return a row's folder: its exam's, or one inside that for a further lesion or reader."""
    exam = output / "exams" / _folder_name(keys[:2])
    return exam if tuple(keys[2:]) == ("1", "1") else exam / _folder_name(keys[2:])


def stamp_path(output: Path, row: Row) -> Path:
    """This file says that the row's folder is whole, and which inputs it was made from."""
    return lesion_folder(output, row.keys) / RESULT_MARK / "stamp"


def survey(paths: Iterable[str]) -> tuple[str, int]:
    """Return a hash of the names, sizes and dates of all files under `paths`, and their bytes."""
    facts, size = [], 0
    for path in paths:
        try:
            for file in walk(Path(path)):
                status = os.stat(file)  # noqa: PTH116
                facts.append(f"{file} {status.st_size} {status.st_mtime_ns} {status.st_ctime_ns}")
                size += status.st_size * (4 if file.endswith((".gz", ".nrrd")) else 1)
        except (InputError, OSError):
            facts.append("unreadable")  # the worker says why
    return store.digest(ascii(facts)), size


def run_job(job: Job) -> Outcome:
    """Measure the rows. Whatever goes wrong fails only them, unless the disk is full."""
    try:
        exam = _open(job)
    except Exception as error:
        return Outcome(0, dict.fromkeys((row.position for row in job.rows), _cause(error)))
    failures, shared = {}, Memo()
    for row, stamp, panel in zip(job.rows, job.stamps, job.panels, strict=True):
        try:
            lesion, reader = row.keys[2:]
            case = open_case(exam, **row.options(LESION_COLUMNS), lesion=lesion, reader=reader)
            case.shared = shared
            stamp_path(job.output, row).unlink(missing_ok=True)
            folder = lesion_folder(job.output, row.keys)
            save_case(case, job.recipes, folder, whole_maps=job.whole_maps, resume=True)
            save_readings(case, job.recipes, panel, folder)
            store.write_text(stamp, stamp_path(job.output, row))
        except Exception as error:
            failures[row.position] = _cause(error)
    return Outcome(len(job.rows) - len(failures), failures)


def _open(job: Job) -> Exam:
    row = job.rows[0]
    if "path" not in row.cells:
        raise InputError("The row has no path. Fill it in, or remove the row.")
    exam = open_exam(job.files or row.cells["path"], **row.options(EXAM_COLUMNS))
    return replace(exam, patient_id=row.keys[0], exam_id=row.keys[1])


def _cause(error: Exception) -> str:
    if isinstance(error, OSError) and error.errno in _DISK_FULL:
        raise error
    if isinstance(error, InputError):
        return str(error)
    if isinstance(error, OSError) and error.strerror:
        return f"{error.strerror}: {Path(error.filename or '').name}."
    if isinstance(error, MemoryError):
        return "There was not enough memory. Try fewer --jobs."
    log.error("A fault in lobule; please report it.", exc_info=error)
    return f"A fault in lobule ({type(error).__name__}: {error}). Please report it."


def _folder_name(keys: Sequence[str]) -> str:
    """Readable, safe on every file system, and by its hash distinct even where case is not."""
    words = re.sub(r"[^A-Za-z0-9-]+", "_", "_".join(keys)).strip("_-")[:60]
    return f"{words}-{store.digest(keys)[:8]}".lstrip("-")
