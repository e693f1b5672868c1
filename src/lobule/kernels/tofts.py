"""Loops of the Tofts model."""

import math

import numpy as np
from numba import njit
from numpy.typing import NDArray


@njit(cache=True, nogil=True, error_model="numpy")
def convolve_exponentials(
    knots: NDArray[np.float64], values: NDArray[np.float64], rates: NDArray[np.float64]
) -> NDArray[np.float64]:
    """Convolve a piecewise-linear curve with exp(-rate t), exactly; return (knot, rate)."""
    result = np.zeros((knots.size, rates.size))
    decay, early, late = np.empty(rates.size), np.empty(rates.size), np.empty(rates.size)
    step = -1.0
    for i in range(1, knots.size):
        if abs(knots[i] - knots[i - 1] - step) > 1e-10 * step:
            step = knots[i] - knots[i - 1]
            for j in range(rates.size):
                x = rates[j] * step
                lost = -math.expm1(-x)
                decay[j] = 1 - lost
                late[j] = step * ((x - lost) / x**2 if x > 1e-4 else 0.5 - x / 6 + x**2 / 24)
                early[j] = lost / rates[j] - late[j]
        for j in range(rates.size):
            inflow = early[j] * values[i - 1] + late[j] * values[i]
            result[i, j] = decay[j] * result[i - 1, j] + inflow
    return result
