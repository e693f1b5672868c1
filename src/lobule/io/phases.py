"""From the volumes of a dynamic series, in any format, to an exam that starts before contrast."""

import re
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.errors import InputError
from lobule.io.phase_names import marks_baseline, says_post

_SAMPLE_VOXELS = 100_000
_GAIN_STEP = 1.2
_STRONG_RISE, _STRONG_SHARE = 1.5, 0.001  # contrast shows in vessels, the heart and any tumor
_SHORTEST_EXAM_S = 20


@dataclass(frozen=True, eq=False)
class Phases:
    """Which volume is the pre-contrast phase, the user's times from it on, and what to note."""

    start: int
    times_s: NDArray[np.float64] | None
    assumptions: tuple[str, ...]
    flags: dict[str, str]


def parse_numbers(text: str, what: str, example: str) -> list[float]:
    """Read numbers that commas, semicolons or spaces separate, in brackets or not.

    >>> parse_numbers("[0, 90.5; 180]", "times", "0,90")
    [0.0, 90.5, 180.0]
    """
    try:
        return [float(word) for word in re.split(r"[\s,;]+", text.strip(" \t[]()"))]
    except ValueError:
        raise InputError(
            f"Cannot read the {what} {text[:80]!r}. Write it like {example}."
        ) from None


def select_phases(
    volumes: NDArray[Any], names: Sequence[str], times_s: Sequence[float] | None
) -> Phases:
    """Of several volumes before contrast, keep the last.

    The user's times settle which those are; or else the volumes' `names`; or else the images. The
    times may leave out the pre-contrast ones.
    """
    tissue, flags = tissue_sample(volumes), {}
    times = None if times_s is None else np.array(times_s, dtype=float).ravel()
    if times is not None and len(times) == len(volumes):
        start = max(int(np.count_nonzero(times <= 0)) - 1, 0)
        times = times[start:]
    else:
        start = 0 if marks_baseline(names) else _last_baseline(tissue)
        if times is not None and len(times) == len(volumes) - start - 1 and (times > 0).all():
            times = np.insert(times, 0, 0.0)
        if len(volumes) > 1 and says_post(names[0]) and _enhancing(tissue).max() < _STRONG_SHARE:
            raise InputError(
                f'The pre-contrast phase is missing: the first is "{names[0]}", and little '
                "enhances after it. Add it; or, if it is there, give every time with --times."
            )
        if start:
            flags["several baselines"] = (
                f"The first {start + 1} volumes look unenhanced, so the last of them is taken as "
                "the pre-contrast phase. If that is wrong, give every volume's time with --times."
            )
    if times is not None and 0 < times.max(initial=0) < _SHORTEST_EXAM_S:
        flags["short times"] = f"The last phase is at {times.max():g} s. Times are in seconds."
    notes = () if times is None else ("The phase times were given by the user.",)
    return Phases(start, times, notes, flags | _gain_doubts(tissue[start:]))


def _gain_doubts(tissue: NDArray[np.float64]) -> dict[str, str]:
    """Flag a change of gain. Fat barely enhances, so some tissue should stay level throughout."""
    low, high = np.percentile(tissue[1:] / tissue[:-1], (10, 90), axis=1).reshape(2, -1)
    jumps = np.flatnonzero((low > _GAIN_STEP) | (high < 1 / _GAIN_STEP))
    if not jumps.size:
        return {}
    return {
        "gain change": f"Nearly all tissue changes its signal at phase {jumps[0] + 1}, as when the "
        "scanner's gain was set again or a phase is out of order. Enhancement may be wrong."
    }


def _last_baseline(tissue: NDArray[np.float64]) -> int:
    """Count the steps before anything enhances, if the tissue as a whole clearly does later."""
    rise, strong = tissue.mean(axis=1) / tissue[0].mean() - 1, _enhancing(tissue)
    if rise.max() < 0.05:
        return 0
    begun = (rise > min(0.1 * rise.max(), 0.02)) | (strong > 0.1 * max(strong.max(), 0))
    return int(begun.argmax()) - 1


def _enhancing(tissue: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return each volume's share of voxels that rose strongly. Noise and motion cancel out."""
    ratio = tissue / tissue[0]
    return (ratio > _STRONG_RISE).mean(axis=1) - (ratio < 1 / _STRONG_RISE).mean(axis=1)


def tissue_sample(volumes: NDArray[Any]) -> NDArray[np.float64]:
    """Return a (volume, voxel) sample of the brighter voxels, chosen on all volumes alike."""
    step = max(1, round((volumes[0].size / _SAMPLE_VOXELS) ** (1 / 3)))
    sample = volumes[:, ::step, ::step, ::step].reshape(len(volumes), -1).astype(float)
    sample = sample[:, np.isfinite(sample).all(axis=0) & (sample > 0).all(axis=0)]
    if not sample.size:
        return np.ones((len(volumes), 1))
    level = np.exp(np.log(sample).mean(axis=0))
    return sample[:, level >= level.mean() * 0.999]
