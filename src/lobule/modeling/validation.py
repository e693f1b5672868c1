"""Training on some patients and scoring the others."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, replace
from functools import cached_property, partial
from typing import Any

import numpy as np
from scipy.special import expit

from lobule.modeling.pipeline import Pipeline
from lobule.modeling.rows import Floats, Indices, Labels, Rows
from lobule.modeling.rules import Predictor
from lobule.modeling.schemes import Scheme
from lobule.modeling.statistics import (
    REUSE,
    Z_95,
    auc,
    auc_trials,
    normal_p,
    paired_variance,
    ranks,
    wilson,
)


@dataclass(frozen=True, eq=False)
class Fold:
    """The held-out rows of one split, their log odds, and what training chose."""

    held: Indices
    scores: Floats
    threshold: float
    columns: Indices
    survivors: tuple[int, ...] = ()

    @classmethod
    def of(cls, predictor: Predictor, rows: Rows, held: Labels) -> "Fold":
        tested = rows.take(held)
        scores = predictor(tested.X, tested.scanners)
        chosen = (predictor.threshold, predictor.columns, predictor.survivors)
        return cls(np.flatnonzero(held), scores, *chosen)


@dataclass(frozen=True, eq=False)
class Validation:
    """Held-out scores. The AUC is the mean over folds, or that of all scores if `pooled`."""

    rows: Rows
    folds: Sequence[Fold]
    pooled: bool = False

    @cached_property
    def sets(self) -> list[tuple[Labels, Floats]]:
        """The labels and scores of each set of rows that has an AUC of its own."""
        if self.pooled:
            return [(self.rows.y[self.held], self.scores)]
        sets = [(self.rows.y[fold.held], fold.scores) for fold in self.folds]
        return [(y, scores) for y, scores in sets if y.any() and not y.all()]

    @cached_property
    def aucs(self) -> Floats:
        return np.array([auc(y, scores) for y, scores in self.sets])

    @property
    def auc(self) -> float:
        return float(self.aucs.mean())

    @cached_property
    def held(self) -> Indices:
        """The row of each held-out score, fold after fold."""
        return np.concatenate([fold.held for fold in self.folds])

    @cached_property
    def scores(self) -> Floats:
        return np.concatenate([fold.scores for fold in self.folds])

    @cached_property
    def thresholds(self) -> Floats:
        return np.concatenate([np.full(fold.held.size, fold.threshold) for fold in self.folds])

    @cached_property
    def tested(self) -> Indices:
        """The rows that were held out at least once."""
        return np.unique(self.held)

    def per_row(self, values: Floats) -> Floats:
        """Average one value per held-out score over each tested row."""
        return np.bincount(self.held, values)[self.tested] / np.bincount(self.held)[self.tested]

    @cached_property
    def probabilities(self) -> Floats:
        return self.per_row(expit(self.scores))

    @cached_property
    def standings(self) -> Floats:
        """Each tested row's mean rank within its fold, which no fold's calibration can shift."""
        if self.pooled:
            return self.per_row(self.scores)
        within = [(ranks(fold.scores) - 0.5) / fold.held.size for fold in self.folds]
        return self.per_row(np.concatenate(within))

    @property
    def inflation(self) -> float:
        """One split scores patients who trained nothing; several reuse every patient."""
        return REUSE if len(self.folds) > 1 else 1.0

    @cached_property
    def _trials(self) -> float:
        y, groups = self.rows.y[self.tested], self.rows.groups[self.tested]
        return auc_trials(y, self.standings, groups) / self.inflation

    def interval(self) -> tuple[float, float]:
        """Return the AUC's 95 % interval, which narrows with patients and not with repeats."""
        return wilson(self.auc, self._trials)

    def chance_p(self) -> float:
        """Return the p-value against an AUC of 0.5; it is under 0.05 if the interval is clear."""
        return normal_p(self.auc - 0.5, 0.25 / self._trials)

    def among(self, rows: Labels) -> "Validation":
        """Return the same models' scores of these rows alone."""
        folds = [
            replace(fold, held=fold.held[rows[fold.held]], scores=fold.scores[rows[fold.held]])
            for fold in self.folds
        ]
        return replace(self, folds=folds)

    def against(self, other: "Validation") -> dict[str, Any]:
        """Return this AUC less that of `other` on the same folds, with DeLong's paired test."""
        y, groups = self.rows.y[self.tested], self.rows.groups[self.tested]
        variance = self.inflation * paired_variance(y, self.standings, other.standings, groups)
        difference, half = self.auc - other.auc, Z_95 * variance**0.5
        return {
            "difference": difference,
            "difference_ci": [difference - half, difference + half],
            "p": normal_p(difference, variance),
        }


def _fold(pipeline: Pipeline, rows: Rows, held: Labels) -> Fold:
    return Fold.of(pipeline.learn(rows.take(~held)), rows, held)


def validate(
    pipeline: Pipeline,
    rows: Rows,
    scheme: Scheme,
    *,
    splits: Sequence[Labels] | None = None,
    each: Callable[..., Any] = map,
) -> Validation:
    """Train the whole pipeline afresh for each split, and score the rows that it held out.

    `splits` fixes the held-out rows in place of the scheme's own; `each` works like `map`.
    """
    splits = scheme.splits(rows) if splits is None else splits
    return Validation(rows, list(each(partial(_fold, pipeline, rows), splits)), scheme.pooled)
