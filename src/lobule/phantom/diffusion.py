"""Diffusion-weighted images of the simulated body."""

from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobule import kernels
from lobule.core import Acquisition, Dwi, Grid, Volume
from lobule.core.exam import SIMULATOR
from lobule.phantom.anatomy import Tissue
from lobule.phantom.fields import smooth_noise
from lobule.phantom.tumor import NECROTIC

# Signal at b = 0 with fat suppressed, over that of gland; and ADC in 10^-6 mm2/s
_TISSUES = {
    Tissue.AIR: (0, 0),
    Tissue.SKIN: (0.4, 1300),
    Tissue.FAT: (0.12, 300),
    Tissue.GLAND: (1, 1800),
    Tissue.NIPPLE: (0.9, 1600),
    Tissue.VESSEL: (0.8, 2800),
    Tissue.NODE: (1.4, 900),
    Tissue.MUSCLE: (0.35, 1400),
    Tissue.BODY_FAT: (0.12, 300),
    Tissue.BODY_SKIN: (0.4, 1300),
    Tissue.LUNG: (0.02, 2000),
    Tissue.BLOOD: (0.2, 3000),
    Tissue.ORGAN: (0.5, 1200),
    Tissue.IMPLANT: (0.3, 300),
}
_TUMOR_SIGNAL, _NECROSIS_ADC = 1.4, 1900
_SPACING_MM = (4.0, 2.0, 2.0)
_BLUR_VOXELS = 0.4


def true_adc(
    anatomy: Volume, habitats: Volume, tumor_adc: float, spread: float, rng: np.random.Generator
) -> Volume:
    """Return ADC in 10^-6 mm2/s. `spread` is the SD of its logarithm in the living tumor."""
    texture = smooth_noise(anatomy.grid, 4, rng)
    adc = _paint(anatomy, 1) * np.exp(0.06 * texture)
    living = (habitats.array > 0) & (habitats.array != NECROTIC)
    if living.any():
        factors = np.exp(spread * texture[living])
        adc[living] = tumor_adc * factors / factors.mean()
    adc[habitats.array == NECROTIC] = _NECROSIS_ADC
    return Volume(adc, anatomy.grid)


def coarser_grid(grid: Grid) -> Grid:
    """Return an axial grid of usual diffusion voxels that covers `grid`."""
    corners = grid.to_patient(grid.corners())
    low, high = corners.min(axis=0), corners.max(axis=0)
    shape = np.ceil((high - low)[::-1] / _SPACING_MM).astype(int) + 1
    return Grid.from_axes(shape.tolist(), low, np.eye(3)[::-1] * np.c_[list(_SPACING_MM)])


def acquire_diffusion(
    anatomy: Volume,
    habitats: Volume,
    adc: Volume,
    grid: Grid,
    *,
    b_values: Sequence[float],
    snr: float,
    distortion_mm: float,
    field_strength_t: float,
    rng: np.random.Generator,
) -> Dwi:
    """Image the body on `grid`, displaced to the back by `distortion_mm`, with Rician noise."""
    unweighted = np.where(habitats.array > 0, _TUMOR_SIGNAL, _paint(anatomy, 0))
    blur = _BLUR_VOXELS * np.abs(np.linalg.solve(adc.grid.affine, grid.affine)[:3, :3]).sum(axis=1)
    displaced = grid.affine.copy()
    displaced[1, 3] -= distortion_mm
    mapping, level = np.linalg.solve(adc.grid.affine, displaced), rng.uniform(500, 1500)
    places = mapping[:3, :3] @ np.indices(grid.shape, float).reshape(3, -1) + mapping[:3, 3:]
    volumes = np.empty((len(b_values), *grid.shape), np.uint16)
    for i, b in enumerate(b_values):
        ideal = ndimage.gaussian_filter(unweighted * np.exp(-b * 1e-6 * adc.array), blur)
        image = kernels.warping.sample_in_doubles(ideal, places).astype(ideal.dtype)
        image = image.reshape(grid.shape)
        noise = rng.standard_normal((2, *grid.shape), dtype=np.float32) / snr
        volumes[i] = np.minimum(level * np.hypot(image + noise[0], noise[1]) + 0.5, 65535)
    acquisition = Acquisition(
        manufacturer=SIMULATOR,
        field_strength_t=field_strength_t,
        repetition_time_ms=6000.0,
        echo_time_ms=70.0,
        flip_angle_deg=90.0,
    )
    return Dwi(volumes, grid, np.array(b_values, dtype=float), acquisition)


def _paint(anatomy: Volume, column: int) -> NDArray[np.float32]:
    return np.array([_TISSUES[tissue][column] for tissue in Tissue], np.float32)[anatomy.array]
