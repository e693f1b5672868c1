"""Running tasks in worker processes, so that one that hangs or crashes does not stop the rest."""

import logging
import os
import queue
import signal
import threading
import time
from collections.abc import Callable, Generator, Iterator, Sequence
from concurrent.futures import BrokenExecutor, ThreadPoolExecutor
from contextlib import contextmanager, suppress
from contextvars import ContextVar
from pathlib import Path
from typing import Any, TypeVar

import loky
import psutil

from lobule.startup import collect_seldom, postpone_imports

T = TypeVar("T")

_THREAD_SETTINGS = ("OMP", "OPENBLAS", "MKL", "NUMBA", "NUMEXPR")
_ONE_THREAD = {f"{name}_NUM_THREADS": "1" for name in _THREAD_SETTINGS} | {
    "VECLIB_MAXIMUM_THREADS": "1",
    "ITK_GLOBAL_DEFAULT_NUMBER_OF_THREADS": "1",
}
# glibc would hand freed memory back to the system, and fetch it again page by page for each exam.
_KEEP_MEMORY = {"MALLOC_MMAP_THRESHOLD_": str(2**25), "MALLOC_TRIM_THRESHOLD_": str(2**28)}
# Loading the libraries and kernels would otherwise pass for a leak, and restart the worker.
_ENVIRONMENT = _ONE_THREAD | _KEEP_MEMORY | {"LOKY_MAX_MEMORY_LEAK_SIZE": "3e9"}
_IDLE_S = 600  # a Dask worker outlives the run, and should get its memory back


class Lost(Exception):
    """A task whose worker hung or died. The message says which."""


class Worker:
    """One process with one thread, which is replaced when it is lost.

    A `quiet` one does not say that kernels are being compiled.
    """

    def __init__(self, *, quiet: bool = False) -> None:
        self._pool: Any = None
        self._quiet = quiet

    def call(self, timeout_s: float, function: Callable[..., T], *arguments: Any) -> T:
        if self._pool is None:
            given = (os.getpid(), self._quiet)
            self._pool = loky.ProcessPoolExecutor(
                1, timeout=_IDLE_S, env=_ENVIRONMENT, initializer=_follow, initargs=given
            )
        try:
            return self._pool.submit(function, *arguments).result(timeout_s)
        except TimeoutError:
            self.stop()
            raise Lost(
                f"It was stopped after {timeout_s:g} s. If it needs longer, raise --timeout."
            ) from None
        except BrokenExecutor:
            self.stop()
            raise Lost(
                "Its worker process died, most often for lack of memory. Try fewer --jobs."
            ) from None

    def stop(self) -> None:
        pool, self._pool = self._pool, None
        if pool is not None:
            pool.shutdown(kill_workers=True)


class Crew:
    """Workers that go from one list of tasks to the next, and so import each library only once.

    There are `jobs` of them; by default one per core, as far as memory allows.
    """

    def __init__(self, jobs: int | None) -> None:
        self._jobs, self._free_bytes = jobs, _free_bytes()
        self._members: list[tuple[Worker, ThreadPoolExecutor]] = []  # and who waits for each
        self.chores: list[Callable[[], object]] = []
        """What this process does once the next run has started, while it would only wait."""

    def run(
        self,
        function: Callable[..., T],
        tasks: Sequence[Any],
        *,
        bytes_each: float,
        timeout_s: float,
    ) -> Generator[tuple[int, T | Lost], None, None]:
        """Yield each task's position and result as it ends. A task needs `bytes_each` of memory.

        A task whose worker hangs or dies gives `Lost`. Any other exception ends the run, and so
        does closing the generator. The workers are then stopped.
        """
        if not tasks:
            return
        jobs = self._jobs or max(1, min(loky.cpu_count(), int(self._free_bytes / bytes_each)))
        self.dismiss(keep=jobs)
        while len(self._members) < min(jobs, len(tasks)):
            self._members.append((Worker(quiet=bool(self._members)), ThreadPoolExecutor(1)))
        waiting = iter(list(enumerate(tasks)))
        ended: queue.SimpleQueue[tuple[int, Any]] = queue.SimpleQueue()

        def serve(worker: Worker) -> None:
            for position, task in waiting:
                try:
                    result: Any = worker.call(timeout_s, function, task)
                except BaseException as error:
                    result = error
                ended.put((position, result))

        try:
            for worker, thread in self._members:
                thread.submit(serve, worker)
            while self.chores:
                self.chores.pop()()
            for _ in tasks:
                position, result = _next(ended)
                if isinstance(result, BaseException) and not isinstance(result, Lost):
                    raise result
                yield position, result
        except BaseException:
            list(waiting)  # so that no other task starts
            self.dismiss()
            raise

    def meanwhile(self, function: Callable[[], object], *, timeout_s: float) -> None:
        """Have a worker of the last run call `function`, whose outcome nobody waits for.

        It joins the next run when it has finished.
        """
        for worker, thread in self._members[-1:]:
            thread.submit(worker.call, timeout_s, function)

    def dismiss(self, *, keep: int = 0) -> None:
        """Stop all but `keep` of the workers, whatever they are doing."""
        leaving, self._members = self._members[keep:], self._members[:keep]
        for worker, thread in leaving:
            thread.shutdown(wait=False, cancel_futures=True)
            worker.stop()
        for worker, thread in leaving:
            thread.shutdown()
            worker.stop()  # in case it was only starting


_current: ContextVar[Crew | None] = ContextVar("crew", default=None)


@contextmanager
def local_crew(jobs: int | None) -> Iterator[Crew]:
    """Yield a crew that is dismissed after the block. A block inside another shares its crew."""
    if outer := _current.get():
        yield outer
        return
    token = _current.set(crew := Crew(jobs))
    try:
        yield crew
    finally:
        _current.reset(token)
        crew.dismiss()


def _next(waiting: queue.SimpleQueue[T]) -> T:
    """Wait in short spells, since on Windows Ctrl-C does not interrupt a wait."""
    while True:
        with suppress(queue.Empty):
            return waiting.get(timeout=0.2)


def _free_bytes() -> int:
    free = psutil.virtual_memory().available
    with suppress(OSError):  # a container's or batch job's limit, where there is one
        group = Path("/proc/self/cgroup").read_text("utf-8").rpartition("::")[2].strip()
        for level in (Path(group), *Path(group).parents):  # SLURM sets it on the job, not the task
            with suppress(OSError, ValueError):
                free = min(free, int(Path(f"/sys/fs/cgroup{level}/memory.max").read_bytes()))
    return free


def _follow(parent: int, quiet: bool) -> None:
    """Ignore Ctrl-C, which the parent handles, and exit when the parent does.

    A worker that lived on could write to a folder that another run has taken.
    """

    def watch() -> None:
        with suppress(psutil.Error):
            process = psutil.Process(parent)
            while process.status() != psutil.STATUS_ZOMBIE:
                time.sleep(0.1)
        os._exit(1)

    if quiet:
        logging.getLogger("lobule.kernels").setLevel(logging.ERROR)
    collect_seldom()
    postpone_imports()
    signal.signal(signal.SIGINT, signal.SIG_IGN)
    threading.Thread(target=watch, daemon=True).start()
