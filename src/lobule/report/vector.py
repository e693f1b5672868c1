"""Where the parts of a chart lie in its SVG, which templates/chart.html writes."""

import math
from itertools import groupby
from typing import Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule.report.charts import Band, Chart, Line

_LEFT, _RIGHT, _TOP, _BOTTOM = 76, 504, 10, 260
_MARGIN = 0.05  # of the values' range, at each end of an axis
_MOST_STEPS = 8

Point = tuple[float, float]


class Axis:
    """Spreads the finite `values` from the coordinate `start` to `end`, with round ticks.

    >>> Axis([0, 174, np.nan], 0, 191.4).ticks[:2]
    [(8.7, '0'), (33.7, '25')]
    """

    def __init__(self, values: ArrayLike, start: float, end: float, *, whole: bool = False) -> None:
        known = np.asarray(values, float)[np.isfinite(values)].tolist() or [0.0]
        low, high = min(known), max(known)
        is_flat = math.isclose(low, high, rel_tol=1e-6, abs_tol=1e-30)
        margin = _MARGIN * (max(abs(low), 1) if is_flat else high - low)
        self.low, self.high, self.start, self.end = low - margin, high + margin, start, end
        step = _round_step((self.high - self.low) / _MOST_STEPS)
        step = math.ceil(step) if whole else step
        counts = range(math.ceil(self.low / step), math.floor(self.high / step) + 1)
        self.ticks = [(self.place(count * step), f"{count * step:.9g}") for count in counts]

    def place(self, value: float) -> float:
        share = (value - self.low) / (self.high - self.low)
        return round(self.start + share * (self.end - self.start), 1)


class Drawing:
    """A chart's axes, and its lines and bands as SVG paths, which break at undefined values."""

    def __init__(self, chart: Chart) -> None:
        self.chart = chart
        values = [line.values for line in chart.lines]
        values += [edge for band in chart.bands for edge in (band.low, band.high)]
        self.x = Axis(chart.x, _LEFT, _RIGHT, whole=not chart.times_s)
        self.y = Axis(values, _BOTTOM, _TOP)

    def points(self, line: Line) -> list[Point]:
        return [point for run in self._runs(line.values) for point in run]

    def path(self, line: Line) -> str:
        return "".join(map(_through, self._runs(line.values)))

    def area(self, band: Band) -> str:
        gaps = np.where(np.isfinite(band.low + band.high), 0, np.nan)
        edges = zip(self._runs(band.low + gaps), self._runs(band.high + gaps), strict=True)
        return "".join(f"{_through(low + high[::-1])}Z" for low, high in edges)

    def _runs(self, values: NDArray[Any]) -> list[list[Point]]:
        pairs = zip(self.chart.x.tolist(), values.tolist(), strict=True)
        return [
            [(self.x.place(x), self.y.place(y)) for x, y in run]
            for is_known, run in groupby(pairs, lambda pair: math.isfinite(pair[1]))
            if is_known
        ]


def _round_step(least: float) -> float:
    power = 10.0 ** math.floor(math.log10(least))
    return next((step * power for step in (1, 2, 2.5, 5) if step * power >= least), 10 * power)


def _through(points: list[Point]) -> str:
    return "M" + " ".join(f"{x},{y}" for x, y in points)
