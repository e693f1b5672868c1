"""Loading a kernel's kept code without starting Numba's compiler, and compiling it only once.

Before it loads anything, Numba imports and registers all that it can compile, and SciPy's linear
algebra with it. That is a third of a short run. Kept code needs only Numba's memory allocator, and
a kernel that must be compiled after all starts the compiler itself.

Processes that lack the same kernel take turns, by a lock file beside its code. The first compiles
it, and the others load what that one kept.
"""

import gc
from collections.abc import Callable
from contextlib import ExitStack, suppress
from pathlib import Path
from typing import Any

from numba.core.caching import FunctionCache
from numba.core.compiler_lock import global_compiler_lock
from numba.core.runtime import rtsys

_PATIENCE_S = 60  # after which the holder of a lock is taken to be stuck


def keep_code(kernel: Any, on_missing: Callable[[], None]) -> None:
    """Give a kernel with `cache=True` our cache, which calls `on_missing` if it has no code.

    Numba has no public way to do so. If it stops reading `_cache`, its own cache stays in use.
    """
    kernel._cache = cache = _KeptCode(kernel.py_func, on_missing)
    load_or_compile = kernel.compile

    def in_turn(signature: Any) -> Any:
        with global_compiler_lock, cache.turn:
            return load_or_compile(signature)

    kernel.compile = in_turn


class _KeptCode(FunctionCache):
    """A cache that, when it lacks the code, holds the kernel's lock until `turn` is closed."""

    def __init__(self, function: Callable[..., Any], on_missing: Callable[[], None]) -> None:
        super().__init__(function)
        self.turn, self._on_missing = ExitStack(), on_missing
        self._lock = Path(self.cache_path, f"{function.__module__}.{function.__name__}.lock")

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        context = _Unrefreshed(target_context)
        if (code := super().load_overload(sig, context)) is not None:
            return code
        from filelock import FileLock

        self._on_missing()
        if gc.isenabled():  # what compiling makes stays in use until it ends
            gc.disable()
            self.turn.callback(gc.enable)
        with suppress(OSError, NotImplementedError):  # without the lock, it is only slower
            self.turn.enter_context(FileLock(self._lock).acquire(_PATIENCE_S, poll_interval=0.01))
        return super().load_overload(sig, context)


class _Unrefreshed:
    """Numba's context, but with a `refresh` that only starts the allocator."""

    def __init__(self, context: Any) -> None:
        self._context = context

    def refresh(self) -> None:
        rtsys.initialize(self._context)

    def __getattr__(self, name: str) -> Any:
        return getattr(self._context, name)
