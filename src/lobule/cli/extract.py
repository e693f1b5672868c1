"""`lobule extract`."""

import sys
from pathlib import Path
from typing import TYPE_CHECKING, Annotated

from cyclopts import Parameter

from lobule.cli.options import (
    Jobs,
    Output,
    RandomState,
    Recipes,
    Scheduler,
    Segmenter,
    Settings,
    given,
)
from lobule.cli.progress import progress_bars
from lobule.schema import SIMULATED_READER

if TYPE_CHECKING:
    from lobule.workflows.cohort import Cohort

Perturb = Annotated[
    int, Parameter(help="Simulated readers to add to each lesion, for `lobule stability`.")
]
Times = Annotated[
    str | None,
    Parameter(
        name="--times",
        help="Phase times in seconds from the injection, for rows whose times_s is blank.",
    ),
]
InjectionDelay = Annotated[
    float | None,
    Parameter(
        name="--injection-delay",
        help="Seconds from the injection to the start of the next phase or ultrafast frame, "
        "for rows whose injection_delay_s is blank.",
    ),
]
BValues = Annotated[
    str | None,
    Parameter(help="Each diffusion volume's b-value, or a .bval file, for rows that have none."),
]
Timeout = Annotated[float, Parameter(name="--timeout", help="How many seconds one exam may take.")]


def extract(
    manifest: Path,
    /,
    *,
    output: Output,
    recipes: Recipes = None,
    settings: Settings = None,
    segmenter: Segmenter = None,
    times_s: Times = None,
    injection_delay_s: InjectionDelay = None,
    b_values: BValues = None,
    jobs: Jobs = None,
    scheduler: Scheduler = None,
    perturb: Perturb = 0,
    timeout_s: Timeout = 1800,
    whole_maps: bool = False,
    random_state: RandomState = 0,
) -> int:
    """Measure every exam of a manifest. Run it again to resume.

    Parameters
    ----------
    manifest
        A table with one row for each lesion and reader, as `lobule scan` writes.
    whole_maps
        Save maps on the whole grid, rather than only round the lesion.
    """
    arguments = given(locals())
    from lobule.workflows.cohort import run_cohort

    with progress_bars() as progress:
        cohort = run_cohort(**arguments, progress=progress)
    return summarize(cohort, output)


def summarize(cohort: "Cohort", folder: Path) -> int:
    """Print how a cohort's run went, and return the exit status."""
    from lobule.results.agreement import REFERENCE
    from lobule.results.folder import ResultFolder

    failures, dice, files = cohort.failures, cohort.dice, ResultFolder(folder)
    simulated = cohort.features["reader"].str.startswith(SIMULATED_READER).sum()
    for row in failures.head(5).itertuples():
        print(f"Failed: {row.patient}, exam {row.exam}. {row.cause}", file=sys.stderr)
    print(
        f"Lesions: {len(cohort.features) - simulated} measured "
        f"({cohort.n_reused} of them by an earlier run), "
        f"{len(failures)} failed."
    )
    if cohort.n_flagged:
        print(f"Flagged, and first on the review page: {cohort.n_flagged}.")
    if len(corrected := cohort.corrections):
        overlap = corrected["dice"].dropna()
        far = (
            f" Their median Dice with the automatic outline is {overlap.median():.2f}."
            if len(overlap)
            else ""
        )
        print(f"Corrected by a reader: {len(corrected)}.{far} See {files.corrections}.")
    if simulated:
        print(f"Simulated readers added {simulated} rows.")
    referred = dice["reader_b"] == REFERENCE
    if referred.any():
        median = cohort.accuracy.set_index("measure")["median"]
        print(
            f"Against {referred.sum()} reference masks, the medians are Dice {median['dice']:.2f}, "
            f"surface distance {median['surface_distance_mm']:.1f} mm, "
            f"volume error {median['volume_error_percent']:+.0f} %. See {files.accuracy}."
        )
    for made_up, mean in dice[~referred].groupby("simulated")["dice"].mean().items():
        who = "with simulated readers" if made_up else "between readers"
        print(f"Mean Dice {who}: {mean:.2f}. See {files.dice}.")
    disputed = dice[dice["needs_consensus"].astype(bool)]
    for pair in disputed.head(5).itertuples():
        print(
            f"Needs consensus: {pair.patient}, exam {pair.exam}, lesion {pair.lesion}. Readers "
            f"{pair.reader_a} and {pair.reader_b} have a Dice of {pair.dice:.2f}."
        )
    if len(disputed) > 5:
        print(f"So do {len(disputed) - 5} more pairs.")
    print(f"Features: {files.features}\nReview: lobule review {folder}, or {files.review}")
    if len(failures):
        print(f"Failures: {files.failures}")
    return 3 if len(failures) else 0
