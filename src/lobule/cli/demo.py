"""`lobule demo`."""

from pathlib import Path

from lobule.cli.options import Jobs, Output, RandomState
from lobule.cli.progress import progress_bars
from lobule.cli.study import conclude


def demo(
    *,
    output: Output = Path("lobule-demo"),
    patients: int = 24,
    exams_only: bool = False,
    jobs: Jobs = None,
    random_state: RandomState = 0,
) -> int:
    """Simulate a small cohort and run a whole study on it, offline.

    Parameters
    ----------
    patients
        How many exams to simulate.
    exams_only
        Write the exams and outcomes, and leave the study to you.
    """
    from lobule.workflows.demo import demo, simulate_cohort

    with progress_bars() as progress:
        if exams_only:
            simulate_cohort(
                output, patients=patients, jobs=jobs, random_state=random_state, progress=progress
            )
            print(f"Exams: {output / 'exams'}")
            return 0
        result = demo(
            output, patients=patients, jobs=jobs, random_state=random_state, progress=progress
        )
    return conclude(result, output / "study")
