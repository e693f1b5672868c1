"""Quantitative breast MRI, for research and not for diagnosis.

The public names load on first use, so importing lobule costs nothing.
"""

from importlib import import_module
from typing import Any

from lobule.version import __version__

_HOMES = {
    "InputError": "errors",
    "Recipe": "recipes",
    "analyze": "workflows.analyze",
    "demo": "workflows.demo",
    "evaluate": "workflows.evaluate",
    "extract": "workflows.extract",
    "fit_tofts": "imaging.kinetics.tofts",
    "ibsi": "workflows.radiomics",
    "load_exam": "io.exam",
    "load_model": "modeling.frozen",
    "predict": "workflows.predict",
    "radiomics": "workflows.radiomics",
    "run_cohort": "workflows.cohort",
    "scan": "workflows.scan",
    "stability": "workflows.stability",
    "study": "workflows.study",
    "texture_maps": "workflows.radiomics",
}

__all__ = ["__version__"]
__all__ += _HOMES


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module 'lobule' has no attribute {name!r}")
    return getattr(import_module(f"lobule.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return sorted(__all__)
