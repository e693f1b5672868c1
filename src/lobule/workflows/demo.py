"""A whole study on simulated exams, with nothing to download.

Each worker imports this module too, so its functions import what they alone need.
"""

import shutil
from contextlib import closing
from functools import partial
from importlib import import_module
from pathlib import Path
from typing import TYPE_CHECKING

import numpy as np

from lobule.cohort.workers import Lost, local_crew
from lobule.errors import InputError
from lobule.results import store
from lobule.results.store import save_table
from lobule.schema import Progress

if TYPE_CHECKING:
    from lobule.io.exam import PathLike
    from lobule.workflows.study import StudyResult

TARGET = "high_risk"
_TIMEOUT_S = 600
_NEEDED_LATER = ("bs4", "matplotlib.figure", "lobule.workflows.study")
_NOTICE = """SIMULATED DATA. lobule made these exams and outcomes; no patient was scanned.

Tumors of the high_risk patients were made more aggressive on average: larger, more varied, with
faster wash-out and lower ADC. The model finds that planted effect. It says nothing about cancer.

exams/          DICOM, one folder per patient
outcomes.csv    the planted outcome
boxes.csv       a box round each tumor, as a reader would draw it
study/          the manifest, features, reports and model
"""


def demo(
    output: "PathLike" = "lobule-demo",
    *,
    patients: int = 24,
    jobs: int | None = None,
    random_state: int = 0,
    progress: Progress | None = None,
) -> "StudyResult":
    """Simulate a small cohort as DICOM, and then scan, measure and evaluate it.

    Parameters
    ----------
    output
        The folder for the exams, their outcomes and the study.
    patients
        How many to simulate, from 20 to 10,000.
    jobs
        The number of worker processes; by default one per core, as far as memory allows.
    random_state
        Decides the exams and the folds.
    progress
        Is called with a stage's name, its steps done and its steps in all.

    Returns
    -------
    StudyResult
        As from `study`.

    Examples
    --------
    >>> import lobule
    >>> print(lobule.demo("lobule-demo").evaluation)  # doctest: +SKIP
    """
    if patients < 20:
        raise InputError("The demo takes 20 to 10,000 patients; validation needs at least 20.")
    folder = Path(output).resolve()
    with local_crew(jobs) as crew:
        crew.chores += [partial(import_module, name) for name in _NEEDED_LATER]
        exams = simulate_cohort(
            folder, patients=patients, random_state=random_state, progress=progress
        )
        crew.meanwhile(_compile_radiomics, timeout_s=_TIMEOUT_S)
        from lobule.workflows.study import study

        (folder / "study" / "manifest.csv").unlink(missing_ok=True)  # of an earlier demo
        return study(
            exams,
            folder / "study",
            outcomes=folder / "outcomes.csv",
            target=TARGET,
            boxes=folder / "boxes.csv",
            jobs=jobs,
            random_state=random_state,
            progress=progress,
        )


def simulate_cohort(
    output: "PathLike",
    *,
    patients: int = 24,
    jobs: int | None = None,
    random_state: int = 0,
    progress: Progress | None = None,
) -> list[Path]:
    """Write the demo's exams, outcomes and boxes to `output`, and return the exams' folders."""
    if not 1 <= patients <= 10_000:
        raise InputError(f"The simulator makes 1 to 10,000 patients; got {patients}.")
    folder, random = Path(output).resolve(), np.random.default_rng(random_state)
    high_risk = random.permutation(patients) % 2
    aggressiveness = np.clip(random.normal(0.3 + 0.4 * high_risk, 0.18), 0, 1)
    names = [f"SIMULATED-{i + 1:03}" for i in range(patients)]
    seeds = random.integers(2**31, size=patients).tolist()
    exams = [folder / "exams" / name for name in names]
    tasks = list(zip(exams, seeds, aggressiveness.tolist(), strict=True))
    own = ("README.txt", "exams", "outcomes.csv", "boxes.csv", "study")
    with store.claim(folder, own), local_crew(jobs) as crew:
        store.write_text(_NOTICE, folder / "README.txt")
        boxes = {}
        with closing(crew.run(_make_exam, tasks, bytes_each=1e9, timeout_s=_TIMEOUT_S)) as made:
            for position, box in made:
                if isinstance(box, Lost):
                    raise InputError(f"An exam could not be simulated. {box}")
                boxes[position] = box
                if progress:
                    progress("Simulating exams", len(boxes), patients)
        import pandas as pd

        table = pd.DataFrame({"patient": names, TARGET: high_risk}).assign(box=pd.Series(boxes))
        save_table(table[["patient", TARGET]], folder / "outcomes.csv")
        save_table(table[["patient", "box"]], folder / "boxes.csv")
    return exams


def _compile_radiomics() -> None:
    """On a first run, compile during the scan what every worker would otherwise wait for."""
    from lobule.workflows.radiomics import radiomics

    image = np.random.default_rng(0).normal(size=(8, 8, 8))
    radiomics(image, image > -1, spacing_mm=(1, 1, 1))


def _make_exam(task: tuple[Path, int, float]) -> str:
    from lobule.phantom import simulate, write_dicom

    folder, seed, aggressiveness = task
    phantom = simulate(
        random_state=seed,
        aggressiveness=aggressiveness,
        fat_suppressed=True,
        b_values=(0, 800),
        patient_id=folder.name,
    )
    shutil.rmtree(folder, ignore_errors=True)
    write_dicom(phantom.exam, folder, one_series=seed % 2 == 0)
    return str(phantom.box)
