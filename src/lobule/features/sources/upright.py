"""A region in the one orientation for measuring, whole or as its largest slice."""

from dataclasses import dataclass
from typing import Literal

import numpy as np

from lobule.core import Dce, Mask
from lobule.features.case import Case, Source


@dataclass(frozen=True, kw_only=True)
class Upright:
    """`region` on the fixed axes of the acquired plane, so that storage order changes nothing.

    As a "slice" its grid is one voxel thick: the slice of largest area, the first on a tie.
    """

    region: Source[Mask]
    extent: Literal["slice", "volume"] = "slice"

    def compute(self, case: Case) -> Mask:
        mask = case.get(self.region)
        mask = mask.on(mask.grid.upright(case.exam.dce.grid.plane))
        if self.extent == "volume":
            return mask
        areas = np.count_nonzero(mask.array[mask.window], axis=(1, 2))
        index = mask.window[0].start + int(areas.argmax())
        return mask.crop((slice(index, index + 1), *(slice(0, n) for n in mask.grid.shape[1:])))


def close_up(case: Case, region: Source[Mask], margin: int = 0) -> tuple[Dce, Mask]:
    """Return the series and the region on the region's bounding box, widened by `margin` voxels."""
    mask = case.get(region)
    mask = mask.crop(mask.grid.widen(mask.window, margin))
    return case.exam.dce.on(mask.grid), mask
