"""Plots of one lesion's saved results, each on the Matplotlib axes that it is given."""

from typing import TYPE_CHECKING, Any

import numpy as np

from lobule.report.charts import Chart, enhancement_chart, map_chart
from lobule.report.display import TUMOR_COLOR
from lobule.report.panels import (
    RULER_MM,
    SIDE_PLACES,
    Panel,
    habitat_panel,
    projection_panel,
    slice_panel,
)
from lobule.report.saved import SavedExam

if TYPE_CHECKING:
    from matplotlib.axes import Axes

_LABEL: dict[str, Any] = {
    "color": "white",
    "bbox": {"color": "black", "alpha": 0.6, "pad": 1, "lw": 0},
}


def plot_slice(
    saved: SavedExam,
    ax: "Axes",
    *,
    scene: str = "lesion",
    subtract: bool = False,
    weighted: bool = False,
    map: str = "",
    outlined: bool = True,
) -> None:
    """Draw the tumor's largest slice after contrast with its outline, and a map inside it.

    `scene` is "lesion" or "whole"; maps are drawn on the first. Diffusion images are in the scenes
    "diffusion_lesion" and "diffusion_whole", or without DCE in the plain ones. Those show ADC, or
    with `weighted` the highest b-value.
    """
    panel = slice_panel(
        saved, scene=scene, subtract=subtract, weighted=weighted, map=map, outlined=outlined
    )
    _show(panel, ax)


def plot_habitats(saved: SavedExam, ax: "Axes") -> None:
    """Draw the habitats in colour, on the slice that holds most of them."""
    _show(habitat_panel(saved), ax)


def plot_projection(saved: SavedExam, ax: "Axes") -> None:
    """Draw the maximum-intensity projection of the first subtraction."""
    _show(projection_panel(saved), ax)


def plot_curves(saved: SavedExam, ax: "Axes") -> None:
    """Draw the tumor's mean enhancement, its quartiles, and the mean of each habitat."""
    _plot(enhancement_chart(saved), ax)


def plot_map_curve(saved: SavedExam, ax: "Axes", name: str) -> None:
    """Draw the tumor's mean, at each phase, of a map that changes with time."""
    _plot(map_chart(saved, name), ax)


def _show(panel: Panel, ax: "Axes") -> None:
    from matplotlib.cm import ScalarMappable
    from matplotlib.colors import ListedColormap, Normalize

    ax.imshow(panel.pixels, aspect=panel.row_mm / panel.column_mm)
    ax.set_autoscale_on(False)
    ax.set_axis_off()
    for side, (across, down) in zip(panel.sides, SIDE_PLACES, strict=True):
        ax.text(across, 1 - down, side, transform=ax.transAxes, ha="center", va="center", **_LABEL)
    if len(panel.outline):  # NaN lifts the pen, and Matplotlib counts from a pixel's centre
        lines = np.pad(panel.outline - 0.5, ((0, 0), (0, 1), (0, 0)), constant_values=np.nan)
        ax.plot(*lines.reshape(-1, 2).T, color=TUMOR_COLOR, lw=1.2 if panel.is_near else 0.7)
    if scale := panel.scale:
        key = ScalarMappable(Normalize(scale.low, scale.high), ListedColormap(scale.colors / 255))
        ax.figure.colorbar(key, cax=ax.inset_axes((1.03, 0, 0.05, 1)), label=scale.unit)
    if panel.is_near:
        row = len(panel.pixels) - 2.5
        ax.plot([1, 1 + RULER_MM / panel.column_mm], [row, row], color="white", linewidth=2)
        ax.annotate(f"{RULER_MM} mm", (1, row), (0, 4), textcoords="offset points", color="white")


def _plot(chart: Chart, ax: "Axes") -> None:
    for low, high, color, label in chart.bands:
        ax.fill_between(chart.x, low, high, color=color, alpha=0.15, lw=0, label=label)
    for values, color, label, is_main in chart.lines:
        form, width, order = ("o-", 2, 3) if is_main else (".--", 1.2, 2)
        ax.plot(chart.x, values, form, color=color, linewidth=width, label=label, zorder=order)
    ax.set(xlabel=chart.x_label, ylabel=chart.y_label)
    if not chart.times_s:
        ax.set_xticks(chart.x)
    if any(line.label for line in chart.lines):
        ax.legend(loc="lower left", bbox_to_anchor=(0, 1), ncols=3, fontsize=9, borderaxespad=0)
