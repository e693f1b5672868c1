"""An exam at a glance, for notebooks."""

import base64
import html
import io
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.core.grid import Grid

_HEIGHT = 260  # pixels


def preview_html(text: str, pictures: dict[str, tuple[NDArray[Any], Grid]]) -> str:
    """Show each volume's brightest voxels across its slices, upright and in true proportions."""
    figures = (_figure(title, *picture) for title, picture in pictures.items())
    return f"{''.join(figures)}<pre>{html.escape(text)}</pre>"


def _figure(title: str, array: NDArray[Any], stored: Grid) -> str:
    from PIL import Image, ImageDraw

    grid = stored.upright()
    flat = np.nan_to_num(np.fmax.reduce(stored.view(array, grid), axis=0))
    levels = np.clip(255 * (flat / max(np.percentile(flat, 99.8), 1e-9)), 0, 255)
    _, high_mm, wide_mm = np.multiply(grid.shape, grid.spacing_mm)
    width = max(round(_HEIGHT * wide_mm / high_mm), 1)
    image, buffer = Image.fromarray(levels.astype(np.uint8)).resize((width, _HEIGHT)), io.BytesIO()
    places = ((width / 2, 9), (width / 2, _HEIGHT - 9), (9, _HEIGHT / 2), (width - 9, _HEIGHT / 2))
    for side, place in zip(grid.sides, places, strict=True):
        ImageDraw.Draw(image).text(place, side, 255, anchor="mm", stroke_width=1, stroke_fill=0)
    image.save(buffer, "PNG")
    source = f"data:image/png;base64,{base64.b64encode(buffer.getvalue()).decode()}"
    return f'<figure style="display: inline-block"><img src="{source}"><br>{title}</figure>'
