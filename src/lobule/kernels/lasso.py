"""The path of L1-penalized logistic regression, by coordinate descent."""

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Floats = NDArray[np.float64]


@kernel(fastmath={"reassoc", "contract"})
def _sweep(
    columns: Floats, variance: Floats, error: Floats, weights: Floats, penalty: float, every: bool
) -> float:
    """Update each weight (or each non-zero one) once. Return the largest fall in the loss."""
    width, n = columns.shape
    largest = 0.0
    for j in range(width):
        if not every and j and weights[j] == 0:
            continue
        slope, curvature = 0.0, 1e-12
        for i in range(n):
            slope += columns[j, i] * error[i]
            curvature += columns[j, i] * columns[j, i] * variance[i]
        pull = slope + curvature * weights[j]
        shrunk = np.sign(pull) * max(abs(pull) - (penalty if j else 0.0), 0.0)
        change = shrunk / curvature - weights[j]
        if change:
            weights[j] = shrunk / curvature
            largest = max(largest, curvature * change * change)
            for i in range(n):
                error[i] -= change * columns[j, i] * variance[i]
    return largest


@kernel(fastmath={"reassoc", "contract"})
def _path(columns: Floats, y: Floats, penalties: Floats, tolerance: float) -> Floats:
    width, n = columns.shape
    path, weights = np.zeros((penalties.size, width)), np.zeros(width)
    net, error, variance = np.zeros(n), np.zeros(n), np.zeros(n)
    for step in range(penalties.size):
        penalty = n * penalties[step]
        for _ in range(50):
            net[:] = 0.0
            for j in range(width):
                for i in range(n if weights[j] else 0):
                    net[i] += weights[j] * columns[j, i]
            for i in range(n):
                chance = 1 / (1 + np.exp(-net[i]))
                error[i], variance[i] = y[i] - chance, max(chance * (1 - chance), 1e-5)
            if _sweep(columns, variance, error, weights, penalty, True) < tolerance * n:
                break
            for _ in range(1000):
                if _sweep(columns, variance, error, weights, penalty, False) < tolerance * n:
                    break
        for j in range(width):
            path[step, j] = weights[j]
    return path


def lasso_path(
    Z: Floats, y: NDArray[np.bool_], penalties: Floats, tolerance: float = 1e-7
) -> Floats:
    """Minimize mean log loss + penalty x sum of |weights|, for each of the falling `penalties`.

    Returns (penalty, weight), with the intercept first.
    """
    if len(Z) != len(y):
        raise ValueError(f"There are {len(Z)} rows and {len(y)} labels.")
    columns = np.ascontiguousarray(np.vstack([np.ones(len(Z)), Z.T]))
    return _path(columns, y.astype(float), np.array(penalties, dtype=float), tolerance)
