"""The decorators that compile a kernel with Numba."""

import logging
from collections.abc import Callable
from functools import cache, partial
from typing import Any

logger = logging.getLogger(__name__)

_COMPILING = "Compiling the numerical code of this step: some seconds, on first use only."
_NOT_KEPT = (
    "Compiling lobule's numerical code. Neither the install folder nor the home folder is "
    "writable, so every run will do so: set NUMBA_CACHE_DIR to a writable folder."
)
_TESTED_NUMBA = (0, 62), (0, 68)  # the oldest and the newest on which `compiler` was tested
_DEFAULTS = {"error_model": "numpy", "no_cfunc_wrapper": True}

OPTIONS: dict[Callable[..., Any], dict[str, Any]] = {}
"""Numba's options for each function that a kernel may call."""
_notices: dict[Callable[..., Any], str] = {}


def kernel(function: Callable[..., Any] | None = None, /, **options: Any) -> Any:
    """Compile `function` on its first call, say so, and keep the result for later runs.

    Use it as `@kernel`, or with Numba's options, as in `@kernel(fastmath={"reassoc", "contract"})`.
    Division by zero gives infinity or NaN, as in NumPy. Numba keeps the code in `NUMBA_CACHE_DIR`,
    else beside the source, else in the user's cache folder.
    """
    if function is None:
        return partial(kernel, **options)
    from lobule.kernels.loading import keep_code

    OPTIONS[function] = _DEFAULTS | options
    options = {"nogil": True, "pipeline_class": _compiler} | OPTIONS[function]
    try:
        compiled, notice = _numba().njit(function, cache=True, **options), _COMPILING
        keep_code(compiled, partial(_say_once, notice))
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
    OPTIONS[function] = _DEFAULTS | options
    return _numba().extending.register_jitable(**OPTIONS[function])(function)


def _compiler(*state: Any) -> Any:
    """Return lobule's quicker compiler, or Numba's own with a release that it may not suit."""
    oldest, newest = _TESTED_NUMBA
    if oldest <= _numba().version_info.short <= newest:
        from lobule.kernels.compiler import Pipeline

        return Pipeline(*state)
    return _numba().core.compiler.Compiler(*state)


@cache
def _say_once(message: str) -> None:
    logger.warning(message)


@cache
def _numba() -> Any:
    """Import Numba, and listen for the event that it sends when it has no kept code to load."""
    import numba.extending
    from numba.core import event

    class Notice(event.Listener):
        def on_start(self, compiling: event.Event) -> None:
            if notice := _notices.get(compiling.data["dispatcher"].py_func):
                _say_once(notice)

        def on_end(self, compiling: event.Event) -> None:
            pass

    event.register("numba:compile", Notice())
    return numba
