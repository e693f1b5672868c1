"""What CAM-CM recovers from simulated tumors: python validation/cam_cm.py

Each tumor mixes plasma, fast tissue and slow tissue, with a Parker input and 0.01 mM of noise. The
table gives the worst of the three correlations with the truth, as its median and minimum over the
tumors, after matching found and true sources in the most favorable way. "Ceiling" is the median for
weights fitted to the true curves. "Two sources" is the median correlation of the late source's
weight, in a two-source unmixing, with the true weight of slow tissue.
"""

from itertools import permutations

import numpy as np
from scipy.optimize import nnls

from lobule.imaging.kinetics.aif import parker
from lobule.imaging.kinetics.cam_cm import cam_cm
from lobule.imaging.kinetics.tofts import tofts_curve

N_TUMORS = 40
DENSE_S = np.linspace(5, 300, 60)
STUDIES = {  # times, the share of voxels that are pure in each source, the largest share in others
    "60 points, pure voxels": (DENSE_S, (0.02, 0.1), 1.0),
    "60 points, no voxel over 80 % pure": (DENSE_S, (0, 0), 0.8),
    "60 points, no voxel over 60 % pure": (DENSE_S, (0, 0), 0.6),
    "1.5, 3, 4.5 min, pure voxels": ([90, 180, 270], (0.02, 0.1), 1.0),
    "5, 8, 11 min, pure voxels": ([300, 480, 660], (0.02, 0.1), 1.0),
}


def simulate(rng, times_s, pure_share, purest):
    count = int(rng.choice([600, 2000, 20_000]))
    keps = np.array([rng.uniform(1, 3), rng.uniform(0.1, 0.5)])
    spaces = rng.uniform(0.3, 0.6, 2)
    tissues = tofts_curve(times_s, keps * spaces, spaces)
    sources = np.vstack([rng.uniform(0.1, 0.5) * parker(times_s), tissues])
    weights = rng.dirichlet([rng.uniform(1, 3)] * 3, 20 * count)
    weights = weights[weights.max(axis=1) <= purest][:count]
    n_pure = int(rng.uniform(*pure_share) * count)
    weights[: 3 * n_pure] = np.tile(np.eye(3), (n_pure, 1))
    weights *= rng.uniform(0.7, 1.3, (count, 1))
    return sources, weights, weights @ sources + rng.normal(0, 0.01, (count, len(times_s)))


def worst_correlation(found, truth):
    return min(np.corrcoef(a, b)[0, 1] for a, b in zip(found, truth, strict=True))


if __name__ == "__main__":
    print(f"{'':36} {'curves':>14} {'weights':>14}  ceiling  two sources")
    for name, study in STUDIES.items():
        rows = []
        for seed in range(N_TUMORS):
            sources, weights, curves = simulate(np.random.default_rng(seed), *study)
            found = cam_cm(curves)
            of_weights, order = max(
                (worst_correlation(found.weights.T[list(order)], weights.T), order)
                for order in permutations(range(3))
            )
            of_curves = worst_correlation(found.sources[list(order)], sources)
            best = np.transpose([nnls(sources.T, curve)[0] for curve in curves[-500:]])
            late = np.corrcoef(cam_cm(curves, 2).weights[:, 1], weights[:, 2])[0, 1]
            rows.append((of_curves, of_weights, worst_correlation(best, weights[-500:].T), late))
        middle, low = np.median(rows, axis=0), np.min(rows, axis=0)
        cells = (f"{middle[i]:.4f} {low[i]:7.4f}" for i in range(2))
        print(f"{name:36}", *cells, f"{middle[2]:8.4f} {middle[3]:12.4f}", flush=True)
