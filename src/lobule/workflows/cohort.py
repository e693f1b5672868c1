"""Every exam of a manifest: in parallel, and resuming where an earlier run stopped."""

from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import replace
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from lobule import store
from lobule.cohort.manifest import read_manifest
from lobule.cohort.row import Row
from lobule.cohort.visits import visit_labels
from lobule.cohort.workers import Lost, affordable_jobs, run_locally
from lobule.errors import InputError
from lobule.io.diffusion import BValues, read_b_values
from lobule.io.exam import PathLike, files_by_study
from lobule.io.phases import parse_numbers
from lobule.recipes import Recipe
from lobule.report.saved import read_exam_json
from lobule.schema import ROW_KEYS, Progress
from lobule.workflows.collect import COLLECTED_FILES, Cohort, collect
from lobule.workflows.job import Job, Outcome, lesion_folder, run_job, stamp_path, survey
from lobule.workflows.readers import Panel, assign_panels, has_readings
from lobule.workflows.table import measuring_recipes

COHORT_FILES = (*COLLECTED_FILES, "exams")
_WORKER_BYTES, _BYTES_PER_INPUT_BYTE = 600e6, 6  # what a worker needs, at its peak


def run_cohort(
    manifest: PathLike | pd.DataFrame,
    output: PathLike,
    recipes: Any = None,
    *,
    settings: Sequence[str] = (),
    random_state: int = 0,
    perturb: int = 0,
    times_s: str | Sequence[float] | None = None,
    b_values: BValues | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout_s: float = 1800,
    whole_maps: bool = False,
    progress: Progress | None = None,
) -> Cohort:
    """Measure every row of a manifest into the folder `output`.

    A row that fails is listed with its cause, and tried again by the next run. A row that an
    earlier run finished is kept, unless its files, its settings or lobule have changed.

    Parameters
    ----------
    recipes, settings, random_state
        As in `analyze`.
    perturb
        The number of simulated readers to add to each lesion, as rows whose reader is
        "simulated-1" and so on. They redraw the outline of the lesion's first reader.
    times_s, b_values
        As in `load_exam`, for the rows whose own cell is blank.
    jobs
        The number of worker processes; by default one per core, as far as memory allows.
    scheduler
        The address of a Dask scheduler, whose workers see the same files, in place of `jobs`.
    timeout_s
        How long one exam may take.
    whole_maps
        Save maps on the whole grid, rather than only round the lesion.
    """
    if (jobs is not None and jobs < 1) or not timeout_s > 0:
        raise InputError("The number of jobs and the timeout must be above zero.")
    loaded, given = measuring_recipes(recipes, settings, random_state), _cells(times_s, b_values)
    rows = [replace(row, cells={**given, **row.cells}) for row in read_manifest(manifest)]
    folder, panels = Path(output).resolve(), assign_panels(rows, perturb, random_state)
    # Dates that cannot be put in order are refused before the long work.
    visit_labels(pd.DataFrame([row.keys for row in rows], columns=ROW_KEYS))
    with store.claim(folder, COHORT_FILES):
        pending, largest = _plan(rows, loaded, panels, folder, whole_maps)
        jobs = jobs or affordable_jobs(_WORKER_BYTES + _BYTES_PER_INPUT_BYTE * largest)
        n_reused = done = len(rows) - sum(len(job.rows) for job in pending)
        failures: dict[int, str] = {}
        if progress:
            progress("Measuring lesions", done, len(rows))
        with closing(_run(pending, jobs, scheduler, timeout_s)) as results:
            for job, outcome in results:
                failures |= outcome.failures
                done += len(job.rows)
                if progress:
                    progress("Measuring lesions", done, len(rows))
        return collect(rows, failures, loaded, panels, folder, n_reused)


def _cells(times_s: str | Sequence[float] | None, b_values: BValues | None) -> dict[str, str]:
    """Return what is given for all rows as cells; what cannot be read is refused here, once."""
    numbers = {
        "times_s": parse_numbers(times_s, "times", "0,90,180")
        if isinstance(times_s, str)
        else times_s,
        "b_values": None if b_values is None else read_b_values(b_values),
    }
    return {name: " ".join(map(str, x)) for name, x in numbers.items() if x is not None}


def _plan(
    rows: list[Row], recipes: list[Recipe], panels: dict[int, Panel], folder: Path, whole_maps: bool
) -> tuple[list[Job], int]:
    """Return the jobs still to do, and the size in bytes of the largest one's files."""
    exams, studies = defaultdict(list), defaultdict(set)
    for row in rows:
        exams[row.source].append(row)
        studies[row.cells.get("path")].add(row.cells.get("study_uid"))
    settings = store.digest(store.program(), [recipe.to_table() for recipe in recipes], whole_maps)
    index, pending, largest = cache(files_by_study), [], 0
    for group in exams.values():
        path, uid = group[0].cells.get("path"), group[0].cells.get("study_uid")
        files = index(path).get(uid) if path and uid and len(studies[path]) > 1 else None
        images, size = survey(files or ([path] if path else []))
        todo = []
        for row in group:
            panel = panels.get(row.position, Panel())
            stamp = store.digest(settings, images, row.cells, survey(row.files), repr(panel))
            if _stale(folder, row, stamp, recipes, panel):
                todo.append((row, stamp, panel))
        if todo:
            todo_rows, stamps, own_panels = zip(*todo, strict=True)
            pending.append(Job(todo_rows, stamps, own_panels, files, recipes, folder, whole_maps))
            largest = max(largest, size)
    return pending, largest


def _stale(folder: Path, row: Row, stamp: str, recipes: list[Recipe], panel: Panel) -> bool:
    path, own = stamp_path(folder, row), lesion_folder(folder, row.keys)
    if not (path.exists() and path.read_text() == stamp and (own / "exam.json").exists()):
        return True
    files = ("report.html", *read_exam_json(own)["files"])
    return not (all((own / file).exists() for file in files) and has_readings(own, recipes, panel))


def _run(
    pending: list[Job], jobs: int, scheduler: str | None, timeout_s: float
) -> Generator[tuple[Job, Outcome], None, None]:
    if scheduler and pending:
        from lobule.cohort.cluster import run_on_cluster

        results = run_on_cluster(run_job, pending, address=scheduler, timeout_s=timeout_s)
    else:
        results = run_locally(run_job, pending, jobs=jobs, timeout_s=timeout_s)
    with closing(results):
        for position, result in results:
            job = pending[position]
            if isinstance(result, Lost):
                result = Outcome(0, dict.fromkeys((row.position for row in job.rows), str(result)))
            yield job, result
