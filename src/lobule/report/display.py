"""How an exam's layers are shown: their titles, colours and gray windows."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.imaging.ranks import percentile
from lobule.report.page import COLORS
from lobule.report.saved import is_signed

TUMOR_COLOR, BED_COLOR = "#F0E442", "#99DDFF"
LABEL_COLORS = (COLORS[1], COLORS[2], COLORS[5], COLORS[3], COLORS[4], COLORS[0])
# Evenly spaced colours of Cynthia Brewer's RdYlBu and RdBu, both reversed, and of viridis.
_SER = "313695 4575b4 74add1 abd9e9 e0f3f8 ffffbf fee090 fdae61 f46d43 d73027 a50026"
_SIGNED = "053061 2166ac 4393c3 92c5de d1e5f0 f7f7f7 fddbc7 f4a582 d6604d b2182b 67001f"
_RISING = (
    "440154 481769 472a7a 433d84 3d4e8a 355e8d 2e6d8e 297b8e 23898e "
    "1f978b 21a585 2eb37c 46c06f 65cb5e 89d548 b0dd2f d8e219 fde725"
)
_MOST_SAMPLED = 1_000_000
MAP_TITLES = {
    "ser": "SER",
    "adc": "ADC",
    "ktrans": "Ktrans",
    "ve": "ve",
    "kep": "kep",
    "vp": "vp",
    "fgt": "FGT",
    "ftv": "FTV",
    "t1": "T1",
    "t2": "T2",
    "dhog": "DHoG",
    "dlbp": "DLBP",
}


def map_title(name: str) -> str:
    words = [MAP_TITLES.get(word, word) for word in name.replace("cam_cm", "CAM-CM").split("_")]
    first = words[0] if words[0] in (*MAP_TITLES.values(), "CAM-CM") else words[0].capitalize()
    return " ".join([first, *words[1:]])


def map_colors(name: str, count: int) -> NDArray[np.uint8]:
    """Return a map's colour scale from its low end to its high end, as `count` rows of RGB."""
    scale = _SER if name == "ser" else _SIGNED if is_signed(name) else _RISING
    stops = np.frombuffer(bytes.fromhex(scale), np.uint8).reshape(-1, 3)
    places = np.linspace(0, len(stops) - 1, count)
    channels = [np.interp(places, np.arange(len(stops)), channel) for channel in stops.T]
    return np.column_stack(channels).round().astype(np.uint8)


def map_levels(values: NDArray[Any], low: float, high: float, count: int) -> NDArray[np.uint8]:
    """Return which of `count` colours each value has, counted from 1. An undefined value has 0.

    >>> map_levels(np.array([-1, 0, 0.6, 1, np.nan]), 0, 1, 4).tolist()
    [1, 1, 3, 4, 0]
    """
    levels = 1 + np.clip((values - low) / (high - low) * count, 0, count - 1)
    return np.where(np.isfinite(values), levels, 0).astype(np.uint8)


def gray_levels(image: NDArray[Any], low: float, high: float, top: int = 255) -> NDArray[np.uint8]:
    """Return 8-bit grays that are 0 at `low` and `top` at `high`. NaN is black."""
    scaled = np.subtract(image, low, dtype=np.float32)
    scaled *= top / (high - low)
    scaled[np.isnan(scaled)] = 0
    return scaled.clip(0, 255, out=scaled).astype(np.uint8)


def gray_range(image: NDArray[Any]) -> tuple[float, float]:
    known = _sample(image)
    return 0.0, max(float(percentile(known, 99.8)) if known.size else 1.0, 1e-9)


def full_range(image: NDArray[Any]) -> tuple[float, float]:
    """The window for an image of any modality, whose values may lie far from 0 or below it."""
    known = _sample(image)
    low, high = np.percentile(known, (1, 99.8)).tolist() if known.size else (0.0, 1.0)
    return low, high if high > low else low + 1


def _sample(image: NDArray[Any]) -> NDArray[Any]:
    """Return enough of the finite values to choose a window by. A prime step meets every column."""
    values = image.ravel()[:: 37 if image.size > _MOST_SAMPLED else 1]
    return values[np.isfinite(values)]
