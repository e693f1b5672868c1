"""The spoiled gradient echo signal, and the concentration of contrast agent behind it."""

import numpy as np
from numpy.typing import ArrayLike, NDArray


def spgr_signal(
    t10_ms: ArrayLike,
    concentration_mm: ArrayLike = 0.0,
    *,
    repetition_time_ms: ArrayLike,
    flip_angle_deg: ArrayLike,
    relaxivity_per_mm_s: float = 4.1,
) -> NDArray[np.float64]:
    """Return the steady-state signal of unit magnetization. Arguments broadcast.

    S = sin(a) (1 - E) / (1 - E cos a), with E = exp(-TR (1/T10 + r1 C)). T2* decay is left out.

    >>> pre, post = spgr_signal(1266, [0, 0.5], repetition_time_ms=5, flip_angle_deg=10)
    >>> print(f"{post / pre:.5f}")
    2.34641
    """
    r1_per_ms = 1 / np.asarray(t10_ms) + relaxivity_per_mm_s / 1000 * np.asarray(concentration_mm)
    recovered = -np.expm1(-np.asarray(repetition_time_ms) * r1_per_ms)
    angle = np.deg2rad(flip_angle_deg)
    return np.sin(angle) * recovered / (1 - (1 - recovered) * np.cos(angle))


def signal_to_concentration(
    signal: ArrayLike,
    baseline: ArrayLike,
    t10_ms: ArrayLike,
    *,
    repetition_time_ms: float,
    flip_angle_deg: ArrayLike,
    relaxivity_per_mm_s: float = 4.1,
) -> NDArray[np.float64]:
    """Invert `spgr_signal`: return mM, given the signal before contrast. Arguments broadcast.

    The result is NaN where the baseline is not positive, or where the signal is higher than any
    concentration could make it.
    """
    angle = np.deg2rad(flip_angle_deg)
    with np.errstate(divide="ignore", invalid="ignore"):
        before = spgr_signal(
            t10_ms, repetition_time_ms=repetition_time_ms, flip_angle_deg=flip_angle_deg
        )
        saturation = np.asarray(signal, dtype=float) / baseline * before / np.sin(angle)
        r1_per_ms = np.log((1 - saturation * np.cos(angle)) / (1 - saturation)) / repetition_time_ms
        change_per_s = 1000 * (r1_per_ms - 1 / np.asarray(t10_ms))
    possible = (np.asarray(baseline) > 0) & (saturation < 1)
    return np.where(possible, change_per_s / relaxivity_per_mm_s, np.nan)
