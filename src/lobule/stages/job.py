"""One exam of a cohort: planning what is left to do for it, and doing that in a worker."""

import errno
import logging
from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import cache
from pathlib import Path

from lobule.cohort.row import EXAM_COLUMNS, LESION_COLUMNS, Row
from lobule.core import Exam, Lesion, Mask
from lobule.core.exam import SINGLE
from lobule.errors import EmptyMask, InputError
from lobule.features.case import Case, Memo
from lobule.io import archives
from lobule.io.exam import files_by_study
from lobule.io.single import load_single
from lobule.io.walk import walk
from lobule.recipes import Recipe
from lobule.results import store
from lobule.results.folder import ResultFolder
from lobule.results.folder import read as read_record
from lobule.results.layer_files import LayerFiles
from lobule.stages import measure, read
from lobule.stages.aligned import save_aligned
from lobule.stages.correct import correct, is_pending
from lobule.stages.draw import draw, is_drawn
from lobule.stages.follow import keep_baseline, with_baseline
from lobule.stages.maps import Extent
from lobule.stages.outline import outlining_key
from lobule.stages.readers import Panel, save_readings
from lobule.stages.returned import recognized

log = logging.getLogger(__name__)

_DISK_FULL = (errno.ENOSPC, errno.EDQUOT, errno.EFBIG, errno.EROFS)
_WORKER_BYTES, _BYTES_PER_INPUT_BYTE = 600e6, 6  # what a worker needs, at its peak

Failures = dict[int, str]
"""Why each row that failed did so, by its position in the manifest."""


@dataclass(frozen=True)
class Task:
    """One manifest row that needs work.

    `key` is a hash of its files and settings. If it is already `measured`, only its report is
    missing. `neighbors` are the rows in which its reader drew the exam's other lesions.
    """

    row: Row
    panel: Panel
    key: str
    measured: bool
    neighbors: Sequence[Row] = ()


@dataclass(frozen=True)
class Job:
    """The tasks of one exam, whose files hold about `size` bytes."""

    tasks: Sequence[Task]
    files: Sequence[str] | None  # given when the exam shares its folder with others
    size: int
    recipes: Sequence[Recipe]
    output: ResultFolder
    whole_maps: bool
    inputs: Sequence[str] = ()  # the manifest's files that lie in the output folder

    def failed(self, cause: str) -> Failures:
        return {task.row.position: cause for task in self.tasks}


def plan(
    rows: Sequence[Row],
    recipes: Sequence[Recipe],
    panels: Mapping[int, Panel],
    output: ResultFolder,
    whole_maps: bool,
) -> list[Job]:
    """Return the jobs that are still to do, judging by the files' names, sizes and dates alone."""
    exams = defaultdict(list)
    for row in rows:
        exams[row.source].append(row)
    tables = [(recipe.to_table(), outlining_key(recipe)) for recipe in recipes]
    settings = store.digest(store.code(*read.CODE, *measure.CODE), tables, whole_maps)
    named = {file for row in rows for file in row.files}
    inputs = [file for file in named if Path(file).resolve().is_relative_to(output.path)]
    files_of, jobs = own_files(rows), []
    for group in exams.values():
        files = files_of(group[0])
        images, size = survey_exam(group[0], files)
        tasks = []
        for row in group:
            panel, folder = panels.get(row.position, Panel()), output.lesion(row.keys)
            earlier = [str(output.lesion(row.baseline).baseline)] if row.baseline else []
            drawn = [x for x in group if x is not row and "mask" in x.cells]
            neighbors = [x for x in drawn if x.keys[3] == row.keys[3]]
            files_read = survey([*row.files, *earlier, *(x.cells["mask"] for x in neighbors)])
            cells = [x.cells for x in (row, *neighbors)]
            key = store.digest(settings, images, cells, files_read, repr(panel), row.anchors)
            measured = folder.recall(folder.measured, key) is not None
            measured = measured and not is_pending(folder, read_record(folder.corrected))
            if not (measured and is_drawn(folder)):
                tasks.append(Task(row, panel, key, measured, neighbors))
        if tasks:
            jobs.append(Job(tasks, files, size, recipes, output, whole_maps, inputs))
    return jobs


def own_files(rows: Sequence[Row]) -> Callable[[Row], Sequence[str] | None]:
    """Return a function that lists a row's files, if its folder holds other exams of `rows` too.

    For any other row, the function returns None.
    """
    studies, index = defaultdict(set), cache(files_by_study)
    for row in rows:
        studies[row.cells.get("path")].add(row.cells.get("study_uid"))

    def files_of(row: Row) -> Sequence[str] | None:
        path, uid = row.cells.get("path"), row.cells.get("study_uid")
        return index(path).get(uid) if path and uid and len(studies[path]) > 1 else None

    return files_of


def peak_bytes(sizes: Iterable[int]) -> float:
    """Return the memory that a worker needs for the largest of exams with files of these sizes."""
    return _WORKER_BYTES + _BYTES_PER_INPUT_BYTE * max(sizes, default=0)


def survey_exam(row: Row, files: Sequence[str] | None) -> tuple[str, int]:
    """Return the `survey` of what `open_row` would read."""
    path = row.cells.get("path")
    return survey(files or ([path] if path else []))


def survey(paths: Iterable[str]) -> tuple[str, int]:
    """Return a hash of the names, sizes and dates of all files under `paths`, and their bytes."""
    facts, size = [], 0
    for path in paths:
        try:
            for file in walk(Path(path)):
                status = archives.stat(file)
                facts.append(f"{file} {status}")
                size += status[0] * (4 if file.endswith((".gz", ".nrrd")) else 1)
        except (InputError, OSError):
            facts.append("unreadable")  # the worker will meet the same error, and report it
    return store.digest(ascii(facts)), size


def run_job(job: Job) -> Failures:
    """Do a job's tasks. An error fails only the rows that it affects, unless the disk is full."""
    try:
        done = all(task.measured for task in job.tasks)
        exam = None if done else open_row(job.tasks[0].row, job.files, job.recipes)
    except Exception as error:
        return job.failed(_cause(error))
    failures, shared = {}, Memo()
    for task in job.tasks:
        try:
            if exam and not task.measured:
                _measure(job, task, exam, shared)
            draw(job.output.lesion(task.row.keys))
        except Exception as error:
            failures[task.row.position] = _cause(error)
    return failures


def _measure(job: Job, task: Task, exam: Exam, shared: Memo) -> None:
    row, folder = task.row, job.output.lesion(task.row.keys)
    lesion, reader = row.keys[2:]
    try:
        case = read.open_case(
            exam, job.recipes, **row.options(LESION_COLUMNS), lesion=lesion, reader=reader
        )
    except EmptyMask:
        if not row.baseline:
            raise
        case = Case(exam, Lesion(name=lesion, reader=reader, gone=True))
    case = case.with_lesion(neighbors=tuple(_drawn(exam, job.recipes, task.neighbors)))
    case.shared = shared
    if row.baseline:
        case = with_baseline(case, job.output.lesion(row.baseline))
    case = recognized(case, job.recipes, row.cells.get("mask"))
    reference = read.open_reference(exam, row.cells.get("reference_mask"))
    layers = LayerFiles(folder, job.inputs)
    case = correct(case, job.recipes, layers, resume=True)
    extent: Extent = "whole" if job.whole_maps else "lesion"
    records = measure.measure(case, job.recipes, layers, extent=extent, resume=True)
    files = [folder.summary, folder.scenes, *(folder.record(each.name) for each in job.recipes)]
    files += [folder.path / name for record in records for name in record["files"]]
    files += [folder.automatic, folder.corrected]
    files += save_readings(case, job.recipes, task.panel, folder, reference)
    files += keep_baseline(case, job.recipes, folder) if row.anchors else []
    files += save_aligned(case, job.recipes, folder) if row.anchors or row.baseline else []
    folder.keep(folder.measured, task.key, {}, files)


def _drawn(exam: Exam, recipes: Sequence[Recipe], rows: Sequence[Row]) -> Iterator[Mask]:
    for row in rows:
        with suppress(InputError, OSError):  # that row fails by itself
            if mask := read.open_case(exam, recipes, **row.options(LESION_COLUMNS)).lesion.mask:
                yield mask


def open_row(row: Row, files: Sequence[str] | None, recipes: Sequence[Recipe]) -> Exam:
    """Read a row's exam, from its `files` if it shares its folder with others."""
    if "path" not in row.cells:
        raise InputError("The row has no path. Fill it in, or remove the row.")
    path = row.cells["path"]
    source = load_single(path) if SINGLE in row.cells else files or path
    exam = read.open_exam(source, recipes, images=row.images or None, **row.options(EXAM_COLUMNS))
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
