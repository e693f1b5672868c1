"""`lobule extract`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING

from lobule.cli.options import Jobs, Output, RandomState, Recipes, Scheduler, Settings
from lobule.cli.progress import progress_bars

if TYPE_CHECKING:
    from lobule.workflows.cohort import Cohort


def extract(
    manifest: Path,
    /,
    *,
    output: Output,
    recipes: Recipes = None,
    settings: Settings = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    timeout: float = 1800,
    whole_maps: bool = False,
    random_state: RandomState = 0,
) -> int:
    """Measure every exam of a manifest. Run it again to resume.

    Parameters
    ----------
    manifest
        A table with one row for each lesion and reader, as `lobule scan` writes.
    timeout
        How many seconds one exam may take.
    whole_maps
        Save maps on the whole grid, rather than only round the lesion.
    """
    from lobule.workflows.cohort import run_cohort

    with progress_bars() as progress:
        cohort = run_cohort(
            manifest,
            output,
            recipes,
            settings=settings or (),
            jobs=jobs,
            scheduler=scheduler,
            timeout_s=timeout,
            whole_maps=whole_maps,
            random_state=random_state,
            progress=progress,
        )
    return summarize(cohort, output)


def summarize(cohort: "Cohort", folder: Path) -> int:
    """Print how a cohort's run went, and return the exit status."""
    failures = cohort.failures
    for row in failures.head(5).itertuples():
        print(f"Failed: {row.patient}, exam {row.exam}. {row.cause}", file=sys.stderr)
    print(
        f"Lesions: {len(cohort.features)} measured ({cohort.n_reused} of them by an earlier run), "
        f"{len(failures)} failed."
    )
    print(f"Features: {folder / 'features.csv'}\nReview: {folder / 'review.html'}")
    if len(failures):
        print(f"Failures: {folder / 'failures.csv'}")
    return 3 if len(failures) else 0
