"""The tumor as two papers outline it. Both take a supplied mask as it is.

They work in the lesion's box, or without one in a box round what `Tumor` finds.
"""

from dataclasses import dataclass
from typing import Annotated, Literal

from annotated_types import Interval

from lobule.core import Dce, Mask
from lobule.features.case import Case
from lobule.features.sources.regions import Tumor, box_around


@dataclass(frozen=True, kw_only=True)
class SpectralContour:
    """The spectral-embedding active contour, which starts from what `Tumor` finds.

    `smoothness` weighs the surface's area against the fit of the curves on its two sides.
    """

    smoothness: Annotated[float, Interval(ge=0, le=10)] = 1.0

    def compute(self, case: Case) -> Mask:
        from lobule.imaging.segment.contour import spectral_contour

        start = case.get(Tumor())
        if case.lesion.mask is not None:
            return start
        box = _upright_box(case, start)
        return spectral_contour(box, start.on(box.grid), self.smoothness).padded(start.grid)


@dataclass(frozen=True, kw_only=True)
class DukeTumor:
    """Saha's tumor: the more enhancing of two fuzzy clusters, with its specks and holes.

    The clusters are of the "first" subtraction that shows contrast, or of "all" of them.
    """

    subtractions: Literal["first", "all"] = "first"

    def compute(self, case: Case) -> Mask:
        from lobule.imaging.segment.tumor import clustered_tumor, enhanced_phase

        found = case.get(Tumor())
        if case.lesion.mask is not None:
            return found
        box = _upright_box(case, found)
        every = list(range(1, box.n_post + 1))
        phases = [enhanced_phase(box, 1)] if self.subtractions == "first" else every
        return clustered_tumor(box, phases).padded(found.grid)


def _upright_box(case: Case, found: Mask) -> Dce:
    dce, box = case.dce, case.lesion.box
    return dce.on(dce.grid.crop(box.window(dce.grid) if box else box_around(found)).upright())
