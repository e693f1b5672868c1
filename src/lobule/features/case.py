"""A lesion in its exam, and the two kinds of thing that work on it: sources and families."""

from collections.abc import Mapping
from typing import Any, Protocol, TypeVar, runtime_checkable

from lobule.core import Dce, Exam, Lesion
from lobule.errors import Undefined
from lobule.schema import Feature

T = TypeVar("T")
T_co = TypeVar("T_co", covariant=True)


@runtime_checkable
class Source(Protocol[T_co]):
    """An intermediate result, such as a map or a mask: a frozen dataclass of its settings."""

    def compute(self, case: "Case") -> T_co: ...


@runtime_checkable
class Family(Protocol):
    """Features measured together: a frozen dataclass of their sources and settings."""

    def describe(self) -> list[Feature]:
        """List the features. The list depends on the settings alone, never on an exam."""

    def measure(self, case: "Case") -> Mapping[str, float]:
        """Return every feature by name: `Missing` for an undefined one, or raise `Undefined`."""


class Case:
    """One lesion of one exam, with a memo so that equal sources are computed once.

    Sources and families leave what the user should know in `assumptions` (sentences) and `flags`
    (doubts about quality: a short name and a sentence). Both go to exam.json and the report.
    """

    def __init__(self, exam: Exam, lesion: Lesion) -> None:
        self.exam = exam
        self.lesion = lesion
        self.assumptions: list[str] = []
        self.flags: dict[str, str] = {}
        self._memo: dict[Source[Any], Any] = {}
        self._reasons: dict[Source[Any], str] = {}

    @property
    def dce(self) -> Dce:
        """The exam's DCE series. Without one, whatever asks for it is undefined."""
        return self.exam.known_dce()

    def get(self, source: Source[T]) -> T:
        # The memo must not lead back to the case, even through a traceback, or a worker would keep
        # whole exams until the garbage collector next runs.
        if source in self._reasons:
            raise Undefined(self._reasons[source])
        if source in self._memo:
            return self._memo[source]
        try:
            result = source.compute(self)
        except Undefined as reason:
            self._reasons[source] = str(reason)
            raise
        if result is not self:
            self._memo[source] = result
        return result

    def with_images(self, exam: Exam, lesion: Lesion | None = None) -> "Case":
        """Return this case on prepared images, with a new memo but the same notes."""
        case = Case(exam, lesion or self.lesion)
        case.assumptions, case.flags = self.assumptions, self.flags
        return case
