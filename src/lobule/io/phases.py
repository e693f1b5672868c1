"""From the volumes of a dynamic series, in any format, to an exam that starts before contrast."""

import re
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.errors import InputError

_SAMPLE_VOXELS = 100_000
_GAIN_STEP = 1.2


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
    volumes: NDArray[Any], times_s: Sequence[float] | None
) -> tuple[int, NDArray[np.float64] | None, list[str]]:
    """Return which volume is the pre-contrast phase, the user's times from it on, and notes.

    Of several volumes before contrast, the last is kept. The user's times settle which those are,
    and may leave out the pre-contrast ones; without times, the images do.
    """
    times = None if times_s is None else np.array(times_s, dtype=float).ravel()
    if times is not None and len(times) == len(volumes):
        start = max(int(np.count_nonzero(times <= 0)) - 1, 0)
        times = times[start:]
    else:
        start = _last_baseline(volumes)
        if times is not None and len(times) == len(volumes) - start - 1 and (times > 0).all():
            times = np.insert(times, 0, 0.0)
    notes = [] if times is None else ["The phase times were given by the user."]
    if start:
        notes.append(
            f"The first {start + 1} volumes are before contrast. The last of them is the "
            "pre-contrast phase, and the earlier are left out."
        )
    return start, times, notes


def signal_doubts(volumes: NDArray[Any]) -> dict[str, str]:
    """Flag a change of gain. Fat barely enhances, so some tissue should stay level throughout."""
    tissue = _tissue(volumes)
    if not tissue.size:
        return {}
    low, high = np.percentile(tissue[1:] / np.maximum(tissue[:-1], 1e-12), (10, 90), axis=1)
    jumps = np.flatnonzero((low > _GAIN_STEP) | (high < 1 / _GAIN_STEP))
    if not jumps.size:
        return {}
    return {
        "gain change": f"Nearly all tissue changes its signal at phase {jumps[0] + 1}, as when the "
        "scanner's gain was set again or a phase is out of order. Enhancement may be wrong."
    }


def _last_baseline(volumes: NDArray[Any]) -> int:
    """Count the steps before the tissue as a whole starts to enhance, if it clearly does."""
    tissue = _tissue(volumes)
    if not tissue.size:
        return 0
    rise = tissue.mean(axis=1) / tissue[0].mean() - 1
    if rise.max() < 0.05:
        return 0
    return int(np.argmax(rise > min(0.1 * rise.max(), 0.02))) - 1


def _tissue(volumes: NDArray[Any]) -> NDArray[np.float64]:
    """Return a (volume, voxel) sample of the brighter voxels, chosen on all volumes alike."""
    step = max(1, round((volumes[0].size / _SAMPLE_VOXELS) ** (1 / 3)))
    sample = volumes[:, ::step, ::step, ::step].reshape(len(volumes), -1).astype(float)
    sample = sample[:, np.isfinite(sample).all(axis=0) & (sample > 0).all(axis=0)]
    level = np.log(sample).mean(axis=0)
    return sample[:, level >= np.log(np.exp(level).mean()) - 1e-9] if level.size else sample
