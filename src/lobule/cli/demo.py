"""`lobule demo`."""

from pathlib import Path

from lobule.cli.options import Jobs, Output, RandomState
from lobule.cli.progress import progress_bars
from lobule.cli.study import conclude


def demo(
    *,
    output: Output = Path("lobule-demo"),
    patients: int = 24,
    jobs: Jobs = None,
    random_state: RandomState = 0,
) -> int:
    """Simulate a small cohort and run a whole study on it, offline.

    Parameters
    ----------
    patients
        How many exams to simulate.
    """
    from lobule.workflows.demo import demo

    with progress_bars() as progress:
        result = demo(
            output, patients=patients, jobs=jobs, random_state=random_state, progress=progress
        )
    return conclude(result, output / "study")
