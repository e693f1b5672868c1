"""Tofts fits beside osipy, and fuzzy c-means beside scikit-fuzzy."""

import numpy as np
import skfuzzy
from harness import compare, finish
from osipy.dce import fit_model

from lobule import fit_tofts
from lobule.imaging.clustering import fuzzy_c_means
from lobule.imaging.kinetics.aif import parker
from lobule.imaging.kinetics.tofts import tofts_curve

rng = np.random.default_rng(0)


def tofts(times_s, count, *, extended, must, goal):
    """osipy takes its input function at the scan times only, which costs it accuracy."""
    ktrans, ve = rng.uniform(0.05, 0.5, count), rng.uniform(0.2, 0.6, count)
    curves = tofts_curve(times_s, ktrans, ve, rng.uniform(0.01, 0.1, count) * extended)
    curves = (curves + rng.normal(0, 0.01, curves.shape)).reshape(-1, 100, 10, len(times_s))
    model = "extended_tofts" if extended else "tofts"

    def check(ours, theirs):
        our_error, their_error = (
            np.median(np.abs(found.ravel() / ktrans - 1))
            for found in (ours.ktrans_per_min, theirs.parameter_maps["Ktrans"].values)
        )
        errors = f"the median Ktrans error is {our_error:.2%}, and osipy's {their_error:.2%}"
        assert our_error <= min(their_error, 0.05), errors

    compare(
        f"{'Extended ' * extended}Tofts, {len(times_s)} points, {count // 1000}k voxels",
        ours=lambda: fit_tofts(curves, times_s, "parker", extended),
        peer="osipy",
        theirs=lambda: fit_model(model, curves, parker(times_s), times_s),
        check=check,
        must=must,
        goal=goal,
    )


def c_means():
    """scikit-fuzzy gets a loose `error`, so that it iterates no longer than agreement needs."""
    truth = np.array([[0.1, 0.2, 0.2, 0.3], [0.6, 0.9, 1.1, 1.2], [1.8, 1.7, 1.5, 1.4]])
    points = truth[rng.integers(3, size=200_000)] + rng.normal(0, 0.25, (200_000, 4))

    def check(ours, theirs):
        centers = theirs[0][np.argsort(theirs[0].sum(axis=1))]
        np.testing.assert_allclose(ours.centers, centers, atol=1e-3)

    compare(
        "Fuzzy c-means, 200k x 4, 3 clusters",
        ours=lambda: fuzzy_c_means(points, 3),
        peer="scikit-fuzzy",
        theirs=lambda: skfuzzy.cmeans(points.T, 3, 2, error=0.05, maxiter=100, seed=0),
        check=check,
        must=10,
        goal=20,
    )


tofts(np.linspace(45, 405, 5), 100_000, extended=False, must=10, goal=30)
for extended in (False, True):
    tofts(np.linspace(0, 295, 60), 30_000, extended=extended, must=100, goal=500)
c_means()
finish()
