"""The Tofts and extended Tofts models: C(t) = Ktrans (Cp * exp(-kep t)) + vp Cp(t)."""

from dataclasses import dataclass
from enum import IntEnum
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule.errors import InputError
from lobule.imaging.kinetics.aif import (
    HEMATOCRIT,
    STANDARD_DOSE_MMOL_PER_KG,
    Aif,
    InputFunction,
    checked_times,
    input_function,
)
from lobule.imaging.kinetics.spline import cubic_spline

_COARSE_STEP = 0.4  # in log kep
_FINE_PER_COARSE = 32
_CHUNK = 2048  # voxels whose intermediate results stay in the cache
_MIN_POINTS = {False: 3, True: 6}  # without and with vp
_MAX_ERROR = 0.125  # the relative standard error above which a sampling identifies nothing


class Unidentifiable(InputError):
    """The sampling times cannot determine the model's parameters. It takes a cause and a fix."""

    def __str__(self) -> str:
        return " ".join(self.args)


class Status(IntEnum):
    """What became of a voxel.

    AT_BOUND means that ve is 0 or 1, vp is 1, or kep is at a bound. A vp of 0 is ordinary.
    """

    OUTSIDE = 0
    FITTED = 1
    NOT_ENHANCING = 2
    AT_BOUND = 3
    TOO_FEW_POINTS = 4


@dataclass(frozen=True, eq=False)
class ToftsFit:
    """Maps in the shape of the voxels. They are NaN unless `status` is FITTED or AT_BOUND.

    `vp` is 0 in the plain model, and `rmse_mm` is the root mean square residual.
    """

    ktrans_per_min: NDArray[np.float64]
    ve: NDArray[np.float64]
    kep_per_min: NDArray[np.float64]
    vp: NDArray[np.float64]
    rmse_mm: NDArray[np.float64]
    status: NDArray[np.uint8]


def tofts_curve(
    times_s: ArrayLike,
    ktrans_per_min: ArrayLike,
    ve: ArrayLike,
    vp: ArrayLike = 0.0,
    *,
    aif: Aif = "parker",
    dose_mmol_per_kg: float = STANDARD_DOSE_MMOL_PER_KG,
    delay_s: float = 0.0,
    hematocrit: float = HEMATOCRIT,
) -> NDArray[np.float64]:
    """Return tissue concentration in mM, as (..., time), for parameters that broadcast to (...).

    Nothing leaks where Ktrans or ve is 0.

    >>> tofts_curve([60, 120, 240, 360], 0.25, 0.5, aif="weinmann").round(5)
    array([0.16615, 0.25614, 0.32032, 0.32065])
    """
    plasma = input_function(
        aif, times_s, dose_mmol_per_kg=dose_mmol_per_kg, delay_s=delay_s, hematocrit=hematocrit
    )
    ktrans, space, vessels = np.broadcast_arrays(ktrans_per_min, ve, vp)
    if not all((np.isfinite(each) & (each >= 0)).all() for each in (ktrans, space, vessels)):
        raise InputError("Ktrans, ve and vp must be finite and not negative.")
    curves = vessels[..., None] * plasma.at(times_s)
    leaks = (ktrans > 0) & (space > 0)
    if leaks.any():
        log_kep = np.log(ktrans[leaks], dtype=float) - np.log(space[leaks], dtype=float)
        curves[leaks] += ktrans[leaks][:, None] * _response(plasma, times_s, log_kep)
    return curves


def fit_tofts(
    concentration: ArrayLike,
    times_s: ArrayLike,
    aif: Aif = "parker",
    extended: bool = False,
    *,
    mask: ArrayLike | None = None,
    dose_mmol_per_kg: float = STANDARD_DOSE_MMOL_PER_KG,
    delay_s: float = 0.0,
    hematocrit: float = HEMATOCRIT,
    kep_bounds_per_min: tuple[float, float] = (0.001, 10.0),
    min_enhancement_mm: float = 0.01,
) -> ToftsFit:
    """Fit the Tofts model to each voxel's curve of contrast agent, by least squares.

    The fractions ve and vp are kept between 0 and 1.

    Parameters
    ----------
    concentration
        (..., time), in mM. A voxel's NaN samples are left out of its fit.
    times_s
        Seconds from injection, evenly spaced or not.
    aif
        "parker", "weinmann", plasma values in mM at `times_s`, or an `InputFunction`.
    extended
        Whether to fit the plasma fraction vp too.
    mask
        The voxels to fit, in the shape (...). The others are OUTSIDE.
    dose_mmol_per_kg, delay_s, hematocrit
        The dose and the hematocrit scale a population's input curve. The delay is the time from the
        artery to the tissue.
    kep_bounds_per_min
        The lowest and the highest kep to consider.
    min_enhancement_mm
        A voxel is NOT_ENHANCING if the root mean square of its fitted curve is lower than this, or
        if that curve is within three standard errors of 0.

    Returns
    -------
    ToftsFit
        The arrays `ktrans_per_min`, `ve`, `kep_per_min`, `vp`, `rmse_mm` and `status`, in the shape
        (...). The status is 0 OUTSIDE, 1 FITTED, 2 NOT_ENHANCING, 3 AT_BOUND or 4 TOO_FEW_POINTS.
        The others are NaN unless it is 1 or 3.

    Raises
    ------
    Unidentifiable
        If the times cannot identify the model. It needs 3 samples after the bolus arrives (6 if
        extended), at which 2 % noise leaves a typical tumor's Ktrans and ve within 12.5 %.

    Examples
    --------
    >>> from lobule.imaging.kinetics.tofts import Status, fit_tofts, tofts_curve
    >>> times = [0, 45, 100, 200, 400]
    >>> fit = fit_tofts(tofts_curve(times, [0.25, 0.0], 0.4), times, "parker")
    >>> fit.ktrans_per_min.round(3), Status(fit.status[1]).name
    (array([0.25,  nan]), 'NOT_ENHANCING')
    """
    times, given = checked_times(times_s), np.asarray(concentration)
    inside = None if mask is None else np.asarray(mask) > 0
    if given.shape[-1:] != times.shape or (inside is not None and inside.shape != given.shape[:-1]):
        raise InputError(
            f"Expected concentration as (..., {times.size}), with time last, and any mask as "
            f"(...); got {given.shape} and {'no mask' if inside is None else inside.shape}."
        )
    plasma = input_function(
        aif, times, dose_mmol_per_kg=dose_mmol_per_kg, delay_s=delay_s, hematocrit=hematocrit
    )
    fitter = _Fitter(plasma, times, bool(extended), kep_bounds_per_min, min_enhancement_mm)
    maps = fitter.fit(given.reshape(-1, times.size) if inside is None else given[inside])
    if inside is None:
        return ToftsFit(*(values.reshape(given.shape[:-1]) for values in maps))
    full = [np.full(inside.shape, np.nan) for _ in maps[:-1]] + [np.zeros(inside.shape, np.uint8)]
    for target, values in zip(full, maps, strict=True):
        target[inside] = values
    return ToftsFit(*full)


def _response(
    plasma: InputFunction, times_s: ArrayLike, log_keps: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Return the curve of unit Ktrans for each log kep, as (kep, time)."""
    nodes = np.arange(log_keps.min() - 0.15, log_keps.max() + 0.2, 0.08)
    return cubic_spline(nodes, plasma.convolved(times_s, np.exp(nodes)), log_keps)


class _Sampling:
    """What a model can learn from a set of times, judged on a typical tumor's curve."""

    def __init__(self, plasma: InputFunction, times: NDArray[np.float64], extended: bool) -> None:
        self.extended = extended
        self.arrived = times > plasma.arrival_s
        ktrans, kep = 0.25, 0.625
        typical, faster = ktrans * plasma.convolved(times, [kep, kep * 1.001])
        by_kep = (faster - typical) / 0.001
        columns = [typical + by_kep, -by_kep, plasma.at(times)]  # by log Ktrans, log ve and vp
        self.jacobian = np.column_stack(columns[: 2 + extended])
        self.noise = 0.02 * typical.max()

    def problem(self, seen: NDArray[np.bool_]) -> Unidentifiable | None:
        """Say why the samples in `seen` cannot identify the model, if they cannot."""
        name, needed = "extended " * self.extended + "Tofts", _MIN_POINTS[self.extended]
        fix = "Fit the plain model." if self.extended else "Use enhancement and SER instead."
        if (found := np.count_nonzero(seen & self.arrived)) < needed:
            return Unidentifiable(
                f"The {name} model needs {needed} time points after the bolus arrives; found "
                f"{found}.",
                fix,
            )
        _, weights, axes = np.linalg.svd(self.jacobian[seen], full_matrices=False)
        errors = self.noise * np.linalg.norm(axes.T / (weights + 1e-12), axis=1)
        if errors[:2].max() > _MAX_ERROR:
            return Unidentifiable(
                f"These times cannot identify the {name} model: 2 % noise would leave a typical "
                f"tumor's Ktrans or ve uncertain by {100 * errors[:2].max():.0f} %.",
                f"It needs early and late samples, timed in seconds. {fix}",
            )
        return None


class _Fitter:
    """With kep fixed the model is linear in ve and vp, so only kep is searched, in a table.

    The table's curves span few dimensions, and voxels are compared with them in those alone.
    """

    def __init__(
        self,
        plasma: InputFunction,
        times: NDArray[np.float64],
        extended: bool,
        kep_bounds: tuple[float, float],
        min_enhancement_mm: float,
    ) -> None:
        if not 1e-6 <= kep_bounds[0] < kep_bounds[1] <= 1e3:
            raise InputError(f"kep needs rising bounds from 1e-6 to 1000 /min; got {kep_bounds}.")
        self.sampling = _Sampling(plasma, times, extended)
        if problem := self.sampling.problem(np.ones(times.size, dtype=bool)):
            raise problem
        self.extended, self.min_enhancement_mm = extended, min_enhancement_mm
        low, high = np.log(kep_bounds)
        n_coarse = max(int(np.ceil((high - low) / _COARSE_STEP)), 2)
        log_keps, self.step = np.linspace(low, high, n_coarse * _FINE_PER_COARSE + 1, retstep=True)
        self.low = low
        self.plasma = plasma.at(times)
        self.curves = _response(plasma, times, log_keps) * np.exp(log_keps)[:, None]
        coarse = self.curves[::_FINE_PER_COARSE]
        _, weights, axes = np.linalg.svd(coarse / coarse.max(axis=1)[:, None], full_matrices=False)
        self.basis = np.ascontiguousarray(axes[weights > 1e-8 * weights[0]].T)
        self.reduced = self.curves @ self.basis

    def fit(self, curves: NDArray[Any]) -> list[NDArray[Any]]:
        """Return the fields of `ToftsFit` for (voxel, time) curves."""
        maps, status = self._fit_alike(curves, np.ones(curves.shape[1], dtype=bool))
        gaps = np.flatnonzero(status == Status.TOO_FEW_POINTS)
        alike: dict[bytes, list[int]] = {}
        present = np.isfinite(curves[gaps])
        enough = (present & self.sampling.arrived).sum(axis=1) >= _MIN_POINTS[self.extended]
        for voxel, seen in zip(gaps[enough], present[enough], strict=True):
            alike.setdefault(seen.tobytes(), []).append(voxel)
        for pattern, voxels in alike.items():
            seen = np.frombuffer(pattern, dtype=bool)
            if not self.sampling.problem(seen):
                known = np.where(seen, curves[voxels], 0)
                maps[:, voxels], status[voxels] = self._fit_alike(known, seen)
        return [*maps, status]

    def _fit_alike(
        self, curves: NDArray[Any], seen: NDArray[np.bool_]
    ) -> tuple[NDArray[np.float64], NDArray[np.uint8]]:
        """Fit curves that are 0 where not `seen`. One that is not finite has TOO_FEW_POINTS."""
        from lobule.kernels.tofts import climb, gram_rows, judge, search_coarse

        grams = gram_rows(self.curves, self.plasma, seen.astype(float))
        coarse, coarse_grams = (
            np.ascontiguousarray(table[::_FINE_PER_COARSE]) for table in (self.reduced, grams)
        )
        maps, status = np.empty((5, len(curves))), np.empty(len(curves), np.uint8)
        n_seen = int(np.count_nonzero(seen))
        limits = (n_seen, n_seen - 2 - self.extended, len(grams) - 1)
        for start in range(0, len(curves), _CHUNK):
            chunk = np.asarray(curves[start : start + _CHUNK], dtype=float)
            energy = np.einsum("ij,ij->i", chunk, chunk)
            if not energy.max() < 1e200:
                chunk = np.where((energy < 1e200)[:, None], chunk, 0)
            data = chunk @ self.basis
            plasma = chunk @ self.plasma if self.extended else energy
            starts = search_coarse(coarse @ data.T, plasma, coarse_grams, self.extended)
            best = climb(
                data, plasma, starts * _FINE_PER_COARSE, self.reduced, grams, self.extended
            )
            kep = np.exp(self.low + self.step * best[0])
            judge(best, kep, energy, limits, float(self.min_enhancement_mm), start, maps, status)
        return maps, status
