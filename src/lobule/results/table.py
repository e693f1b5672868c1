"""Feature rows into a table, and the files that go with it."""

from collections.abc import Mapping, Sequence
from typing import TYPE_CHECKING, Any

import numpy as np

from lobule.features.case import Case
from lobule.recipes import Recipe
from lobule.recipes.recipe import dictionary_rows
from lobule.recipes.voxels import voxel_sizes
from lobule.results import store
from lobule.results.folder import FORMAT, ResultFolder
from lobule.schema import ROW_KEYS, Missing

if TYPE_CHECKING:
    import pandas as pd


class TableBuilder:
    """Up to `n_rows` rows of features, kept as one array however many there are.

    Only `frame` needs pandas, which is slow to load.
    """

    def __init__(self, recipes: Sequence[Recipe], n_rows: int, *, simulated: bool = False) -> None:
        self.recipes = recipes
        self.simulated = simulated
        self.notes: dict[str, Any] = {}
        self._columns = [feature.name for recipe in recipes for feature in recipe.describe()]
        self._values = np.full((n_rows, len(self._columns)), np.nan)
        self._keys: list[tuple[str, ...]] = []
        self._reasons: list[dict[str, list[str]]] = []

    def add(self, keys: Sequence[str], values: Mapping[str, float]) -> None:
        self._values[len(self._keys)] = [values[name] for name in self._columns]
        self._keys.append(tuple(keys))
        self._reasons.append({})
        for name in self._columns:
            if isinstance(value := values[name], Missing):
                self._reasons[-1].setdefault(value.reason, []).append(name)

    def annotate(self, case: Case) -> None:
        """Keep the `notes` of the table's one case."""
        self.notes = {
            "missing": {name: reason for *_, name, reason in self._missing()},
            "voxel_mm": voxel_sizes(case.exam),
            "flags": dict(case.flags),
            "assumptions": list(dict.fromkeys(case.assumptions)),
        }

    def row(self, index: int) -> dict[str, float]:
        return dict(zip(self._columns, self._values[index].tolist(), strict=True))

    def frame(self) -> "pd.DataFrame":
        """Return the table. Its `attrs` hold the `notes`, and as "run" what run.json does."""
        import pandas as pd

        keys = pd.DataFrame(self._keys, columns=ROW_KEYS, dtype="str")
        values = pd.DataFrame(self._values[: len(keys)], columns=self._columns)
        frame = pd.concat([keys, values], axis=1)
        frame.attrs = {"run": self._run()} | self.notes
        return frame

    def save(self, folder: ResultFolder, **provenance: Any) -> None:
        """Write the table last, so that it never stands beside another run's settings."""
        folder.features.unlink(missing_ok=True)
        store.write_json(self._run() | provenance, folder.run)
        store.save_rows(*dictionary_rows(self.recipes), folder.dictionary)
        store.save_rows([*ROW_KEYS, "feature", "reason"], self._missing(), folder.missing)
        rows = ([*keys, *self._values[i].tolist()] for i, keys in enumerate(self._keys))
        store.save_rows([*ROW_KEYS, *self._columns], rows, folder.features)

    def _missing(self) -> list[tuple[str, ...]]:
        """Return the keys, feature and reason of every empty cell."""
        return [
            (*keys, name, reason)
            for keys, reasons in zip(self._keys, self._reasons, strict=True)
            for reason, names in reasons.items()
            for name in names
        ]

    def _run(self) -> dict[str, Any]:
        return {
            "format_version": FORMAT,
            "simulated": self.simulated,
            "versions": store.program(),
            "fingerprints": {recipe.name: recipe.fingerprint for recipe in self.recipes},
            "recipes": {recipe.name: recipe.to_table() for recipe in self.recipes},
        }
