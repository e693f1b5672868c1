"""Motion between phases: its measurement, and its correction."""

from collections.abc import Callable, Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, Literal

import numpy as np
from numpy.typing import NDArray

from lobule.core import Mask, Volume
from lobule.errors import Undefined
from lobule.features.case import Case, Source
from lobule.schema import Missing

if TYPE_CHECKING:
    from lobule.imaging.prepare.phases import Method
    from lobule.imaging.prepare.warp import Warp

FLAGGED_MM = 1.5


@dataclass(frozen=True)
class Shifts:
    """How far the tissue round a lesion lies from its place in phase 1, as (phase, LPS mm)."""

    lesion: Mask

    def compute(self, case: Case) -> NDArray[np.float64]:
        from lobule.imaging.prepare.motion import measure_motion

        shifts = measure_motion(case.dce, self.lesion)
        distances = np.linalg.norm(shifts, axis=1)
        if distances.max() > FLAGGED_MM:
            case.flags["motion"] = (
                f"The tissue round the tumor moves by {distances.max():.1f} mm between "
                f"{phase_name(int(distances.argmax()))} and the first after contrast, which "
                "distorts the curves of single voxels. "
            ) + (
                "That is what correction left."
                if case.exam.motion_undone
                else "The setting motion=deformable corrects for it."
            )
        return shifts


@dataclass(frozen=True, kw_only=True)
class MotionCorrection:
    """Corrects for motion, by registering each phase that has moved to the first after contrast."""

    motion: Literal["none", "rigid", "deformable"] = "none"

    def compute(self, case: Case) -> Case:
        return self.applied(case)

    def applied(self, case: Case, *, in_place: bool = False) -> Case:
        """Return the case on corrected phases. See `correct_motion` for `in_place`."""
        if self.motion == "none" or case.exam.dce is None or case.exam.motion_undone:
            return case
        from lobule.imaging.prepare.phases import correct_motion

        if not (warps := case.get(_Warps(self.motion))):
            return case
        moved = ", ".join(map(phase_name, warps))
        case.assumptions.append(
            f"Motion was corrected in {moved}, by {self.motion} registration to the first phase "
            "after contrast. Any motion reported is what remains."
        )
        dce = correct_motion(case.dce, warps, in_place=in_place)
        return case.with_images(replace(case.exam, dce=dce, motion_undone=tuple(warps.values())))


@dataclass(frozen=True)
class _Warps:
    method: "Method"

    def compute(self, case: Case) -> dict[int, "Warp"]:
        from lobule.imaging.prepare.phases import find_motion

        return find_motion(case.dce, self.method)


@dataclass(frozen=True)
class UnmatchedPhases:
    """The phases that, even after correction, do not show the same tissue round the `tumor`."""

    tumor: Source[Mask]

    def compute(self, case: Case) -> list[int]:
        from lobule.imaging.prepare.phases import unmatched_phases

        tumor = None
        with suppress(Undefined):
            tumor = case.get(self.tumor)
        if phases := unmatched_phases(case.dce, tumor):
            case.flags["unmatched phase"] = (
                f"The patient moved too much for {', '.join(map(phase_name, phases))} to be "
                "matched with the first after contrast. Features that depend on that are missing, "
                "and such maps are not written."
            )
        return phases


def without_unmatched(
    measure: Callable[[Case], dict[str, float]], case: Case, tumor: Source[Mask]
) -> dict[str, float]:
    """Measure a case, and make every value missing that depends on an unmatched phase.

    Those values are found by experiment: the case is measured again with that phase made darker and
    then brighter, and any value that changes depends on it.
    """
    values = measure(case)
    for reason, altered in _with_unmatched_altered(case, tumor):
        other = measure(altered)
        values = {k: x if _same(x, other[k]) else Missing(reason) for k, x in values.items()}
    return values


def require_matched(source: Source[Volume], case: Case, tumor: Source[Mask]) -> None:
    """Raise `Undefined` if a map depends on an unmatched phase, by the same experiment."""
    for reason, altered in _with_unmatched_altered(case, tumor):
        own = case.get(source).array
        with suppress(Undefined):
            if np.array_equal(own, altered.get(source).array, equal_nan=True):
                continue
        raise Undefined(reason)


def _with_unmatched_altered(case: Case, tumor: Source[Mask]) -> Iterator[tuple[str, Case]]:
    for phase in case.get(UnmatchedPhases(tumor)) if case.exam.dce else ():
        reason = f"{phase_name(phase)} has moved, and could not be matched with phase 1"
        for gain in (0.25, 4):
            array = np.array(case.dce.array)
            array[phase] = np.minimum(gain * array[phase].astype(np.float32), np.nanmax(array))
            yield reason, Case(replace(case.exam, dce=replace(case.dce, array=array)), case.lesion)


def _same(value: float, other: float) -> bool:
    return value == other or (isinstance(value, Missing) and isinstance(other, Missing))


def phase_name(phase: int) -> str:
    return f"phase {phase}" if phase else "the pre-contrast phase"
