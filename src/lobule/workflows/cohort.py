"""Every exam of a manifest: in parallel, and resuming where an earlier run stopped."""

import logging
from collections import defaultdict
from collections.abc import Generator, Sequence
from contextlib import closing
from dataclasses import asdict, dataclass
from functools import cache
from pathlib import Path
from typing import Any

import pandas as pd

from lobule import store
from lobule.cohort.manifest import read_manifest
from lobule.cohort.outlines import dice_table
from lobule.cohort.row import Row
from lobule.cohort.visits import change_from_baseline, visit_labels
from lobule.cohort.workers import Lost, affordable_jobs, run_locally
from lobule.errors import InputError
from lobule.io.exam import PathLike, files_by_study
from lobule.recipes import Recipe
from lobule.report.review import Card, write_review
from lobule.report.saved import read_exam_json
from lobule.schema import ROW_KEYS, Progress
from lobule.workflows.job import Job, Outcome, lesion_folder, run_job, stamp_path, survey
from lobule.workflows.readers import Panel, assign_panels, has_readings, read_simulated
from lobule.workflows.results import read_values
from lobule.workflows.table import TABLE_FILES, TableBuilder, measuring_recipes, save_table

log = logging.getLogger(__name__)

COHORT_FILES = (
    *TABLE_FILES,
    "failures.csv",
    "exams.csv",
    "changes.csv",
    "dice.csv",
    "review.html",
    "exams",
)
_SIZE_UNITS = {"ml", "mm", "mm2", "mm3", "voxels"}
_PROTOCOL = {
    *("manufacturer", "model", "field_strength_t"),
    *("repetition_time_ms", "echo_time_ms", "flip_angle_deg"),
}
_WORKER_BYTES, _BYTES_PER_INPUT_BYTE = 600e6, 6  # what a worker needs, at its peak


@dataclass(frozen=True, eq=False)
class Cohort:
    """The rows that were measured, those that failed and why, and how many were kept as done.

    `dice` has a row for each pair of readers of a lesion.
    """

    features: pd.DataFrame
    failures: pd.DataFrame
    n_reused: int
    dice: pd.DataFrame


def run_cohort(
    manifest: PathLike | pd.DataFrame,
    output: PathLike,
    recipes: Any = None,
    *,
    settings: Sequence[str] = (),
    random_state: int = 0,
    perturb: int = 0,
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
    loaded, rows = measuring_recipes(recipes, settings, random_state), read_manifest(manifest)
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
        features, failed, dice = _collect(rows, failures, loaded, panels, folder)
    return Cohort(features, failed, n_reused, dice)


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


def _collect(
    rows: list[Row],
    failures: dict[int, str],
    recipes: list[Recipe],
    panels: dict[int, Panel],
    folder: Path,
) -> tuple[pd.DataFrame, pd.DataFrame, pd.DataFrame]:
    """Write the cohort's tables and review page from the exams' folders."""
    table = TableBuilder(recipes, len(rows) + sum(panel.size for panel in panels.values()))
    keys: list[tuple[str, ...]] = []
    cards, inputs, scanners, lesions = [], [], {}, defaultdict(list)
    for row in rows:
        panel, first = panels.get(row.position, Panel()), len(keys)
        keys += [row.keys, *((*row.keys[:3], name) for name in panel.names)]
        if row.position not in failures:
            own = lesion_folder(folder, row.keys)
            exam = read_exam_json(own)
            readings = [read_values(own, recipes), *read_simulated(own, recipes, panel)]
            for position, values in enumerate(readings, start=first):
                table.add(position, keys[position], values, simulated=exam["simulated"])
            cards.append(Card.of(exam, own.relative_to(folder)))
            inputs.append([*row.keys, exam["input_fingerprint"]])
            scanners[row.keys[:2]] = _scanner(exam)
            lesions[row.keys[:3]].append(own)
    failed = pd.DataFrame(
        [(*rows[position].keys, cause) for position, cause in sorted(failures.items())],
        columns=[*ROW_KEYS, "cause"],
    )
    for name in ("features.csv", "changes.csv", "dice.csv"):
        (folder / name).unlink(missing_ok=True)
    save_table(failed, folder / "failures.csv")
    write_review(cards, failed, folder)
    save_table(pd.DataFrame(scanners.values()), folder / "exams.csv")
    if len(dice := dice_table(lesions)):
        save_table(dice, folder / "dice.csv")
    panel = next(iter(panels.values()), Panel())
    table.save(folder, inputs=inputs, excluded=failed.to_numpy(), simulated_readers=asdict(panel))
    features = table.frame()
    _save_changes(features, pd.DataFrame(keys, columns=ROW_KEYS), recipes, folder)
    return features, failed, dice


def _save_changes(
    features: pd.DataFrame, keys: pd.DataFrame, recipes: list[Recipe], folder: Path
) -> None:
    if (keys.groupby("patient")["exam"].nunique() > 1).any():
        sizes = {f.name for recipe in recipes for f in recipe.describe() if f.unit in _SIZE_UNITS}
        save_table(change_from_baseline(features, keys, sizes), folder / "changes.csv")


def _scanner(exam: dict[str, Any]) -> dict[str, Any]:
    """Return an exam's row of exams.csv: its scanner and protocol."""
    settings = {key: value for key, value in exam["acquisition"].items() if key in _PROTOCOL}
    times = exam["times_s"] or []
    return {"patient": exam["patient"], "exam": exam["exam"], **settings} | {
        "plane": exam["plane"],
        "slice_mm": round(max(exam["spacing_mm"]), 3),
        "pixel_mm": round(min(exam["spacing_mm"]), 3),
        "n_phases": exam["n_phases"],
        "phase_s": round((times[-1] - times[1]) / (len(times) - 2)) if times[2:] else None,
    }
