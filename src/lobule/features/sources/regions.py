"""Regions to measure."""

from dataclasses import dataclass

import numpy as np

from lobule.core import Mask
from lobule.errors import InputError
from lobule.features.case import Case
from lobule.imaging.kinetics.curves import percent_enhancement
from lobule.imaging.segment.tumor import tumor_in_box

_WEAK_PERCENT = 30


@dataclass(frozen=True, kw_only=True)
class Tumor:
    """The supplied mask, or else the tumor in the box; `clean` drops specks and fills holes."""

    clean: bool = True

    def compute(self, case: Case) -> Mask:
        dce, lesion = case.exam.dce, case.lesion
        if lesion.mask is not None:
            tumor = lesion.mask
        elif lesion.box is not None:
            tumor = tumor_in_box(dce, lesion.box.window(dce.grid), clean=self.clean)
        else:
            raise InputError("Say where the tumor is, with a mask or a box.")
        curve = np.nan_to_num(dce.inside(tumor)).mean(axis=1)
        peak = percent_enhancement(curve[:1], curve[1:]).max()
        if peak < _WEAK_PERCENT:
            case.flags["weak enhancement"] = (
                f"The region enhances by only {peak:.0f} %. Check that it lies on the tumor, that "
                "slices were counted in stored order, and that the first phase is before contrast."
            )
        return tumor
