"""Phases and the maps made from them. Phase 0 is before contrast, and -1 the last."""

from dataclasses import dataclass
from typing import ClassVar

from lobule.core import Volume
from lobule.errors import Undefined
from lobule.features.case import Case
from lobule.imaging.kinetics import curves


@dataclass(frozen=True, kw_only=True)
class Phase:
    """The signal of one phase."""

    phase: int = 1
    unit: ClassVar[str] = "a.u."

    def compute(self, case: Case) -> Volume:
        return case.dce.phase(self.phase)


@dataclass(frozen=True, kw_only=True)
class Subtraction:
    """A phase less the pre-contrast signal."""

    phase: int = 1
    unit: ClassVar[str] = "a.u."

    def compute(self, case: Case) -> Volume:
        dce = case.dce
        return Volume(curves.subtraction(dce.array[0], dce.phase(self.phase).array), dce.grid)


@dataclass(frozen=True, kw_only=True)
class PercentEnhancement:
    """A phase's rise, in percent of the pre-contrast signal."""

    phase: int = 1
    unit: ClassVar[str] = "%"

    def compute(self, case: Case) -> Volume:
        dce = case.dce
        post = dce.phase(self.phase).array
        return Volume(curves.percent_enhancement(dce.array[0], post), dce.grid)


@dataclass(frozen=True, kw_only=True)
class Ser:
    """The signal enhancement ratio: the rise at an early phase over the rise at a late one."""

    early_phase: int = 1
    late_phase: int = -1
    unit: ClassVar[str] = ""

    def compute(self, case: Case) -> Volume:
        dce = case.dce
        early, late = dce.phase(self.early_phase), dce.phase(self.late_phase)
        if (self.late_phase - self.early_phase) % len(dce.array) == 0:
            raise Undefined("SER needs an early and a late phase, and here they are the same")
        ser = curves.signal_enhancement_ratio(dce.array[0], early.array, late.array)
        return Volume(ser, dce.grid)
