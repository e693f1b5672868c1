"""Model files: JSON that holds numbers and names, never code and never a patient's row."""

import json
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field, fields
from os import PathLike
from pathlib import Path
from typing import Any, Self

import numpy as np
import pandas as pd
from scipy.special import expit

from lobule.errors import InputError
from lobule.modeling import rules
from lobule.modeling.conditions import folded, spelled
from lobule.modeling.inputs import Input, average_readers, encode, levels
from lobule.modeling.keys import listed, patient_columns, refuse_duplicates, row_keys
from lobule.modeling.rows import Floats, Rows
from lobule.schema import plain_name
from lobule.version import __version__

FORMAT_VERSION = 1
FAR = 3
CHECK_ROWS = 3
SIMULATED = "The data is simulated: these results say nothing about real patients."

_RULES: dict[str, type] = {
    "fill": rules.Fill,
    "quantiles": rules.Quantiles,
    "harmonize": rules.Harmonize,
    "linear": rules.Linear,
    "fused": rules.Fused,
    "perceptron": rules.Perceptron,
    "radial": rules.Radial,
}


@dataclass(frozen=True, eq=False)
class Outcome:
    """The model of one target. `low` and `high` bound each input's training values.

    `most_missing` is the largest share of inputs that a training row lacked.
    """

    target: str
    inputs: tuple[Input, ...]
    predictor: rules.Predictor
    low: Floats
    high: Floats
    most_missing: float
    validation: dict[str, Any]

    @classmethod
    def of(
        cls,
        target: str,
        trained: rules.Predictor,
        rows: Rows,
        inputs: Sequence[Input],
        validation: dict[str, Any],
    ) -> Self:
        """Keep only the selected inputs. Their ranges are rounded outwards, to show nobody's."""
        X = rows.X[:, trained.columns]
        low, high = np.fmin.reduce(X), np.fmax.reduce(X)
        step = 10.0 ** np.floor(np.log10(high - low) - 1.5)
        low, high = (np.ceil(low / step) - 1) * step, (np.floor(high / step) + 1) * step
        parts = (trained.prepare, trained.harmonize, trained.scorer, trained.threshold)
        predictor = rules.Predictor(np.arange(X.shape[1]), *parts)
        used = tuple(inputs[column] for column in trained.columns)
        return cls(
            target, used, predictor, low, high, float(np.isnan(X).mean(axis=1).max()), validation
        )

    @np.errstate(over="ignore", invalid="ignore")
    def predict(self, X: Floats, scanners: Any, recipes: Iterable[str] = ()) -> pd.DataFrame:
        """Score rows, except those that lack all inputs, or many and more than any trained on.

        Many is over half, or all that one of the `recipes` gives.
        A row is outside the training range if a tenth of its inputs are, or if one lies beyond
        the range by more than `FAR` times the range's width.
        """
        names, missing = np.array(list(map(str, self.inputs))), np.isnan(X)
        excess = np.fmax(self.low - X, X - self.high) / (self.high - self.low)
        outside = ((excess > 0).mean(axis=1) >= 0.1) | (excess > FAR).any(axis=1)
        many = missing.mean(axis=1) > 0.5
        for recipe in recipes:
            own = np.char.startswith(names, f"{recipe}.")
            many |= missing[:, own].all(axis=1) & own.any()
        blank = missing.all(axis=1) | (many & (missing.mean(axis=1) > self.most_missing))
        chance = np.where(blank, np.nan, expit(self.predictor(X, scanners)))
        notes: list[list[str]] = [[] for _ in X]
        for row in np.flatnonzero(outside):
            worst = np.argsort(-excess[row])[: np.count_nonzero(excess[row] > 0)]
            notes[row].append(f"Outside the training range: {listed(names[worst], 3)}.")
        for row in np.flatnonzero(missing.any(axis=1)):
            fate = "Too many inputs are missing" if np.isnan(chance[row]) else "Imputed"
            notes[row].append(f"{fate}: {listed(names[missing[row]], 3)}.")
        if harmonize := self.predictor.harmonize:
            for row in np.flatnonzero(~np.isin(scanners, harmonize.scanners)):
                notes[row].append("Unseen scanner: not harmonized.")
        called = pd.Series(chance >= self.predictor.threshold, dtype="Int64")
        return pd.DataFrame(
            {
                "target": self.target,
                "probability": chance,
                "predicted": called.mask(np.isnan(chance)),
                "outside_training_range": outside,
                "inputs_outside": (excess > 0).sum(axis=1),
                "notes": [" ".join(each) for each in notes],
            }
        )

    def replay(self, X: Floats) -> Floats:
        known = self.predictor.harmonize.scanners if self.predictor.harmonize else ()
        return self.predictor(X, np.resize(np.array([*known, ""]), len(X)))

    def to_table(self) -> dict[str, Any]:
        shares = np.random.default_rng(0).uniform(size=(CHECK_ROWS, len(self.inputs)))
        synthetic = self.low + shares * (self.high - self.low)
        return {
            "target": self.target,
            "validation": self.validation,
            "threshold": self.predictor.threshold,
            "inputs": [vars(each) for each in self.inputs],
            "low": self.low.tolist(),
            "high": self.high.tolist(),
            "most_missing": self.most_missing,
            "prepare": _rule_table(self.predictor.prepare),
            "harmonize": self.predictor.harmonize and _rule_table(self.predictor.harmonize),
            "scorer": _rule_table(self.predictor.scorer),
            "check": {"synthetic": synthetic.tolist(), "log_odds": self.replay(synthetic).tolist()},
        }

    @classmethod
    def from_table(cls, table: dict[str, Any]) -> Self:
        inputs = tuple(Input(**each) for each in table["inputs"])
        _typed([each.column for each in inputs], str)
        _typed([each.level for each in inputs], str | None)
        width, harmonize = len(inputs), table["harmonize"]
        threshold, most_missing = _floats([table["threshold"], table["most_missing"]], (2,))
        predictor = rules.Predictor(
            np.arange(width),
            _rule(table["prepare"], width),
            None if harmonize is None else _rule(harmonize, width),
            _rule(table["scorer"], width),
            float(threshold),
        )
        low, high = _floats([table["low"], table["high"]], (2, width))
        if not (width and 0 <= threshold <= 1 and (high - low > 0).all()):
            raise ValueError("its threshold or its ranges are impossible")
        target, validation = str(table["target"]), table["validation"]
        outcome = cls(target, inputs, predictor, low, high, float(most_missing), validation)
        replayed = outcome.replay(_floats(table["check"]["synthetic"], (CHECK_ROWS, width)))
        expected = _floats(table["check"]["log_odds"], replayed.shape)
        if replayed.ndim != 1 or not np.allclose(replayed, expected, rtol=1e-9, atol=1e-9):
            raise ValueError("it no longer gives its own check results")
        return outcome


@dataclass(frozen=True, eq=False)
class Model:
    """A saved model: one `Outcome` per target, and the settings that made its features.

    `recipes` and their `fingerprints` are empty if the training table did not come from lobule.
    """

    outcomes: tuple[Outcome, ...]
    scanner: str | None = None
    protocol: dict[str, Any] = field(default_factory=dict)
    recipes: dict[str, Any] = field(default_factory=dict)
    fingerprints: dict[str, str] = field(default_factory=dict)
    simulated: bool = False

    @property
    def columns(self) -> list[str]:
        """The columns that a table needs."""
        used = [each.column for outcome in self.outcomes for each in outcome.inputs]
        return list(dict.fromkeys(used + ([self.scanner] if self.scanner else [])))

    def predict(self, table: pd.DataFrame, *, ids: Sequence[str] = ()) -> pd.DataFrame:
        """Return each lesion's probability of each target. Readers are averaged, as in training."""
        table = self._renamed(table.reset_index(drop=True))
        patient = patient_columns(table.drop(columns=self.columns), ids)
        keys = row_keys(table, next(iter(patient), None))
        refuse_duplicates(keys, "table", "Remove the copies, or add a lesion or exam column.")
        parts = []
        for outcome in self.outcomes:
            lesions, X = average_readers(keys, encode(table, outcome.inputs))
            rows = table.loc[lesions.index]
            scanners = rows[self.scanner].map(spelled).to_numpy(str) if self.scanner else None
            scored = outcome.predict(X, scanners, self.recipes)
            _note_new_levels(scored, rows, outcome.inputs)
            parts.append(pd.concat([lesions.reset_index(drop=True), scored], axis=1))
        predictions = pd.concat(parts, ignore_index=True)
        return predictions.assign(simulated=True) if self.simulated else predictions

    def _renamed(self, table: pd.DataFrame) -> pd.DataFrame:
        loosely = {plain_name(column): column for column in table.columns}
        found = {c: c if c in table.columns else loosely.get(plain_name(c)) for c in self.columns}
        if lacking := [repr(column) for column, name in found.items() if name is None]:
            raise InputError(
                f"The table lacks {len(lacking)} of the model's {len(found)} columns: "
                f"{listed(lacking, 5)}. Extract with the model's recipe, and give any clinical "
                "columns with --clinical TABLE."
            )
        return table.rename(columns={name: column for column, name in found.items()})

    def to_table(self) -> dict[str, Any]:
        return {
            "format": "lobule model",
            "format_version": FORMAT_VERSION,
            "lobule_version": __version__,
            "simulated": self.simulated,
            "notice": SIMULATED if self.simulated else "For research, not for diagnosis.",
            "protocol": self.protocol,
            "recipes": self.recipes,
            "fingerprints": self.fingerprints,
            "scanner": self.scanner,
            "outcomes": [outcome.to_table() for outcome in self.outcomes],
        }


def _note_new_levels(scored: pd.DataFrame, rows: pd.DataFrame, inputs: Sequence[Input]) -> None:
    for column in dict.fromkeys(each.column for each in inputs if each.level is not None):
        known = ["", *(folded(each.level or "") for each in inputs if each.column == column)]
        new = ~levels(rows[column]).isin(known).to_numpy()
        scored.loc[new, "outside_training_range"] = True
        scored.loc[new, "notes"] = (scored.notes[new] + f" Unseen value of {column}.").str.strip()


def _rule_table(rule: Any) -> dict[str, Any]:
    kind = next((kind for kind, cls in _RULES.items() if type(rule) is cls), None)
    if kind is None:
        raise InputError(f"A {type(rule).__name__} cannot be saved. Use lobule's own estimators.")
    values = {f.name: np.asarray(getattr(rule, f.name)).tolist() for f in fields(rule)}
    return {"kind": kind} | values


def _rule(table: dict[str, Any], width: int) -> Any:
    """Read a rule for `width` inputs."""
    cls = _RULES[table["kind"]]

    def read(annotation: Any, value: Any) -> Any:
        if annotation in (Floats, float):
            return _floats(value) if annotation == Floats else float(_floats(value, ()))
        return annotation(value)

    rule = cls(**{f.name: read(f.type, table[f.name]) for f in fields(cls)})
    if isinstance(rule, rules.Columnwise) and {len(part) for part in vars(rule).values()} != {
        width
    }:
        raise ValueError("its parts differ in length")
    if isinstance(rule, rules.Harmonize) and _typed(rule.scanners, str):
        _floats([rule.gain, rule.offset], (2, len(rule.scanners), width))
    return rule


def _floats(value: Any, shape: tuple[int, ...] | None = None) -> Floats:
    array = np.array(value, dtype=float)
    if not np.isfinite(array).all() or shape not in (None, array.shape):
        raise ValueError("numbers are missing")
    return array


def _typed(values: Any, kind: Any) -> Any:
    if not all(isinstance(value, kind) for value in values):
        raise TypeError("a setting is of the wrong type")
    return values


def load_model(path: str | PathLike[str]) -> Model:
    """Read a `model.json`, or the one in a folder, and check that it predicts as it did."""
    path = Path(path, "model.json") if Path(path).is_dir() else Path(path)
    try:
        table = json.loads(path.read_bytes())
    except OSError as error:
        raise InputError(f"Cannot read the model {path}: {error.strerror}.") from None
    except (ValueError, RecursionError):
        table = None
    if not isinstance(table, dict) or table.get("format") != "lobule model":
        raise InputError(f"{path} is not a lobule model. Give the model.json that evaluate wrote.")
    if table.get("format_version") != FORMAT_VERSION:
        raise InputError(
            f"{path} has format version {table.get('format_version')}, and this lobule reads "
            f"version {FORMAT_VERSION}. Upgrade lobule."
        )
    try:
        with np.errstate(over="raise", divide="raise", invalid="raise"):
            outcomes = tuple(Outcome.from_table(each) for each in table["outcomes"])
        if not outcomes:
            raise ValueError("it predicts nothing")
        settings = [table[key] for key in ("protocol", "recipes", "fingerprints")]
        protocol, recipes, fingerprints = _typed(settings, dict)
        _typed(recipes.values(), dict)
        harmonized = any(each.predictor.harmonize for each in outcomes)
        (scanner,) = _typed([table["scanner"]], str if harmonized else str | None)
        return Model(outcomes, scanner, protocol, recipes, fingerprints, bool(table["simulated"]))
    except (ArithmeticError, AttributeError, LookupError, TypeError, ValueError) as error:
        raise InputError(
            f"The model {path} is damaged or was edited ({error}). Restore it, or train it again."
        ) from None
