"""Simulated readers: a case again, as someone else might have outlined its lesion."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, replace

import numpy as np

from lobule.core import Mask
from lobule.errors import Undefined
from lobule.features.case import Case, Source
from lobule.features.sources.regions import Tumor
from lobule.imaging.place import place_mask
from lobule.imaging.segment.perturb import Contour, jittered_box


@dataclass(frozen=True)
class _ContourOf:
    """The contour of the mask as it was supplied, or else that of `tumor`."""

    tumor: Source[Mask]

    def compute(self, case: Case) -> Contour:
        return Contour(case.lesion.drawn or case.lesion.mask or case.get(self.tumor))


def simulated_reading(
    case: Case, tumors: Sequence[tuple[Source[Case], Source[Mask]]], seed: Sequence[int]
) -> Case:
    """Return `case` with its outline redrawn. It shares all that does not depend on the lesion.

    A supplied mask is redrawn on its own grid. Otherwise each of `tumors`, which are the recipes'
    preparations and ways to outline, is redrawn, and a box moves a little.
    """
    lesion, grid = case.lesion, case.exam.grid

    def redrawn(on: Case, tumor: Source[Mask]) -> Mask:
        return on.get(_ContourOf(tumor)).redrawn(np.random.default_rng(seed))

    if lesion.mask is not None:
        drawn = redrawn(case, Tumor())
        lesion = replace(lesion, mask=place_mask(drawn, grid), drawn=drawn)
    elif lesion.box is not None:
        lesion = replace(lesion, box=jittered_box(lesion.box, grid, np.random.default_rng(seed)))
    other = Case(case.exam, lesion, case.shared)
    for prepare, tumor in dict.fromkeys(tumors):
        with suppress(Undefined):
            if lesion.mask is None:
                other.get(prepare).assume(tumor, redrawn(case.get(prepare), tumor))
            else:  # which spares the checks that only a report would show
                other.get(prepare).assume(Tumor(), lesion.mask)
    return other
