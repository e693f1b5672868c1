"""Panels as pictures, drawn with Pillow. Matplotlib takes longer to load than a report to draw."""

from collections.abc import Sequence
from functools import cache
from typing import Any

import numpy as np
from PIL import Image, ImageDraw, ImageFont

from lobule.report.display import TUMOR_COLOR
from lobule.report.panels import RULER_MM, SIDE_PLACES, Panel

SIDE = 372  # pixels
_STRIP_SIDE, _STRIP_GAP, _STRIP_TITLE = SIDE // 2, 4, 25
_SHARP_FROM = 3  # a voxel that is this many pixels wide is a square; smaller ones are blended


def picture(panel: Panel) -> Image.Image:
    """Draw a panel in its true proportions, in the middle of a black square."""
    rows, columns, _ = panel.pixels.shape
    voxel_mm = np.array([panel.column_mm, panel.row_mm])
    per_mm = SIDE / (voxel_mm * (columns, rows)).max()
    size = np.maximum(np.rint(per_mm * voxel_mm * (columns, rows)), 1).astype(int)
    zoom, corner = size / (columns, rows), (SIDE - size) // 2
    blend = Image.Resampling.NEAREST if zoom.min() >= _SHARP_FROM else Image.Resampling.BILINEAR
    square = Image.new("RGB", (SIDE, SIDE))
    square.paste(Image.fromarray(panel.pixels).resize(size.tolist(), blend), corner.tolist())
    pen, lines = ImageDraw.Draw(square), np.rint(corner + panel.outline * zoom).clip(0, SIDE - 1)
    for start, end in lines.tolist():  # a close-up's lines are two pixels thick
        pen.rectangle([*(x - panel.is_near for x in start), *end], TUMOR_COLOR)
    style: dict[str, Any] = {"font": _font(21), "stroke_width": 2, "stroke_fill": "black"}
    for side, (across, down) in zip(panel.sides, SIDE_PLACES, strict=True):
        pen.text((across * SIDE, down * SIDE), side, "white", anchor="mm", **style)
    if panel.is_near:
        pen.line([10, SIDE - 12, 10 + RULER_MM * per_mm, SIDE - 12], "white", 3)
        pen.text((10, SIDE - 20), f"{RULER_MM} mm", "white", anchor="ls", **style)
    return square


def strip(pictures: Sequence[tuple[str, Image.Image]]) -> Image.Image:
    """Put pictures in a row at half their size, each under its title."""
    step = _STRIP_SIDE + _STRIP_GAP
    row = Image.new("RGB", (step * len(pictures) - _STRIP_GAP, _STRIP_TITLE + _STRIP_SIDE), "white")
    for index, (title, image) in enumerate(pictures):
        row.paste(image.reduce(2), (index * step, _STRIP_TITLE))
        place = index * step + _STRIP_SIDE / 2, _STRIP_TITLE / 2
        ImageDraw.Draw(row).text(place, title, "black", _font(13), anchor="mm")
    return row


@cache
def _font(size: int) -> Any:
    return ImageFont.load_default(size)
