"""Compiled loops: arrays in, arrays out.

Its modules import Numba, which is slow to load. So import one inside the function that calls it, or
import this package and write `kernels.mesh.widest(...)`, which loads the module on first use.

Numba checks no bounds, and compiles again for each dtype, layout and write flag. So each kernel has
one calling wrapper, which validates its arguments and passes one kind of array. A kernel calls only
kernels of its own file, because Numba's cache misses edits elsewhere. Index a stack of
matrices rather than iterate over it, or Numba forgets that each is contiguous.
"""

import logging
import sys
import threading
from collections.abc import Callable
from contextlib import suppress
from functools import cache, partial
from importlib import import_module
from importlib.util import find_spec
from typing import Any

logger = logging.getLogger(__name__)

_COMPILING = "Compiling the numerical code of this step: up to a minute, on first use only."
_NOT_KEPT = (
    "Compiling lobule's numerical code. Neither the install folder nor the home folder is "
    "writable, so every run will do so: set NUMBA_CACHE_DIR to a writable folder."
)
_notices: dict[Callable[..., Any], str] = {}


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` on its first call, say so, and keep the result for later runs.

    Use it as `@kernel`, or with Numba's options, as in `@kernel(fastmath={"reassoc", "contract"})`.
    Division by zero gives infinity or NaN, as in NumPy. Numba keeps the code in `NUMBA_CACHE_DIR`,
    else beside the source, else in the user's cache folder.
    """
    if function is None:
        return partial(kernel, **options)
    options = {"nogil": True, "error_model": "numpy"} | options
    try:
        compiled, notice = _numba().njit(function, cache=True, **options), _COMPILING
    except RuntimeError:  # Numba found no writable folder
        compiled, notice = _numba().njit(function, **options), _NOT_KEPT
    _notices[function] = notice
    return compiled


def inner(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Like `kernel`, for a function that only kernels call: it is compiled and kept within them.

    That is quicker to compile and to load. Called from Python, it is not compiled at all.
    """
    if function is None:
        return partial(inner, **options)
    return _numba().extending.register_jitable(error_model="numpy", **options)(function)


@cache
def _say_once(message: str) -> None:
    logger.warning(message)


@cache
def _numba() -> Any:
    """Import Numba, and listen for the event that it sends when it has no kept code to load."""
    import numba.extending
    from numba.core import event

    _spare_scipy()

    class Notice(event.Listener):
        def on_start(self, compiling: event.Event) -> None:
            if notice := _notices.get(compiling.data["dispatcher"].py_func):
                _say_once(notice)

        def on_end(self, compiling: event.Event) -> None:
            pass

    event.register("numba:compile", Notice())
    return numba


def _spare_scipy() -> None:
    """Keep Numba from importing SciPy's linear algebra, which is a sixth of a short run.

    It does so only to choose the inner loop of its `np.convolve`, and has its own for want of
    SciPy. Whatever else needs SciPy imports it when it is compiled. Another thread could not import
    SciPy meanwhile, so this is skipped if there is one.
    """
    if "scipy.linalg" in sys.modules or threading.active_count() > 1:
        return
    sys.modules["scipy.linalg"] = None  # type: ignore[assignment]
    try:
        with suppress(ImportError):
            import_module("numba.np.arraymath")
    finally:
        del sys.modules["scipy.linalg"]


def __getattr__(name: str) -> Any:
    if find_spec(f"{__name__}.{name}") is None:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return import_module(f"{__name__}.{name}")
