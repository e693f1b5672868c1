"""Simulated exams of augmented breasts."""

from dataclasses import replace

import numpy as np
from scipy import ndimage

from lobule.core import Volume
from lobule.phantom import Tissue, simulate
from lobule.phantom.fields import coordinates


def simulate_with_implants(brightness, **settings):
    """Put a lens in front of the muscles that is even, and `brightness` times as bright as skin.

    Return the phantom, whose breast and gland leave the lens out, and the lens.
    """
    settings |= {"storage": 0}
    anatomy = simulate(**settings | {"tumor": False, "n_post": 1, "density": 0.7}).tissues
    labels, (x, y, z) = anatomy.array.copy(), coordinates(anatomy.grid)
    under_skin = ndimage.distance_transform_edt(labels != Tissue.AIR, anatomy.grid.spacing_mm) > 8
    soft = np.isin(labels, (Tissue.FAT, Tissue.GLAND, Tissue.VESSEL)) & under_skin
    nipples = labels == Tissue.NIPPLE
    offset, length = np.abs(x[nipples]).mean(), -y[nipples].mean()
    lens = (((np.abs(x) - offset) ** 2 + z**2) / 45**2 + (y / (0.55 * length)) ** 2 < 1) & soft
    labels[lens] = Tissue.BODY_SKIN
    phantom = simulate(**settings, anatomy=Volume(labels, anatomy.grid))

    signal = phantom.exam.dce.array.astype(float)
    noise = np.median(signal[0][labels == Tissue.AIR]) / 1.177  # Rayleigh's median
    total, weight = (ndimage.gaussian_filter(x * lens, 4)[lens] for x in (signal[0], 1.0))
    real, imaginary = np.random.default_rng(0).normal(0, noise, (2, len(signal), len(total)))
    signal[:, lens] = np.hypot(brightness * total / weight + real, imaginary)
    dce = replace(phantom.exam.dce, array=signal.round().astype(np.uint16))
    return replace(phantom, exam=replace(phantom.exam, dce=dce)), lens
