"""Arterial input functions: the contrast agent's concentration in plasma over time."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule.errors import InputError
from lobule.settings import suggest

STANDARD_DOSE_MMOL_PER_KG = 0.1
HEMATOCRIT = 0.42
MAX_DURATION_S = 86_400
_LONGEST_RISE_S = 31


def parker(
    times_s: ArrayLike,
    *,
    dose_mmol_per_kg: float = STANDARD_DOSE_MMOL_PER_KG,
    delay_s: float = 0.0,
    hematocrit: float = HEMATOCRIT,
) -> NDArray[np.float64]:
    """Return the population curve of Parker et al. 2006 in plasma, in mM; 0 before `delay_s`.

    The published curve is that of whole blood, which `hematocrit=0` gives.

    >>> parker([60], hematocrit=0).round(4)
    array([0.8872])
    """
    elapsed = (np.asarray(times_s, dtype=float) - delay_s) / 60
    t = np.maximum(elapsed, 0)
    blood = 1.050 * np.exp(-0.1685 * t) / (1 + np.exp(-38.078 * (t - 0.483)))
    for area, center, width in ((0.809, 0.17046, 0.0563), (0.330, 0.365, 0.132)):
        blood += area / (width * np.sqrt(2 * np.pi)) * np.exp(-(((t - center) / width) ** 2) / 2)
    scale = dose_mmol_per_kg / STANDARD_DOSE_MMOL_PER_KG / (1 - hematocrit)
    return np.where(elapsed < 0, 0, scale * blood)


def weinmann(
    times_s: ArrayLike, *, dose_mmol_per_kg: float = STANDARD_DOSE_MMOL_PER_KG, delay_s: float = 0.0
) -> NDArray[np.float64]:
    """Return Weinmann's biexponential plasma curve, in mM; 0 before `delay_s`.

    >>> weinmann([-1, 0]).round(3)
    array([0.   , 0.877])
    """
    elapsed = (np.asarray(times_s, dtype=float) - delay_s) / 60
    t = np.maximum(elapsed, 0)
    per_dose = 3.99 * np.exp(-0.144 * t) + 4.78 * np.exp(-0.0111 * t)
    return np.where(elapsed < 0, 0, dose_mmol_per_kg * per_dose)


@dataclass(frozen=True, eq=False)
class InputFunction:
    """A plasma curve in mM: 0 before its first sample, and straight between samples."""

    times_s: NDArray[np.float64]
    plasma_mm: NDArray[np.float64]

    def __post_init__(self) -> None:
        object.__setattr__(self, "times_s", checked_times(self.times_s))
        object.__setattr__(self, "plasma_mm", np.array(self.plasma_mm, dtype=float))
        if self.plasma_mm.shape != self.times_s.shape:
            raise InputError(
                f"The input function has {self.plasma_mm.size} values for {self.times_s.size} "
                "times. Give one plasma concentration per time."
            )
        if not (np.isfinite(self.plasma_mm).all() and self.plasma_mm.max() > 0):
            raise InputError("The input function must be finite and rise above 0 mM. Check it.")

    @property
    def arrival_s(self) -> float:
        """The last sample before the curve passes a tenth of its peak, or else the first one."""
        rising = int(np.argmax(self.plasma_mm > 0.1 * self.plasma_mm.max()))
        return float(self.times_s[max(rising - 1, 0)])

    def at(self, times_s: ArrayLike) -> NDArray[np.float64]:
        return np.interp(np.asarray(times_s, dtype=float), self.times_s, self.plasma_mm, left=0)

    def convolved(self, times_s: ArrayLike, kep_per_min: ArrayLike) -> NDArray[np.float64]:
        """Return the convolution with exp(-kep t), in mM min, as (kep, time). kep is above 0."""
        from lobule.kernels.tofts import convolve_exponentials

        times = np.maximum(times_s, self.times_s[0])
        knots = np.union1d(self.times_s[self.times_s < times.max()], times)
        rates = np.array(kep_per_min, dtype=float, ndmin=1)
        table = convolve_exponentials(knots / 60, self.at(knots), rates)
        return np.ascontiguousarray(table[np.searchsorted(knots, times)].T)


Aif = str | InputFunction | ArrayLike
""""parker", "weinmann", plasma values at the times of the tissue curves, or an `InputFunction`."""


def checked_times(times_s: ArrayLike) -> NDArray[np.float64]:
    """Return sampling times as an array, if they are a rising list of seconds."""
    times = np.array(times_s, dtype=float)
    if times.ndim != 1 or not times.size or not (np.diff(times) > 0).all():
        raise InputError("Times must be one list of seconds from injection, in rising order.")
    if not np.abs(times).max() <= MAX_DURATION_S:
        raise InputError("Times must lie within a day of the injection. Give them in seconds.")
    return times


def input_function(
    aif: Aif,
    times_s: ArrayLike,
    *,
    dose_mmol_per_kg: float = STANDARD_DOSE_MMOL_PER_KG,
    delay_s: float = 0.0,
    hematocrit: float = HEMATOCRIT,
) -> InputFunction:
    """Return the input that reaches a tissue sampled at `times_s`, `delay_s` after the artery.

    Population curves are sampled finely, as scan times would miss the first pass. Measured values
    are taken as they are, whatever the dose and hematocrit.
    """
    times = checked_times(times_s)
    if not (0 < dose_mmol_per_kg <= 10 and 0 <= hematocrit < 1 and abs(delay_s) < MAX_DURATION_S):
        raise InputError(
            "Expected a dose in mmol/kg (such as 0.1), a hematocrit as a fraction (0.42) and a "
            f"delay in seconds; got {dose_mmol_per_kg}, {hematocrit} and {delay_s}."
        )
    if isinstance(aif, str):
        end = max(times[-1] - delay_s, 64) + 2
        fine = np.concatenate([np.arange(0, 64, 0.125), np.arange(64, end)])
        if aif == "parker":
            plasma = parker(fine, dose_mmol_per_kg=dose_mmol_per_kg, hematocrit=hematocrit)
        elif aif == "weinmann":
            plasma = weinmann(fine, dose_mmol_per_kg=dose_mmol_per_kg)
        else:
            hint = suggest(aif, ["parker", "weinmann"])
            raise InputError(f"There is no input function {aif!r}. {hint}")
        return InputFunction(fine + delay_s, plasma)
    measured = aif if isinstance(aif, InputFunction) else InputFunction(times, np.asarray(aif))
    if measured.times_s[-1] < 0.95 * times[-1]:
        raise InputError(
            f"The input function ends at {measured.times_s[-1]:g} s, but the scan lasts until "
            f"{times[-1]:g} s. Give one that covers the scan, with times in seconds."
        )
    knots, plasma = measured.times_s, measured.plasma_mm
    if (plasma[knots < 0] < 0.1 * plasma.max()).all():  # baseline: nothing flows before injection
        knots, plasma = knots[knots >= 0], plasma[knots >= 0]
        if knots[0] > 0:
            knots, plasma = np.append(0, knots), np.append(0, plasma)
    peak = int(plasma.argmax())
    if measured is not aif and peak and knots[peak] - knots[peak - 1] > _LONGEST_RISE_S:
        raise InputError(
            f"The input function has no sample for {knots[peak] - knots[peak - 1]:g} s before its "
            'peak, so it misses the first pass. Use "parker", or give an InputFunction with its '
            "own, finer times."
        )
    return InputFunction(knots + delay_s, plasma)
