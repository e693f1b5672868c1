"""From tissue to images: the protocol, the signal equation and the scanner's flaws."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from scipy import ndimage

from lobule.core import Acquisition, Dce, Grid
from lobule.core.exam import SIMULATOR
from lobule.imaging.kinetics.concentration import spgr_signal
from lobule.imaging.kinetics.tofts import tofts_curve
from lobule.phantom.fields import Field, coordinates, smooth_noise
from lobule.phantom.physiology import FAT, KTRANS, T10_MS, VE, VP, WATER, Materials

_FAT_T1_MS = {1.5: 296, 3.0: 367}
_RELAXIVITY_PER_MM_S = {1.5: 4.1, 3.0: 3.7}  # gadopentetate
_GLAND_T1_MS = 1266
_BLUR_VOXELS = 0.45  # partial volume


@dataclass(frozen=True, kw_only=True)
class Protocol:
    """How one exam is acquired. `snr` is that of unenhanced gland; `bias` the SD of log gain."""

    times_s: NDArray[np.float64]
    field_strength_t: float
    repetition_time_ms: float
    flip_angle_deg: float
    fat_suppressed: bool
    snr: float
    bias: float
    shifts_mm: NDArray[np.float64]

    def signal(self, t10_ms: float | NDArray, concentration_mm: float | NDArray = 0) -> NDArray:
        return spgr_signal(
            t10_ms,
            concentration_mm,
            repetition_time_ms=self.repetition_time_ms,
            flip_angle_deg=self.flip_angle_deg,
            relaxivity_per_mm_s=_RELAXIVITY_PER_MM_S[self.field_strength_t],
        )


def acquire(materials: Materials, grid: Grid, protocol: Protocol, rng: np.random.Generator) -> Dce:
    """Image the materials at each of the protocol's times."""
    table = materials.table
    concentration = tofts_curve(protocol.times_s, table[:, KTRANS], table[:, VE], table[:, VP])
    gland = float(protocol.signal(_GLAND_T1_MS))
    water = table[:, [WATER]] * protocol.signal(table[:, [T10_MS]], concentration) / gland
    fat = materials.paint(table[:, FAT]) * _fat_signal(grid, protocol, rng)
    level = rng.uniform(150, 600)
    behind = np.maximum(coordinates(grid)[1], 0)  # the coil sees less of the chest
    gain = level * np.exp(protocol.bias * (smooth_noise(grid, 110, rng) - behind / 20))

    phases = np.empty((len(protocol.times_s), *grid.shape), np.uint16)
    for phase, shift_mm in enumerate(protocol.shifts_mm):
        image = ndimage.gaussian_filter(
            materials.paint(water[:, phase]) + fat, _BLUR_VOXELS, radius=1
        )
        if shift_mm.any():
            shift = np.linalg.solve(grid.affine[:3, :3], shift_mm)
            image = ndimage.shift(image, shift, order=1, mode="nearest")
        noise = rng.standard_normal((2, *grid.shape), dtype=np.float32) * (level / protocol.snr)
        magnitude = np.sqrt((image * gain + noise[0]) ** 2 + noise[1] ** 2)
        phases[phase] = np.minimum(magnitude + 0.5, 65535)
    acquisition = Acquisition(
        manufacturer=SIMULATOR,
        field_strength_t=protocol.field_strength_t,
        repetition_time_ms=protocol.repetition_time_ms,
        echo_time_ms=1.5,
        flip_angle_deg=protocol.flip_angle_deg,
        contrast_agent="gadopentetate",
        contrast_volume_ml=14.0,  # 0.1 mmol/kg
        patient_weight_kg=70.0,
    )
    return Dce(phases, grid, protocol.times_s, acquisition)


def _fat_signal(grid: Grid, protocol: Protocol, rng: np.random.Generator) -> Field | float:
    """Return the signal of fat over that of gland. Suppression is uneven, and fails in places."""
    full = float(protocol.signal(_FAT_T1_MS[protocol.field_strength_t]))
    full /= float(protocol.signal(_GLAND_T1_MS))
    if not protocol.fat_suppressed:
        return full
    off_resonance = smooth_noise(grid, 70, rng)
    residual = rng.uniform(0.1, 0.42) * np.exp(0.15 * off_resonance)
    # What is left of fat is out of phase with water in some protocols, which draws a dark line.
    sign = -1 if rng.uniform() < 0.3 else 1
    failure = np.maximum(off_resonance - 1.6, 0) ** 2
    return sign * np.minimum(residual + failure + (0.1 if sign < 0 else 0), full)
