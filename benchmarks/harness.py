"""What a benchmark file needs: call `compare` once per workload, and end with `finish()`.

from harness import compare, finish

compare(
    "Sort a million numbers",
    ours=lambda: our_sort(numbers),
    peer="NumPy",
    theirs=lambda: np.sort(numbers),
    check=np.testing.assert_array_equal,
    must=2,
    goal=4,
)
finish()
"""

import resource
import sys
import time
from collections.abc import Callable
from statistics import median
from typing import Any, NoReturn

_ROW = "{:<52} {:>9}  {:<18} {:>9} {:>8} {:>5} {:>5}  {}"
_ENOUGH_S = 2.0  # quick workloads repeat until they have taken this long
_MAX_REPEATS = 101

_verdicts: list[str] = []


def compare(
    workload: str,
    *,
    ours: Callable[[], Any],
    peer: str,
    theirs: Callable[[], Any],
    check: Callable[[Any, Any], object],
    must: float,
    goal: float,
    repeats: int = 3,
) -> None:
    """Print the median CPU time of `ours` and `theirs`, run in turn, with child processes.

    A first run of each warms it up and gives the answers for `check(ours, theirs)`, which raises
    AssertionError if they disagree. `repeats=0` times that first run instead.
    """
    if not _verdicts:
        print(_ROW.format("Workload", "lobule", "Peer", "", "Ratio", "Must", "Goal", "").rstrip())
    (our_s, our_answer), (their_s, their_answer) = _timed(ours), _timed(theirs)
    try:
        check(our_answer, their_answer)
    except AssertionError as error:
        _verdicts.append("DISAGREES")
        print(f"{workload}: DISAGREES with {peer}: {error}", flush=True)
        return
    del our_answer, their_answer
    times: list[tuple[float, float]] = []
    while len(times) < repeats or (
        0 < len(times) < _MAX_REPEATS and sum(map(sum, times)) < _ENOUGH_S
    ):
        times.append((_timed(ours)[0], _timed(theirs)[0]))
    if times:
        our_s, their_s = map(median, zip(*times, strict=True))
    ratio = their_s / our_s
    _verdicts.append("goal" if ratio >= goal else "must" if ratio >= must else "TOO SLOW")
    cells = (_duration(our_s), peer, _duration(their_s), f"{ratio:.1f}x", f"{must}x", f"{goal}x")
    print(_ROW.format(workload, *cells, _verdicts[-1]), flush=True)


def finish() -> NoReturn:
    """Exit with status 1 if an answer disagreed or a ratio was below its Must."""
    sys.exit(not set(_verdicts) <= {"must", "goal"})


def _timed(function: Callable[[], Any]) -> tuple[float, Any]:
    start = _cpu_s()
    answer = function()
    return _cpu_s() - start, answer


def _cpu_s() -> float:
    children = resource.getrusage(resource.RUSAGE_CHILDREN)
    return time.process_time() + children.ru_utime + children.ru_stime


def _duration(seconds: float) -> str:
    return f"{seconds * 1000:.3g} ms" if seconds < 0.9995 else f"{seconds:.3g} s"
