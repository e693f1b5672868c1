"""Work that the processes which are lobule's own can spare themselves."""

import atexit
import gc
import sys
from importlib import import_module
from types import ModuleType
from typing import Any

_NEW_OBJECTS = 500_000  # between two collections; Python's own choice is 700 to 2,000
_NAMED_BY_SCIPY = ("numpy.f2py", "numpy.testing", "scipy.linalg")


def collect_seldom() -> None:
    """Look for cycles less often, and not at all while the process ends.

    Importing and compiling make millions of objects that all stay in use. Searching them again
    and again takes a tenth of a command's time, and a fifth of its first run's.
    """
    gc.set_threshold(_NEW_OBJECTS)
    atexit.register(gc.freeze)


def postpone_imports() -> None:
    """Load on first use what SciPy's image filters only name. It is most of their loading time."""
    for name in _NAMED_BY_SCIPY:
        if name not in sys.modules:
            package, _, own = name.rpartition(".")
            setattr(import_module(package), own, _Postponed(name))


class _Postponed(ModuleType):
    """Stands in its package until the module is imported, which then takes its place."""

    def __getattr__(self, name: str) -> Any:
        return getattr(import_module(self.__name__), name)
