"""What the masks of one exam share, so that each step of finding them runs once."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from lobule.features.case import Case

if TYPE_CHECKING:  # these import SciPy, which a recipe should not have to wait for
    from lobule.imaging.segment.breast import Breasts
    from lobule.imaging.segment.detect import Candidate
    from lobule.imaging.segment.fgt import Gland


@dataclass(frozen=True)
class TracedBreasts:
    def compute(self, case: Case) -> "Breasts":
        from lobule.imaging.segment.breast import Breasts
        from lobule.imaging.segment.overview import Overview

        return Breasts.traced(Overview.of(case.dce, case.exam.tissues.get("breast")))


@dataclass(frozen=True)
class GlandLevels:
    def compute(self, case: Case) -> "Gland":
        from lobule.imaging.segment.fgt import Gland

        return Gland(case.get(TracedBreasts()))


@dataclass(frozen=True)
class RankedCandidates:
    def compute(self, case: Case) -> list["Candidate"]:
        from lobule.imaging.segment.detect import find_candidates

        return find_candidates(case.get(GlandLevels()))
