"""The simulated readers of a cohort's lesions.

A real reader's hidden folder holds the outlines of that reader and of any simulated from it, and
for each recipe the simulated readers' values. They get no report and no maps.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import dataclass
from pathlib import Path
from typing import Any

import numpy as np

from lobule import store
from lobule.cohort.outlines import Outline, outlines_path, save_outlines
from lobule.cohort.row import Row
from lobule.errors import InputError, Undefined
from lobule.features.case import Case
from lobule.features.readers import simulated_reading
from lobule.recipes import Recipe
from lobule.report.saved import read_record
from lobule.schema import RESULT_MARK, SIMULATED_READER, Missing
from lobule.workflows.results import row_keys

READINGS_FORMAT = 1
MAX_SIMULATED = 50


@dataclass(frozen=True)
class Panel:
    """The simulated readers of one lesion."""

    size: int = 0
    random_state: int = 0

    @property
    def names(self) -> list[str]:
        return [f"{SIMULATED_READER}{number + 1}" for number in range(self.size)]


def assign_panels(rows: Sequence[Row], size: int, random_state: int) -> dict[int, Panel]:
    """Give each lesion's first row its simulated readers, by position."""
    if not (isinstance(size, int | np.integer) and 0 <= size <= MAX_SIMULATED):
        raise InputError(
            f"--perturb is a number of simulated readers, up to {MAX_SIMULATED}; got {size}."
        )
    if not size:
        return {}
    if taken := [row.keys[3] for row in rows if row.keys[3].startswith(SIMULATED_READER)]:
        raise InputError(f"{taken[0]} is a name for --perturb's readers. Rename that reader.")
    first = {row.keys[:3]: row.position for row in reversed(rows)}
    return dict.fromkeys(first.values(), Panel(int(size), random_state))


def save_readings(case: Case, recipes: Sequence[Recipe], panel: Panel, folder: Path) -> None:
    """Measure the simulated readers of a saved case, and record all the outlines."""
    hashes = {
        recipe: store.digest(read_record(folder, recipe.name)["hash"], repr(panel))
        for recipe in (recipes if panel.size else ())
    }
    due: dict[Recipe, list[Mapping[str, float]]] = {
        recipe: [] for recipe in hashes if _stored_hash(folder, recipe) != hashes[recipe]
    }
    able = [recipe for recipe in recipes if not case.exam.lacks(recipe.needs)]
    outlines = {case.lesion.reader: _outline(case, able[0])}
    tumors = [(recipe.prepare, recipe.tumor) for recipe in able]
    lesion = int(store.digest(row_keys(case)[:3]), 16)
    for number, name in enumerate(panel.names):
        other: Case | InputError
        try:
            other = simulated_reading(case, tumors, [panel.random_state, lesion, number])
        except InputError as error:  # a tiny outline can slip between the exam's slices
            other = error.with_traceback(None)
        outlines[name] = _outline(other, able[0]) if isinstance(other, Case) else None
        for recipe, readings in due.items():
            readings.append(_measure(other, recipe))
    for recipe, readings in due.items():
        missing = [
            {k: x.reason for k, x in one.items() if isinstance(x, Missing)} for one in readings
        ]
        record = {"format_version": READINGS_FORMAT, "hash": hashes[recipe]}
        record |= {"values": readings, "missing": missing}
        store.write_json(record, _values_path(folder, recipe))
    save_outlines(outlines, folder)


def has_readings(folder: Path, recipes: Sequence[Recipe], panel: Panel) -> bool:
    values = [_values_path(folder, recipe) for recipe in recipes] if panel.size else []
    return all(path.exists() for path in (outlines_path(folder), *values))


def read_simulated(folder: Path, recipes: Sequence[Recipe], panel: Panel) -> list[dict[str, float]]:
    """Return each simulated reader's features."""
    readings: list[dict[str, float]] = [{} for _ in panel.names]
    for recipe in recipes if readings else ():
        record = _read_values(folder, recipe)
        for one, values, missing in zip(readings, record["values"], record["missing"], strict=True):
            one |= values | {name: Missing(why) for name, why in missing.items()}
    return readings


def _measure(case: Case | InputError, recipe: Recipe) -> Mapping[str, float]:
    """What cannot be measured in a made-up outline is missing, and fails no real reader."""
    try:
        if isinstance(case, Case):
            return recipe.measure(case)
        reason = str(case)
    except InputError as error:
        reason = str(error)
    return dict.fromkeys((feature.name for feature in recipe.describe()), Missing(reason))


def _outline(case: Case, lead: Recipe) -> Outline | None:
    with suppress(Undefined):
        return Outline.of(lead.prepared(case).get(lead.tumor))
    return None


def _values_path(folder: Path, recipe: Recipe) -> Path:
    return folder / RESULT_MARK / f"{recipe.name}.simulated.json"


def _read_values(folder: Path, recipe: Recipe) -> dict[str, Any]:
    return store.read_json(_values_path(folder, recipe), newest_version=READINGS_FORMAT)


def _stored_hash(folder: Path, recipe: Recipe) -> str | None:
    return _read_values(folder, recipe)["hash"] if _values_path(folder, recipe).exists() else None
