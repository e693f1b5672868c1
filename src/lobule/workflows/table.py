"""Feature rows into a table, and the files that go with it."""

from collections.abc import Mapping, Sequence
from pathlib import Path
from typing import Any

import numpy as np
import pandas as pd

from lobule import store
from lobule.errors import InputError
from lobule.features.case import Case
from lobule.io.tables import write_table
from lobule.recipes import Recipe, dictionary, load_recipes
from lobule.schema import ROW_KEYS, Missing

RUN_FORMAT = 1
TABLE_FILES = ("features.csv", "dictionary.csv", "missing.csv", "run.json")


def measuring_recipes(recipes: Any, settings: Sequence[str], random_state: int = 0) -> list[Recipe]:
    """Load recipes that are to give features, with `random_state` in those that take one."""
    loaded = load_recipes(recipes, settings)
    for recipe in loaded:
        if not recipe.features:
            raise InputError(f"The recipe {recipe.name} has no features. Add or enable some.")
    seeded = [recipe for recipe in loaded if random_state and "random_state=" in repr(recipe)]
    reseeded = iter(load_recipes(seeded, [f"random_state={random_state}"]) if seeded else ())
    return [next(reseeded) if recipe in seeded else recipe for recipe in loaded]


class TableBuilder:
    """Rows that may arrive in any order, kept as one array however many there are."""

    def __init__(self, recipes: Sequence[Recipe], n_rows: int) -> None:
        self.recipes = recipes
        self.simulated = False
        self._columns = [feature.name for recipe in recipes for feature in recipe.describe()]
        self._values = np.full((n_rows, len(self._columns)), np.nan)
        self._keys: dict[int, tuple[str, ...]] = {}
        self._reasons: dict[int, dict[str, list[str]]] = {}

    def add(
        self, position: int, keys: Sequence[str], values: Mapping[str, float], *, simulated: bool
    ) -> None:
        self.simulated |= simulated
        self._keys[position] = tuple(keys)
        self._values[position] = [values[name] for name in self._columns]
        for name in self._columns:
            if isinstance(value := values[name], Missing):
                self._reasons.setdefault(position, {}).setdefault(value.reason, []).append(name)

    def frame(self) -> pd.DataFrame:
        """Return the table. Its `attrs["run"]` say how it was made, as run.json does."""
        filled = sorted(self._keys)
        keys = pd.DataFrame([self._keys[i] for i in filled], columns=ROW_KEYS, dtype="str")
        frame = pd.concat([keys, pd.DataFrame(self._values[filled], columns=self._columns)], axis=1)
        frame.attrs["run"] = self._run()
        return frame

    def annotated(self, case: Case) -> pd.DataFrame:
        """Return the table of one case, with its notes as the frame's `attrs`."""
        frame = self.frame()
        frame.attrs |= {
            "missing": dict(self.missing()[["feature", "reason"]].to_numpy().tolist()),
            "flags": dict(case.flags),
            "assumptions": list(dict.fromkeys(case.assumptions)),
        }
        return frame

    def missing(self) -> pd.DataFrame:
        """Return the reason for every empty cell."""
        rows = [
            (*self._keys[position], name, reason)
            for position in sorted(self._reasons)
            for reason, names in self._reasons[position].items()
            for name in names
        ]
        return pd.DataFrame(rows, columns=[*ROW_KEYS, "feature", "reason"])

    def save(self, folder: Path, **provenance: Any) -> None:
        """Write the table last, so that it never stands beside another run's settings."""
        (folder / "features.csv").unlink(missing_ok=True)
        store.write_json(self._run() | provenance, folder / "run.json")
        save_table(dictionary(self.recipes), folder / "dictionary.csv")
        save_table(self.missing(), folder / "missing.csv")
        save_table(self.frame(), folder / "features.csv")

    def _run(self) -> dict[str, Any]:
        return {
            "format_version": RUN_FORMAT,
            "simulated": self.simulated,
            "versions": store.program(),
            "fingerprints": {recipe.name: recipe.fingerprint for recipe in self.recipes},
            "recipes": {recipe.name: recipe.to_table() for recipe in self.recipes},
        }


def save_table(frame: pd.DataFrame, path: Path) -> None:
    with store.atomic(path) as partial:
        write_table(frame, partial)
