"""What each chart over time shows. `vector` draws it for the report, `exam_plots` on axes."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from lobule.report.display import LABEL_COLORS, map_title
from lobule.report.page import COLORS
from lobule.report.saved import SavedExam


class Line(NamedTuple):
    """A value for each phase. The main line is solid, and the others are dashed."""

    values: NDArray[np.float64]
    color: str
    label: str = ""
    is_main: bool = True


class Band(NamedTuple):
    low: NDArray[np.float64]
    high: NDArray[np.float64]
    color: str
    label: str


@dataclass(frozen=True, eq=False)
class Chart:
    """Lines and bands over an exam's phases, whose times may be unknown."""

    times_s: list[float] | None
    n_phases: int
    y_label: str
    lines: list[Line]
    bands: list[Band]

    @property
    def x(self) -> NDArray[np.float64]:
        """The phases' places. The pre-contrast phase is drawn at 0."""
        return np.maximum(self.times_s or range(self.n_phases), 0.0)

    @property
    def x_label(self) -> str:
        return "Time from injection (s)" if self.times_s else "Phase (times unknown)"


def enhancement_chart(saved: SavedExam) -> Chart:
    """Return the tumor's mean enhancement, its quartiles, and the mean of each habitat."""
    lines, bands = [], []
    for mean, low, high in saved.arrays.get("curves/tumor", []):
        bands.append(Band(low, high, COLORS[0], "middle half of voxels"))
        lines.append(Line(mean, COLORS[0], "tumor, mean"))
    for i, (mean, _, _) in enumerate(saved.arrays.get("curves/habitat", [])):
        color = LABEL_COLORS[i % len(LABEL_COLORS)]
        lines.append(Line(mean, color, f"habitat {i + 1}", is_main=False))
    return Chart(saved.exam["times_s"], saved.exam["n_phases"], "Enhancement (%)", lines, bands)


def map_chart(saved: SavedExam, name: str) -> Chart:
    """Return the tumor's mean, at each phase, of a map that changes with time."""
    exam, label = saved.exam, f"Mean {map_title(name)}"
    line = Line(np.array(exam["map_curves"][name], float), COLORS[0])
    return Chart(exam["times_s"], exam["n_phases"], label, [line], [])
