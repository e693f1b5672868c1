"""The Tofts and extended Tofts models: C(t) = Ktrans (Cp * exp(-kep t)) + vp Cp(t)."""

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule.errors import InputError
from lobule.imaging.kinetics.aif import (
    HEMATOCRIT,
    STANDARD_DOSE_MMOL_PER_KG,
    Aif,
    input_function,
)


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
    from scipy.interpolate import CubicSpline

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
        nodes = np.arange(log_kep.min() - 0.1, log_kep.max() + 0.1, 0.04)
        response = CubicSpline(nodes, plasma.convolved(times_s, np.exp(nodes)))
        curves[leaks] += ktrans[leaks][:, None] * response(log_kep)
    return curves
