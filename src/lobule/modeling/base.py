"""The three kinds of estimator, and their scikit-learn interface.

Each has one method of its own, `learn`, which returns a rule and changes nothing. `fit` checks its
input and keeps that rule; validation calls `learn` directly, on rows that were checked once.
"""

from typing import Any, Self

import numpy as np
from scipy.special import expit
from sklearn.base import BaseEstimator, ClassifierMixin, OneToOneFeatureMixin, TransformerMixin
from sklearn.feature_selection import SelectorMixin
from sklearn.utils import ClassifierTags, Tags
from sklearn.utils.multiclass import check_classification_targets
from sklearn.utils.validation import check_is_fitted, validate_data

from lobule.errors import InputError
from lobule.modeling.rows import Floats, Indices, Labels, Rows
from lobule.modeling.rules import Columnwise, Scorer


class Preparer(OneToOneFeatureMixin, TransformerMixin, BaseEstimator):
    """Fills gaps and rescales each column, without the labels."""

    def learn(self, X: Floats) -> Columnwise:
        raise NotImplementedError

    def fit(self, X: Any, y: Any = None) -> Self:
        self.rule_ = self.learn(validate_data(self, X, dtype=float, ensure_all_finite="allow-nan"))
        return self

    def transform(self, X: Any) -> Floats:
        check_is_fitted(self)
        X = validate_data(self, X, dtype=float, ensure_all_finite="allow-nan", reset=False)
        return self.rule_(X)

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.input_tags.allow_nan = True
        return tags


class Supervised(BaseEstimator):
    """Learns from two classes. `groups` names each row's patient, to keep inner folds apart."""

    def _rows(self, X: Any, y: Any, groups: Any) -> Rows:
        X, y = validate_data(self, X, y, dtype=float)
        check_classification_targets(y)
        self.classes_, labels = np.unique(y, return_inverse=True)
        if self.classes_.size != 2:
            raise InputError(
                f"Only binary classification is supported. The labels hold {self.classes_.size} "
                "class(es); compare one class with the rest."
            )
        return Rows.of(X, labels, groups, getattr(self, "feature_names_in_", None))

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.target_tags.required = True
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags


class Selector(SelectorMixin, Supervised):
    """Chooses columns, at least one."""

    def learn(self, rows: Rows) -> Indices:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self.columns_ = self.learn(self._rows(X, y, groups))
        return self

    def _get_support_mask(self) -> Labels:
        check_is_fitted(self)
        return np.isin(np.arange(self.n_features_in_), self.columns_)


class Classifier(ClassifierMixin, Supervised):
    """Gives the log odds of the later of two classes."""

    def learn(self, rows: Rows) -> Scorer:
        raise NotImplementedError

    def fit(self, X: Any, y: Any, groups: Any = None) -> Self:
        self.rule_ = self.learn(self._rows(X, y, groups))
        return self

    def decision_function(self, X: Any) -> Floats:
        check_is_fitted(self)
        return self.rule_(validate_data(self, X, dtype=float, reset=False))

    def predict_proba(self, X: Any) -> Floats:
        log_odds = self.decision_function(X)
        return expit(np.column_stack([-log_odds, log_odds]))

    def predict(self, X: Any) -> Any:
        positive = self.decision_function(X) > 0
        return self.classes_[positive.astype(int)]

    def __sklearn_tags__(self) -> Tags:
        tags = super().__sklearn_tags__()
        tags.classifier_tags = ClassifierTags(multi_class=False)
        return tags
