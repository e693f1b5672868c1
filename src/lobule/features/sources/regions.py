"""The tumor and its parts."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import Annotated, Literal

import numpy as np
from annotated_types import Gt, Lt

from lobule.core import Mask, Volume, Window
from lobule.core.grid import covering
from lobule.errors import Undefined
from lobule.features.case import Case, Source
from lobule.features.sources.motion import Shifts
from lobule.imaging.kinetics.curves import percent_enhancement, subtraction
from lobule.outline.anatomy import OutlinedCandidates, on_named_side
from lobule.outline.bed import carried_box
from lobule.outline.built_in import BuiltIn
from lobule.outline.finding import outline
from lobule.outline.outside import Segmenter
from lobule.schema import SIMULATED_READER

_WEAK_PERCENT = 30
_EARLY_SHARE = 0.25  # of the peak enhancement
_BOX_MARGIN_MM = 3.0


@dataclass(frozen=True, kw_only=True)
class Tumor:
    """The tumor: the supplied mask, or else the lesion that `segmenter` outlines.

    With no segmenter, this is a placeholder that a recipe replaces with its own tumor. Outside a
    recipe, lobule's segmenter is used. A doubtful outline is flagged.
    """

    segmenter: Segmenter | None = None

    def compute(self, case: Case) -> Mask:
        finding = outline(case, self.segmenter)
        if finding.gone:
            case.flags["complete response"] = "No tumor is left at this visit, so its sizes are 0."
            raise Undefined(finding.why_none)
        if not finding.foci:
            searched = case.exam.dce and not case.lesion.is_located
            advice = " If there is one, give a box, seed or mask." if searched else ""
            case.flags["no tumor"] = f"No tumor was outlined: {finding.why_none}.{advice}"
            raise Undefined(finding.why_none)
        tumor = finding.foci[0].mask
        if case.exam.dce and not case.lesion.reader.startswith(SIMULATED_READER):
            _flag_doubts(case, tumor)
            with suppress(Undefined):
                case.get(Shifts(tumor))
        return tumor


def is_final(case: Case, found: Source[Mask]) -> bool:
    """Say whether a paper's method must keep `found` as it is, rather than redraw it.

    Only outlines that lobule found are redrawn, and not a person's or another segmenter's.
    """
    foci = outline(case, found.segmenter).foci if isinstance(found, Tumor) else ()
    return foci[0].origin != "found" if foci else case.lesion.mask is not None


@dataclass(frozen=True, kw_only=True)
class OtherCandidates:
    """The lesions other than the tumor, labelled from 2.

    If lobule searched with no box or seed, this includes its doubtful candidates.
    """

    segmenter: Segmenter | None = None

    def compute(self, case: Case) -> Volume:
        lesion = case.lesion
        if lesion.mask is not None and not lesion.corrected:
            raise Undefined("the tumor's mask was given")
        others = [focus.mask for focus in outline(case, self.segmenter).foci[1:]]
        if isinstance(self.segmenter, BuiltIn | None) and not lesion.is_located:
            found = [mask for _, mask in case.get(OutlinedCandidates())]
            tumor = next((mask for mask in found if on_named_side(case, mask)), None)
            others = [mask for mask in found if mask is not tumor]
        if not others:
            raise Undefined("nothing else enhances like a tumor")
        labels = np.zeros(case.exam.grid.shape, np.uint8)
        for rank, mask in enumerate(others, start=2):
            labels[mask.window][mask.array[mask.window]] = rank
        return Volume(labels, case.exam.grid)


@dataclass(frozen=True, kw_only=True)
class ThresholdTumor:
    """Aghaei's tumor: what exceeds `fraction` of the greatest first subtraction.

    A supplied mask is taken as it is, and a box is searched. Otherwise the search keeps to the
    lesion that is `found`, or covers a whole `region` as the paper's does. In a region, the tumor
    is all `blobs` that are not small, as in the paper, or only the largest.
    """

    fraction: Annotated[float, Gt(0), Lt(1)] = 0.5
    found: Source[Mask] = field(default_factory=Tumor)
    region: Source[Mask] | None = None
    blobs: Literal["all", "largest"] = "all"

    def compute(self, case: Case) -> Mask:
        from lobule.imaging.segment.threshold import threshold_tumor

        dce, lesion = case.dce, case.lesion
        if self.region is not None and not lesion.is_located:
            region = case.get(self.region)
            rise = _first_subtraction(case, region.window)
            within, every = region.on(rise.grid), self.blobs == "all"
            return threshold_tumor(rise, within, self.fraction, every_blob=every).padded(dce.grid)
        found = case.get(self.found)
        if is_final(case, self.found):
            return found
        rise = _first_subtraction(case, lesion_box(case, self.found))
        return threshold_tumor(rise, None, self.fraction, near=found.on(rise.grid)).padded(dce.grid)


@dataclass(frozen=True, kw_only=True)
class Necrosis:
    """The part of a tumor that enhances least in the first subtraction, by Aghaei's `rule`."""

    tumor: Source[Mask] = field(default_factory=Tumor)
    rule: Literal["otsu", "half_maximum"] = "otsu"

    def compute(self, case: Case) -> Mask:
        from lobule.imaging.segment.threshold import necrotic_part

        tumor = case.get(self.tumor)
        rise = _first_subtraction(case, tumor.window)
        return necrotic_part(rise, tumor.on(rise.grid), self.rule).padded(tumor.grid)


def lesion_box(case: Case, source: Source[Mask]) -> Window:
    """Return the lesion's box, or without one the box that a reader would draw round `source`."""
    from lobule.imaging.coarse import voxels

    if case.lesion.box:
        return case.lesion.box.window(case.exam.grid)
    tumor = case.get(source)
    # At a later visit, keep the baseline's box, and widen it only if the tumor has outgrown it.
    if carried := carried_box(case):
        return covering([carried, tumor.window])
    return tumor.grid.widen(tumor.window, voxels(tumor.grid, _BOX_MARGIN_MM))


def _first_subtraction(case: Case, window: Window) -> Volume:
    """Return the first subtraction that shows contrast in the window."""
    from lobule.imaging.segment.tumor import enhanced_phase

    dce = case.dce.crop(window)
    return Volume(subtraction(dce.array[0], dce.array[enhanced_phase(dce, 1)]), dce.grid)


def _flag_doubts(case: Case, tumor: Mask) -> None:
    curve = np.nan_to_num(case.dce.inside(tumor)).mean(axis=1)
    rise = percent_enhancement(curve[:1], curve[1:])
    if (peak := rise.max()) < _WEAK_PERCENT:
        case.flags["weak enhancement"] = (
            f"The region enhances by only {peak:.0f} %. Check that it lies on the tumor, that "
            "slices were counted in stored order, and that the first phase is before contrast."
        )
    elif rise[0] < _EARLY_SHARE * peak:
        case.flags["early first phase"] = (
            f"The tumor enhances by {rise[0]:.0f} % in the first phase and by {peak:.0f} % later, "
            "so the contrast had barely arrived. SER and all else that reads the first phase "
            "cannot be compared with exams in which it comes after a minute or two."
        )
    edges = zip(tumor.window, tumor.grid.shape, strict=True)
    if any(size > 1 and (part.start == 0 or part.stop == size) for part, size in edges):
        case.flags["clipped tumor"] = (
            "The tumor touches the edge of the image, so part of it may not have been measured."
        )
