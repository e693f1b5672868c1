"""The tumor and its parts."""

from contextlib import suppress
from dataclasses import dataclass, field
from typing import TYPE_CHECKING, Annotated, Literal

import numpy as np
from annotated_types import Gt, Lt

from lobule.core import Mask, Volume, Window
from lobule.errors import Undefined
from lobule.features.case import Case, Source
from lobule.features.sources.anatomy import RankedCandidates, TracedBreasts
from lobule.features.sources.motion import Shifts
from lobule.features.sources.restriction import DiffusionTumor
from lobule.imaging.kinetics.curves import percent_enhancement, subtraction

if TYPE_CHECKING:
    from lobule.imaging.segment.detect import Candidate

_WEAK_PERCENT = 30
_EARLY_SHARE = 0.25  # of the peak enhancement
_BOX_MARGIN_MM = 3.0
_MAX_SHOWN = 5
_RIVAL_SHARE = 0.4  # of the dominant candidate's score


@dataclass(frozen=True, kw_only=True)
class Tumor:
    """The supplied mask, the tumor in the box or at the seed, or else the dominant one found.

    In a box, `clean` drops specks and fills holes. With no hint, `expect_tumor` takes the best
    candidate however weak it is, for patients known to have one. Doubts become flags.
    """

    clean: bool = True
    expect_tumor: bool = False

    def compute(self, case: Case) -> Mask:
        if case.exam.dce is None:
            return case.get(DiffusionTumor())
        dce, lesion = case.dce, case.lesion
        if lesion.mask is not None:
            tumor = lesion.mask
        elif lesion.box is not None:
            from lobule.imaging.segment.tumor import tumor_in_box

            tumor = tumor_in_box(dce, lesion.box.window(dce.grid), clean=self.clean)
        else:
            try:
                tumor = (
                    _detected(case, self.expect_tumor)
                    if lesion.seed_mm is None
                    else _seeded(case, lesion.seed_mm)
                )
            except Undefined as reason:
                case.flags["no tumor"] = (
                    f"No tumor was outlined: {reason}. If there is one, give a box, seed or mask."
                )
                raise
        _flag_doubts(case, tumor)
        with suppress(Undefined):
            case.get(Shifts(tumor))
        return tumor


@dataclass(frozen=True, kw_only=True)
class OtherCandidates:
    """The lesions that a search with no hint ranked second to fifth, labelled 2 to 5."""

    def compute(self, case: Case) -> Volume:
        from lobule.imaging.segment.detect import label_candidates

        if _is_hinted(case):
            raise Undefined("the tumor's place was given, so no others were looked for")
        others = dict(enumerate(_runners_up(case), start=2))
        if not others:
            raise Undefined("nothing else enhances like a tumor")
        return label_candidates(others, case.get(TracedBreasts()), case.dce.grid)


@dataclass(frozen=True, kw_only=True)
class ThresholdTumor:
    """Aghaei's tumor: what exceeds `fraction` of the greatest first subtraction.

    A supplied mask is taken as it is, and a box is searched. Otherwise the search keeps to the
    lesion that is `found`, or covers a whole `region` as the paper's does.
    """

    fraction: Annotated[float, Gt(0), Lt(1)] = 0.5
    found: Source[Mask] = field(default_factory=Tumor)
    region: Source[Mask] | None = None

    def compute(self, case: Case) -> Mask:
        from lobule.imaging.segment.threshold import threshold_tumor

        dce, lesion = case.dce, case.lesion
        if lesion.mask is not None:
            return case.get(self.found)
        if self.region is not None and not _is_hinted(case):
            region = case.get(self.region)
            rise = _first_subtraction(case, region.window)
            return threshold_tumor(rise, region.on(rise.grid), self.fraction).padded(dce.grid)
        found = case.get(self.found)
        window = lesion.box.window(dce.grid) if lesion.box else box_around(found)
        rise = _first_subtraction(case, window)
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


def box_around(tumor: Mask) -> Window:
    """Return the box that a reader would draw round a tumor."""
    from lobule.imaging.coarse import voxels

    return tumor.grid.widen(tumor.window, voxels(tumor.grid, _BOX_MARGIN_MM))


def _first_subtraction(case: Case, window: Window) -> Volume:
    """Return the first subtraction that shows contrast in the window."""
    from lobule.imaging.segment.tumor import enhanced_phase

    dce = case.dce.crop(window)
    return Volume(subtraction(dce.array[0], dce.array[enhanced_phase(dce, 1)]), dce.grid)


def _is_hinted(case: Case) -> bool:
    lesion = case.lesion
    return not (lesion.mask is None and lesion.box is None and lesion.seed_mm is None)


def _runners_up(case: Case) -> list["Candidate"]:
    return [other for other in case.get(RankedCandidates())[1:_MAX_SHOWN] if other.convincing]


def _detected(case: Case, expect_tumor: bool) -> Mask:
    from lobule.imaging.segment.detect import outline_in_breast

    first = next(iter(case.get(RankedCandidates())), None)
    if first is None or not (first.convincing or expect_tumor):
        closest = f"; the nearest thing to one lies {first}" if first else ""
        raise Undefined(f"nothing in the breast enhances like a tumor{closest}")
    others = _runners_up(case)
    tumor = outline_in_breast(
        case.dce, first.point_mm, case.get(TracedBreasts()), tight=first.tight
    )
    case.assumptions.append(f"The tumor was found with no hint, {first}.")
    case.assumptions.extend(
        f"Candidate {rank} was not measured. It lies {other}."
        for rank, other in enumerate(others, start=2)
    )
    if others and others[0].score > _RIVAL_SHARE * first.score:
        case.flags["several candidates"] = (
            f"Another lesion is nearly as likely to be the tumor, {others[0]}. "
            "To measure it instead, give that point as the seed."
        )
    if first.doubtful:
        case.flags["doubtful tumor"] = (
            f"The lesion enhances by {100 * first.enhancement:.0f} %, and much of the gland by "
            f"{100 * first.gland_enhancement:.0f} %. Check that it is not background enhancement."
        )
    return tumor


def _seeded(case: Case, seed_mm: tuple[float, float, float]) -> Mask:
    from lobule.imaging.segment.detect import outline_in_breast
    from lobule.imaging.segment.outline import outline_lesion, start_from_seed

    dce = case.dce
    start = start_from_seed(dce, seed_mm)
    with suppress(Undefined):  # the user knows better than a breast mask that misses the seed
        breasts = case.get(TracedBreasts())
        if breasts.holds(start):
            return outline_in_breast(dce, start, breasts)
    return outline_lesion(dce, start)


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
