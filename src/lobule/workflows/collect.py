"""A cohort's tables and review page, gathered from its exams' folders."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any

import pandas as pd

from lobule.cohort.outlines import dice_table
from lobule.cohort.row import Row
from lobule.cohort.visits import change_from_baseline
from lobule.recipes import Recipe
from lobule.report.review import Card, write_review
from lobule.report.saved import read_exam_json
from lobule.schema import ROW_KEYS, SIMULATED_READER
from lobule.workflows.job import lesion_folder
from lobule.workflows.readers import Panel, read_simulated
from lobule.workflows.results import read_values
from lobule.workflows.table import TABLE_FILES, TableBuilder, save_table

log = logging.getLogger(__name__)

COLLECTED_FILES = (
    *TABLE_FILES,
    "failures.csv",
    "exams.csv",
    "changes.csv",
    "dice.csv",
    "review.html",
)
_SIZE_UNITS = {"ml", "mm", "mm2", "mm3", "voxels"}
_PROTOCOL = {
    *("manufacturer", "model", "field_strength_t"),
    *("repetition_time_ms", "echo_time_ms", "flip_angle_deg"),
}


@dataclass(frozen=True, eq=False)
class Cohort:
    """The rows that were measured, those that failed and why, and how many were kept as done.

    `dice` has a row for each pair of readers of a lesion, and `n_flagged` rows raised a doubt.
    """

    features: pd.DataFrame
    failures: pd.DataFrame
    n_reused: int
    dice: pd.DataFrame
    n_flagged: int


def collect(
    rows: Sequence[Row],
    failures: Mapping[int, str],
    recipes: Sequence[Recipe],
    panels: Mapping[int, Panel],
    folder: Path,
    n_reused: int,
) -> Cohort:
    """Write the files of `COLLECTED_FILES` that apply."""
    cards, inputs, scanners, left_out, lesions = [], [], {}, {}, defaultdict(list)
    for row in (row for row in rows if row.position not in failures):
        exam = read_exam_json(own := lesion_folder(folder, row.keys))
        cards.append(Card.of(exam, own.relative_to(folder)))
        inputs.append([*row.keys, exam["input_fingerprint"]])
        scanners[row.keys[:2]], left_out[row.source] = _scanner(exam), exam["left_out"]
        lesions[row.keys[:3]].append(own)
    recipes = _ever_run(recipes, list(left_out.values()))
    table, keys = _features(rows, failures, recipes, panels, folder)
    table.simulated = any(card.simulated for card in cards)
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
    if (keys.groupby("patient")["exam"].nunique() > 1).any():
        sizes = {f.name for recipe in recipes for f in recipe.describe() if f.unit in _SIZE_UNITS}
        real = keys[~keys["reader"].str.startswith(SIMULATED_READER)]
        save_table(change_from_baseline(features, real, sizes), folder / "changes.csv")
    return Cohort(features, failed, n_reused, dice, sum(bool(card.flags) for card in cards))


def _ever_run(recipes: Sequence[Recipe], left_out: Sequence[Mapping[str, str]]) -> list[Recipe]:
    """Say why exams left recipes out, and drop those that would only give empty columns."""
    reasons = Counter(pair for exam in left_out for pair in exam.items())
    for recipe in recipes:
        counts = {why: n for (name, why), n in reasons.most_common() if name == recipe.name}
        if counts:
            why, total = next(iter(counts)), sum(counts.values())
            lead = f"In {counts[why]} of them: " if len(counts) > 1 else ""
            log.warning(f"Left out {recipe.name} in {total} of {len(left_out)} exams. {lead}{why}")
    ran = [recipe for recipe in recipes if any(recipe.name not in exam for exam in left_out)]
    return ran or list(recipes)


def _features(
    rows: Sequence[Row],
    failures: Mapping[int, str],
    recipes: Sequence[Recipe],
    panels: Mapping[int, Panel],
    folder: Path,
) -> tuple[TableBuilder, pd.DataFrame]:
    """Return the table, each row followed by its simulated readers; and the keys, failed or not."""
    table = TableBuilder(recipes, len(rows) + sum(panel.size for panel in panels.values()))
    keys: list[tuple[str, ...]] = []
    for row in rows:
        panel, first = panels.get(row.position, Panel()), len(keys)
        keys += [row.keys, *((*row.keys[:3], name) for name in panel.names)]
        if row.position not in failures:
            own = lesion_folder(folder, row.keys)
            readings = [read_values(own, recipes), *read_simulated(own, recipes, panel)]
            for position, values in enumerate(readings, start=first):
                table.add(position, keys[position], values, simulated=False)
    return table, pd.DataFrame(keys, columns=ROW_KEYS)


def _scanner(exam: dict[str, Any]) -> dict[str, Any]:
    """Return an exam's row of exams.csv: its scanner and protocol."""
    settings = {key: value for key, value in exam["acquisition"].items() if key in _PROTOCOL}
    times = exam["times_s"] or []
    return {"patient": exam["patient"], "exam": exam["exam"], **settings} | {
        "plane": exam["plane"],
        "slice_mm": round(max(exam["spacing_mm"]), 3),
        "pixel_mm": round(min(exam["spacing_mm"]), 3),
        "n_phases": exam["n_phases"] or None,
        "phase_s": round((times[-1] - times[1]) / (len(times) - 2)) if times[2:] else None,
        "b_values": " ".join(map(str, sorted({round(b) for b in exam["b_values"] or ()}))) or None,
    }
