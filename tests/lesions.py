"""Seeded synthetic lesions, shared by the radiomics tests, the live comparison and benchmarks."""

import numpy as np


def smooth_noise(rng, shape, passes):
    """Return correlated noise of unit variance, from sums that round alike on every machine."""
    noise = rng.integers(-1000, 1001, shape)
    for _ in range(passes):
        for axis in range(3):
            noise = np.roll(noise, 1, axis) + noise + np.roll(noise, -1, axis)
    return noise / np.sqrt(np.mean(noise.astype(float) ** 2))


def lobulated(voxels, seed=0, margin=8):
    """Return an int16 image and the mask of a lobulated, textured mass of about `voxels` voxels."""
    rng = np.random.default_rng(seed)
    radii = (3 * voxels / (4 * np.pi)) ** (1 / 3) * np.array([0.8, 1.0, 1.25])
    shape = tuple(int(2.4 * radius) + 2 * margin for radius in radii)
    axes = np.ix_(
        *[(np.arange(n) - n / 2) / radius for n, radius in zip(shape, radii, strict=True)]
    )
    distance = np.sqrt(sum(axis**2 for axis in axes)) + 0.06 * smooth_noise(rng, shape, 8)
    mask = distance <= np.sort(distance, axis=None)[voxels - 1]
    image = 150 + 350 * mask + 60 * smooth_noise(rng, shape, 2) + 20 * smooth_noise(rng, shape, 0)
    return np.rint(image).astype(np.int16), mask


def awkward(seed):
    """Return image, mask and spacing: odd sizes, unequal spacing, holes, pieces, border contact."""
    rng = np.random.default_rng(seed)
    shape = tuple(rng.integers((5, 9, 9), (14, 24, 24)))
    spacing_mm = tuple(np.round(rng.uniform((1, 0.4, 0.4), (4, 1.2, 1.2)), 3).tolist())
    centre = rng.uniform(0.1, 0.9, 3) * shape
    axes = np.ix_(*[(np.arange(n) - at) / n for n, at in zip(shape, centre, strict=True)])
    distance = np.sqrt(sum(axis**2 for axis in axes))
    distance = distance + rng.choice([0.02, 0.1, 0.3]) * smooth_noise(rng, shape, seed % 2)
    mask = distance <= np.quantile(distance, rng.uniform(0.1, 0.4))
    image = 200 + 300 * mask + 150 * smooth_noise(rng, shape, 1) + 80 * smooth_noise(rng, shape, 0)
    return (np.rint(image).astype(np.int16) if seed % 3 else np.round(image, 4)), mask, spacing_mm


STORED = [
    (0, {"bin_count": 32}),
    (1, {"bin_width": 25}),
    (2, {"bin_count": 50}),
    (3, {"bin_width": 10}),
    (4, {"bin_count": 32, "planar": True, "wavelet": "db2"}),
    (5, {"bin_width": 25, "resample_mm": (1.3, 0.9, 0.9)}),
    (7, {"bin_width": 5, "normalize_scale": 100, "outlier_sigmas": 2, "merge_directions": True}),
    (8, {"bin_count": 16, "log_sigmas_mm": 1.5, "wavelet": "haar"}),
]
"""The seeds of `awkward` and the settings for which the tests keep PyRadiomics' output."""
