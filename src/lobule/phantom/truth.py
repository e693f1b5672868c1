"""A simulated exam with what is true of it."""

from dataclasses import dataclass
from functools import cached_property
from typing import Literal

import numpy as np
from numpy.typing import NDArray

from lobule.core import Box, Exam, Mask, Volume
from lobule.phantom import physiology
from lobule.phantom.anatomy import Tissue
from lobule.phantom.tumor import NECROTIC

Side = Literal["left", "right"]


@dataclass(frozen=True, eq=False, kw_only=True)
class Phantom:
    """A simulated exam and its truth, all on the exam's grid as it lies in the first post phase.

    Attributes
    ----------
    tissues
        The `Tissue` of each voxel, or the one that the tumor replaced.
    habitats
        1 persistent, 2 plateau, 3 wash-out, 4 necrotic; 0 outside the tumor.
    adc
        The true ADC in 10^-6 mm2/s; None without a diffusion series.
    box
        A loose box round the tumor, as a reader would draw it; None without a tumor.
    side
        The tumor's breast; None without a tumor.
    shifts_mm
        How far the patient lies from her place in the first post phase, as (phase, LPS).
    """

    exam: Exam
    tissues: Volume
    habitats: Volume
    adc: Volume | None
    box: Box | None
    side: Side | None
    shifts_mm: NDArray[np.float64]
    fat_suppressed: bool
    materials: physiology.Materials

    @cached_property
    def tumor(self) -> Mask:
        """The whole tumor, with its necrotic core."""
        return Mask(self.habitats.array, self.habitats.grid)

    @property
    def necrosis(self) -> Mask:
        return Mask(self.habitats.array == NECROTIC, self.habitats.grid)

    @property
    def breast(self) -> Mask:
        """Everything in front of the chest muscles, with the skin."""
        labels = self.tissues.array
        return Mask((labels >= Tissue.SKIN) & (labels <= Tissue.NODE), self.tissues.grid)

    @property
    def fgt(self) -> Mask:
        """Fibroglandular tissue, without the tumor."""
        return Mask((self.tissues.array == Tissue.GLAND) & ~self.tumor.array, self.tissues.grid)

    @property
    def ktrans_per_min(self) -> Volume:
        return self._map(physiology.KTRANS)

    @property
    def ve(self) -> Volume:
        return self._map(physiology.VE)

    @property
    def vp(self) -> Volume:
        return self._map(physiology.VP)

    @property
    def t10_ms(self) -> Volume:
        return self._map(physiology.T10_MS)

    def _map(self, column: int) -> Volume:
        return Volume(self.materials.paint(self.materials.table[:, column]), self.tissues.grid)
