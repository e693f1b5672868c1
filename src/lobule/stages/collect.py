"""A cohort's tables and review page, gathered from its exams' folders."""

import logging
from collections import Counter, defaultdict
from collections.abc import Mapping, Sequence
from dataclasses import asdict, dataclass
from typing import Any

import pandas as pd

from lobule.cohort.row import Row
from lobule.recipes import Recipe
from lobule.report.review import Card, write_review
from lobule.results.agreement import accuracy_table, dice_table
from lobule.results.folder import ResultFolder, read
from lobule.results.store import save_table
from lobule.results.table import TableBuilder
from lobule.schema import ROW_KEYS
from lobule.stages.pair import changes, paired
from lobule.stages.readers import Panel, read_readings
from lobule.stages.reviewed import corrections_table, save_listing

log = logging.getLogger(__name__)

_PROTOCOL = {
    *("manufacturer", "model", "field_strength_t"),
    *("repetition_time_ms", "echo_time_ms", "flip_angle_deg", "fat_suppressed", "contrast_agent"),
}


@dataclass(frozen=True, eq=False)
class Cohort:
    """The rows that were measured, those that failed and why, and how many were kept as done.

    `dice` has a row for each pair of readers of a lesion, and `n_flagged` rows raised a doubt.
    `corrections` has a row for each lesion that a person corrected.
    """

    features: pd.DataFrame
    failures: pd.DataFrame
    n_reused: int
    dice: pd.DataFrame
    n_flagged: int
    corrections: pd.DataFrame

    @property
    def accuracy(self) -> pd.DataFrame:
        """How the outlines agree with the manifest's reference masks, over the cohort."""
        return accuracy_table(self.dice)


def collect(
    rows: Sequence[Row],
    failures: Mapping[int, str],
    recipes: Sequence[Recipe],
    panels: Mapping[int, Panel],
    folder: ResultFolder,
    n_reused: int,
) -> Cohort:
    """Write the cohort's tables and its review page."""
    cards, inputs, scanners, left_out, lesions = [], [], {}, {}, defaultdict(list)
    measured, centers = [row for row in rows if row.position not in failures], {}
    for row in measured:
        exam = read((own := folder.lesion(row.keys)).summary)
        cards.append(Card.of(exam, own.path.relative_to(folder.path)))
        centers[row.keys] = exam["tumor_center_mm"]
        inputs.append([*row.keys, exam["input_fingerprint"]])
        scanners[row.keys[:2]], left_out[row.source] = _scanner(exam), exam["left_out"]
        lesions[row.keys[:3]].append(own)
    recipes = _ever_run(recipes, list(left_out.values()))
    table = _features(measured, recipes, panels, folder)
    table.simulated = any(card.simulated for card in cards)
    failed = pd.DataFrame(
        [(*rows[position].keys, cause) for position, cause in sorted(failures.items())],
        columns=[*ROW_KEYS, "cause"],
    )
    for earlier in (
        folder.features,
        folder.corrections,
        folder.changes,
        folder.visits,
        folder.dice,
        folder.accuracy,
    ):
        earlier.unlink(missing_ok=True)
    save_table(failed, folder.failures)
    save_listing(write_review(cards, failed, folder), measured, folder)
    if len(corrections := corrections_table((row.keys for row in measured), folder)):
        save_table(corrections, folder.corrections)
    exams = pd.DataFrame(scanners.values())
    if "left_out" in exams and exams["left_out"].nunique() == 1:
        del exams["left_out"]
    save_table(exams, folder.scanners)
    if len(dice := dice_table(lesions)):
        save_table(dice, folder.dice)
    if len(accuracy := accuracy_table(dice)):
        save_table(accuracy, folder.accuracy)
    panel = next(iter(panels.values()), Panel())
    table.save(folder, inputs=inputs, excluded=failed.to_numpy(), simulated_readers=asdict(panel))
    features = table.frame()
    if (visits := paired(rows, centers)) is not None:
        save_table(visits, folder.visits)
        save_table(changes(features, visits, recipes), folder.changes)
    return Cohort(
        features, failed, n_reused, dice, sum(bool(card.flags) for card in cards), corrections
    )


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
    recipes: Sequence[Recipe],
    panels: Mapping[int, Panel],
    folder: ResultFolder,
) -> TableBuilder:
    """Return the table, in which each row is followed by its simulated readers."""
    table = TableBuilder(recipes, len(rows) + sum(panel.size for panel in panels.values()))
    for row in rows:
        panel = panels.get(row.position, Panel())
        readings = read_readings(folder.lesion(row.keys), recipes, panel)
        for reader, values in zip((row.keys[3], *panel.names), readings, strict=True):
            table.add((*row.keys[:3], reader), values)
    return table


def _scanner(exam: dict[str, Any]) -> dict[str, Any]:
    """Return an exam's row of exams.csv: its scanner and protocol."""
    settings = {key: value for key, value in exam["acquisition"].items() if key in _PROTOCOL}
    times = exam["times_s"] or []
    axes = zip(exam["shape"], exam["spacing_mm"], strict=True)
    in_plane = sorted(axes, key=lambda axis: -axis[1])[1:]
    return {"patient": exam["patient"], "exam": exam["exam"], **settings} | {
        "plane": exam["plane"],
        "slice_mm": round(max(exam["spacing_mm"]), 3),
        "pixel_mm": round(min(exam["spacing_mm"]), 3),
        "matrix": max(size for size, _ in in_plane),
        "fov_mm": round(max(size * mm for size, mm in in_plane)),
        "n_phases": exam["n_phases"] or None,
        "phase_s": round((times[-1] - times[1]) / (len(times) - 2)) if times[2:] else None,
        "first_s": round(times[1]) if times else None,
        "last_s": round(times[-1]) if times else None,
        "b_values": " ".join(map(str, sorted({round(b) for b in exam["b_values"] or ()}))) or None,
        # Who had a T2 series, say, follows the site or the year, and the gaps would show that.
        "left_out": " ".join(exam["left_out"]) or "no recipe",
    }
