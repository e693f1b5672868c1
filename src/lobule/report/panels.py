"""What each picture of a slice shows. `raster` draws it for the report, `exam_plots` on axes."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import ImageColor

from lobule.imaging.kinetics.curves import subtraction
from lobule.report.display import (
    LABEL_COLORS,
    full_range,
    gray_levels,
    gray_range,
    map_colors,
    map_levels,
)
from lobule.report.page import pretty_unit
from lobule.report.saved import ADC_RANGE, SavedExam

RULER_MM = 10
SIDE_PLACES = ((0.5, 0.05), (0.5, 0.95), (0.04, 0.5), (0.96, 0.5))  # shares across and down
_MAP_COLORS = 249  # every eighth, both ends among them, makes the report's colour bar


class Scale(NamedTuple):
    """A map's colours, as rows of RGB from the value `low` to the value `high`."""

    colors: NDArray[np.uint8]
    low: float
    high: float
    unit: str


@dataclass(frozen=True, eq=False)
class Panel:
    """A slice as (row, column, RGB) pixels, and what is drawn over them.

    `sides` are the patient's directions at the top, bottom, left and right. `outline` holds
    (line, end, x and y) in pixels from the top left corner. A close-up `is_near` and has a ruler.
    """

    pixels: NDArray[np.uint8]
    row_mm: float
    column_mm: float
    sides: list[str]
    is_near: bool = False
    outline: NDArray[np.intp] = field(default_factory=lambda: np.empty((0, 2, 2), np.intp))
    scale: Scale | None = None


def slice_panel(
    saved: SavedExam,
    *,
    scene: str = "lesion",
    subtract: bool = False,
    weighted: bool = False,
    map: str = "",
    outlined: bool = True,
) -> Panel:
    """Return the tumor's largest slice. `exam_plots.plot_slice` describes the options."""
    arrays = saved.under(f"{scene}/")
    center, window = int(arrays["center"]), None
    if (signal := arrays.get("signal")) is not None:
        image = subtraction(*signal[:2, center]) if subtract else signal[1, center]
    elif "image" in arrays:
        image = arrays["image"][center]
        window = full_range(image)
    elif weighted and "weighted" in arrays:
        image = arrays["weighted"][center]
    else:
        image, window = arrays["adc"][center], ADC_RANGE
    panel = _gray(saved, image, scene, window)
    tumor = np.zeros(image.shape, bool)
    if "masks/tumor" in arrays:
        tumor = arrays["masks/tumor"][center] > 0
    if not map:
        return replace(panel, outline=edges(tumor)) if outlined else panel
    unit = pretty_unit(saved.merged("layers")[f"maps/{map}"])
    scale = Scale(map_colors(map, _MAP_COLORS), *saved.display_range(map), unit)
    levels = map_levels(arrays[f"maps/{map}"][center], scale.low, scale.high, _MAP_COLORS)
    return replace(_painted(panel, levels * tumor, scale.colors), scale=scale)


def habitat_panel(saved: SavedExam) -> Panel:
    """Return the habitats in colour, on the slice that holds most of them."""
    labels = saved.arrays["lesion/masks/habitats"]
    center = int(np.count_nonzero(labels, axis=(1, 2)).argmax())
    colors = np.array([ImageColor.getrgb(color) for color in LABEL_COLORS], np.uint8)
    panel = _gray(saved, saved.arrays["lesion/signal"][1, center], "lesion")
    return _painted(panel, labels[center], colors)


def projection_panel(saved: SavedExam) -> Panel:
    """Return the maximum-intensity projection of the first subtraction."""
    return _gray(saved, saved.arrays["projection"], "whole")


def edges(mask: NDArray[np.bool_]) -> NDArray[np.intp]:
    """Return the pixel edges round a mask, as (line, end, x and y).

    >>> edges(np.array([[False, True]])).tolist()
    [[[1, 0], [2, 0]], [[1, 1], [2, 1]], [[1, 0], [1, 1]], [[2, 0], [2, 1]]]
    """
    padded, lines = np.pad(mask, 1), []
    for axis, along in enumerate(np.eye(2, dtype=np.intp)):
        ends = np.argwhere(np.diff(padded, axis=axis))[:, ::-1]
        lines.append(np.stack([ends - along, ends], axis=1))
    return np.concatenate(lines)


def _gray(
    saved: SavedExam, image: NDArray[Any], scene: str, window: tuple[float, float] | None = None
) -> Panel:
    _, row_mm, column_mm = saved.arrays[f"{scene}/spacing_mm"].tolist()
    levels = gray_levels(image, *window or gray_range(image))
    pixels = np.repeat(levels[..., None], 3, axis=2)
    return Panel(pixels, row_mm, column_mm, saved.sides(scene), scene.endswith("lesion"))


def _painted(panel: Panel, levels: NDArray[Any], colors: NDArray[np.uint8]) -> Panel:
    """Colour the pixels whose level is 1 or more. Past the last colour, start again."""
    painted = colors.take(levels.astype(int) - 1, axis=0, mode="wrap")
    return replace(panel, pixels=np.where(levels[..., None] > 0, painted, panel.pixels))
