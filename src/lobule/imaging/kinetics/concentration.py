"""The spoiled gradient echo signal, and the concentration of contrast agent behind it."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule.core import Volume
from lobule.errors import InputError

T1_BOUNDS_MS = (1.0, 20_000.0)
_CHUNK = 8192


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


def fit_t1(
    signal: ArrayLike, flip_angles_deg: ArrayLike, repetition_time_ms: float
) -> NDArray[np.float64]:
    """Fit T1, in ms, to (..., angle) signals by nonlinear least squares on `spgr_signal`.

    The angles are a list, or (..., angle) after correction by a B1 map. The result is NaN where
    there is no signal, or where the best T1 lies outside `T1_BOUNDS_MS`.

    >>> angles = [2, 5, 10, 20]
    >>> signal = 900 * spgr_signal(1400, repetition_time_ms=5, flip_angle_deg=angles)
    >>> print(fit_t1(signal, angles, 5).round(3))
    1400.0
    """
    signals, angles = np.asarray(signal), np.asarray(flip_angles_deg, dtype=float)
    if signals.ndim == 0 or angles.shape not in (signals.shape, signals.shape[-1:]):
        raise InputError(
            f"Expected signals as (..., angle) and one flip angle for each; got the shapes "
            f"{signals.shape} and {angles.shape}."
        )
    if not (repetition_time_ms >= 0.5 and 1 <= np.nanmax(angles) < 180 and np.ptp(angles) != 0):
        raise InputError(
            "Fitting T1 needs at least two different flip angles, in degrees, and TR in ms; got "
            f"{np.nanmin(angles):g} to {np.nanmax(angles):g} degrees and {repetition_time_ms:g} ms."
        )
    flat = signals.reshape(-1, signals.shape[-1])
    radians = np.broadcast_to(np.deg2rad(angles).reshape(-1, flat.shape[1]), flat.shape)
    t1_ms = np.empty(len(flat))
    for start in range(0, len(flat), _CHUNK):
        part = slice(start, start + _CHUNK)
        with np.errstate(divide="ignore", invalid="ignore"):
            t1_ms[part] = _gauss_newton(flat[part].T, radians[part].T, repetition_time_ms)
    return t1_ms.reshape(signals.shape[:-1])


def fit_t1_map(
    images: Sequence[Volume], flip_angles_deg: ArrayLike, repetition_time_ms: float
) -> Volume:
    """Return the T1 map, in ms, of images that share their voxels and receiver gain."""
    grid = images[0].grid
    signal = np.stack([image.on(grid).array for image in images], axis=-1)
    return Volume(fit_t1(signal, flip_angles_deg, repetition_time_ms), grid)


def _gauss_newton(
    signals: NDArray[np.float64], radians: NDArray[np.float64], repetition_time_ms: float
) -> NDArray[np.float64]:
    """Fit S = M sin(a) / (1 + u (1 - cos a)) for log u, where u = E / (1 - E). M is linear."""
    low, start, high = -np.log(np.expm1(repetition_time_ms / np.insert(T1_BOUNDS_MS, 1, 1000)))
    sine, bend = np.sin(radians), 1 - np.cos(radians)
    log_u = np.full(signals.shape[1], start)
    active = np.arange(log_u.size)
    for _ in range(60):
        data, relief = signals[:, active], 1 / (1 + np.exp(log_u[active]) * bend[:, active])
        model = sine[:, active] * relief
        norm = (model * model).sum(axis=0)
        gain = (model * data).sum(axis=0) / norm
        slope = model * (relief - 1)
        slope -= model * (slope * model).sum(axis=0) / norm
        step = (slope * data).sum(axis=0) / (gain * (slope * slope).sum(axis=0))
        log_u[active] += np.where(gain > 0, np.clip(step, -1, 1), np.nan)
        active = active[(np.abs(step) > 1e-7) & (log_u[active] > low) & (log_u[active] < high)]
        if not active.size:
            break
    t1_ms = repetition_time_ms / np.log1p(np.exp(-log_u))
    return np.where((log_u > low) & (log_u < high), t1_ms, np.nan)
