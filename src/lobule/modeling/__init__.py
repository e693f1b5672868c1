"""Prediction from tables: estimators, validation and model files.

The public names load on first use, so reading a model file does not import scikit-learn.
"""

from importlib import import_module
from typing import Any

_HOMES = {
    "adaptive": ["AdaptiveRidge"],
    "binormal": ["fit_binormal"],
    "combat": ["ComBat"],
    "frozen": ["Model", "load_model"],
    "fusion": ["Fusion"],
    "linear": ["Lda", "Logistic"],
    "networks": ["Network", "NetworkSearch"],
    "pipeline": ["Pipeline"],
    "prepare": ["Impute", "RankNormal"],
    "protocol": ["Protocol", "load_protocol"],
    "rows": ["Rows"],
    "schemes": ["Holdout", "KFold", "LeaveOneOut"],
    "search": ["FloatingSearch", "GeneticSearch", "WrapperSearch"],
    "selection": ["AucFilter", "CovFilter", "IccFilter", "Lasso", "SpearmanFilter", "VifFilter"],
    "smote": ["Smote"],
    "statistics": ["auc", "delong_test", "delong_variance"],
    "univariate": ["BestPerFamily", "Reliable"],
    "validation": ["validate"],
}
_MODULES = {name: module for module, names in _HOMES.items() for name in names}

__all__ = list(_MODULES)


def __getattr__(name: str) -> Any:
    if name not in _MODULES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(import_module(f"{__name__}.{_MODULES[name]}"), name)
