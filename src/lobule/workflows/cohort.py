"""Every exam of a manifest: in parallel, and resuming where an earlier run stopped."""

from collections.abc import Generator, Sequence
from contextlib import ExitStack, closing
from dataclasses import replace
from pathlib import Path
from typing import Any

import pandas as pd

from lobule.cohort.manifest import read_manifest
from lobule.cohort.workers import Crew, Lost, local_crew
from lobule.core.exam import SINGLE
from lobule.errors import InputError
from lobule.io.diffusion import BValues, read_b_values
from lobule.io.exam import PathLike
from lobule.io.injection import read_delay
from lobule.io.numbers import parse_numbers
from lobule.outline.outside import SegmenterLike
from lobule.recipes import measuring_recipes
from lobule.results.folder import ResultFolder
from lobule.schema import Progress
from lobule.stages.collect import Cohort, collect
from lobule.stages.follow import link_visits
from lobule.stages.job import Failures, Job, peak_bytes, plan, run_job
from lobule.stages.lesions import named_by_place
from lobule.stages.readers import assign_panels
from lobule.stages.reviewed import with_review
from lobule.stages.voxels import at_one_voxel_size


def run_cohort(
    manifest: PathLike | pd.DataFrame,
    output: PathLike,
    recipes: Any = None,
    *,
    settings: Sequence[str] = (),
    random_state: int = 0,
    segmenter: SegmenterLike | None = None,
    perturb: int = 0,
    times_s: str | Sequence[float] | None = None,
    injection_delay_s: float | None = None,
    b_values: BValues | None = None,
    jobs: int | None = None,
    scheduler: str | None = None,
    timeout_s: float = 1800,
    whole_maps: bool = False,
    progress: Progress | None = None,
) -> Cohort:
    """Measure every row of a manifest into the folder `output`.

    A row that fails is listed with its cause, and tried again by the next run. A row that an
    earlier run finished is kept, unless its files, its settings or the code that measures it have
    changed, or a person has corrected its outline.

    Parameters
    ----------
    manifest
        A table with a row for each lesion and reader, as `scan` writes.
    output
        The folder for the tables, and for each exam's masks, maps and report.
    recipes, settings, random_state, segmenter
        As in `analyze`. For a PyRadiomics batch table, the default is radiomics alone.
    perturb
        The number of simulated readers to add to each lesion, as rows whose reader is
        "simulated-1" and so on. They redraw the outline of the lesion's first reader.
    times_s, injection_delay_s, b_values
        As in `load_exam`, for the rows whose own cell is blank.
    jobs
        The number of worker processes; by default one per core, as far as memory allows.
    scheduler
        The address of a Dask scheduler, whose workers see the same files, in place of `jobs`.
    timeout_s
        How long one exam may take.
    whole_maps
        Save maps on the whole grid, rather than only round the lesion.
    progress
        Is called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    Cohort
        `features` has a row for each lesion and reader that was measured, and `failures` one for
        each that was not, with the cause. `dice` is the overlap between readers, and `corrections`
        lists the outlines that a person changed.

    Examples
    --------
    >>> import lobule
    >>> cohort = lobule.run_cohort("manifest.csv", "cohort", "summary")  # doctest: +SKIP
    >>> print(len(cohort.features), len(cohort.failures))  # doctest: +SKIP
    """
    if (jobs is not None and jobs < 1) or not timeout_s > 0:
        raise InputError("The number of jobs and the timeout must be above zero.")
    given = _cells(times_s, injection_delay_s, b_values)
    rows = [replace(row, cells={**given, **row.cells}) for row in read_manifest(manifest)]
    single = SINGLE in rows[0].cells  # PyRadiomics' batch table, whose images may be of any organ
    if single and not recipes:
        recipes = "radiomics"
    loaded = measuring_recipes(recipes, settings, random_state, segmenter)
    folder = ResultFolder(Path(output).resolve())
    with ExitStack() as stack:
        crew = stack.enter_context(local_crew(1 if scheduler else jobs))
        rows = named_by_place(rows, loaded, crew, timeout_s)
        rows = rows if single else link_visits(rows)
        panels = assign_panels(rows, perturb, random_state)
        stack.enter_context(folder.claim_for_cohort())
        rows = with_review(rows, folder)
        if not single:  # a batch table is measured as PyRadiomics does
            loaded = at_one_voxel_size(loaded, rows, folder, crew, timeout_s)
        failures: Failures = {}
        done = n_reused = 0
        # Later visits wait for their baselines, whose results are among their inputs.
        for later in (False, True):
            wave = [row for row in rows if bool(row.baseline) == later]
            pending = plan(wave, loaded, panels, folder, whole_maps)
            tasks = [task for job in pending for task in job.tasks]
            done += len(wave) - len(tasks)
            if progress and wave:
                progress("Measuring lesions", done, len(rows))
            with closing(_run(pending, crew, scheduler, timeout_s)) as results:
                for job, failed in results:
                    failures |= failed
                    done += len(job.tasks)
                    if progress:
                        progress("Measuring lesions", done, len(rows))
            n_reused += len(wave) - sum(not t.measured or t.row.position in failures for t in tasks)
            for row in (row for row in wave if row.anchors and row.position in failures):
                folder.lesion(row.keys).baseline.unlink(missing_ok=True)
        crew.dismiss()  # the tables may need its memory
        return collect(rows, failures, loaded, panels, folder, n_reused)


def _cells(
    times_s: str | Sequence[float] | None, delay_s: float | None, b_values: BValues | None
) -> dict[str, str]:
    """Return what is given for all rows as cells; what cannot be read is refused here, once."""
    numbers = {
        "times_s": None if times_s is None else parse_numbers(times_s, "times", "0,90,180"),
        "injection_delay_s": None if delay_s is None else [read_delay(delay_s)],
        "b_values": None if b_values is None else read_b_values(b_values),
    }
    return {name: " ".join(map(str, x)) for name, x in numbers.items() if x is not None}


def _run(
    pending: list[Job], crew: Crew, scheduler: str | None, timeout_s: float
) -> Generator[tuple[Job, Failures], None, None]:
    if scheduler and pending:
        from lobule.cohort.cluster import run_on_cluster

        results = run_on_cluster(run_job, pending, address=scheduler, timeout_s=timeout_s)
    else:
        needed = peak_bytes(job.size for job in pending)
        results = crew.run(run_job, pending, bytes_each=needed, timeout_s=timeout_s)
    with closing(results):
        for position, result in results:
            job = pending[position]
            yield job, job.failed(str(result)) if isinstance(result, Lost) else result
