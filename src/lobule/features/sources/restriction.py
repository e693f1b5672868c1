"""The tumor of an exam that has only diffusion images."""

from dataclasses import dataclass

import numpy as np

from lobule.core import Mask
from lobule.errors import Undefined
from lobule.features.case import Case
from lobule.imaging.diffusion import restricted_tumor

_SEED_REACH_MM = 25.0


@dataclass(frozen=True)
class DiffusionTumor:
    """The supplied mask, or what restricts diffusion in the box or round the seed."""

    def compute(self, case: Case) -> Mask:
        exam, lesion, grid, seed = case.exam, case.lesion, case.exam.grid, None
        if lesion.mask is not None:
            return lesion.mask
        if lesion.box is not None:
            window = lesion.box.window(grid)
        elif lesion.seed_mm is not None:
            seed = np.rint(grid.to_index(lesion.seed_mm)).astype(int)
            reach = np.ceil(_SEED_REACH_MM / np.array(grid.spacing_mm)).astype(int)
            window = grid.widen(tuple(slice(i, i + 1) for i in seed.tolist()), reach.tolist())
        else:
            raise Undefined("a tumor is searched for only on DCE; give a mask, box or seed")
        case.flags["outlined on diffusion"] = (
            "With no DCE series, the tumor was outlined by a threshold on "
            f"{'the highest b-value' if exam.dwi else 'the ADC map'}. Check the outline."
        )
        return restricted_tumor(exam.dwi, exam.adc, window, seed)
