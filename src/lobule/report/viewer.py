"""The data of the slice viewer: images as tall pictures of slices, masks and maps as bytes."""

import json
from itertools import cycle
from typing import Any

import numpy as np
from isal import igzip
from numpy.typing import NDArray
from PIL import Image

from lobule.imaging.kinetics.curves import subtraction
from lobule.report.display import (
    BED_COLOR,
    LABEL_COLORS,
    TUMOR_COLOR,
    full_range,
    gray_levels,
    gray_range,
    map_colors,
    map_levels,
    map_title,
)
from lobule.report.page import COLORS, data_uri, number, picture_uri, pretty_unit
from lobule.report.saved import ADC_RANGE, SavedExam
from lobule.results.scene import Arrays

_MASK_COLORS = {
    "bed": BED_COLOR,
    **{"tumor": TUMOR_COLOR, "breast": COLORS[5], "fgt": COLORS[2], "ftv": COLORS[3]},
    **{"necrosis": COLORS[0], "tumor_on_adc": COLORS[4], "candidates": COLORS[1]},
}
_JPEG_QUALITIES, _MOST_BYTES = (85, 65, 40), 3_800_000  # the rest of a page is about 1 MB
_SHEET_ROWS = 8192
_MAP_COLORS = 32
_SPARE_COLORS = ("#AA4499", "#44AA99", "#999933", "#EE8866", "#BBCC33", "#99DDFF", "#882255")


def viewer_data(saved: SavedExam) -> dict[str, Any]:
    units = saved.merged("layers")
    maps = {}
    for name in saved.under("lesion/maps/"):
        (low, high), unit = saved.display_range(name), units[f"maps/{name}"]
        maps[name] = {
            "title": map_title(name) + (f" ({pretty_unit(unit)})" if unit else ""),
            "ends": [number(low), number(high)],
            "colors": map_colors(name, _MAP_COLORS).tolist(),
        }
    spare = cycle(_SPARE_COLORS)
    masks = {
        name: {
            "title": map_title(name),
            "colors": LABEL_COLORS if labels.max() > 1 else [_MASK_COLORS.get(name) or next(spare)],
        }
        for name, labels in saved.under("lesion/masks/").items()
    }
    return {
        "masks": masks,
        "maps": maps,
        "scenes": _scenes(saved),
    }


def _scenes(saved: SavedExam) -> dict[str, Any]:
    """Compress the images harder only for an exam that would otherwise make too large a page."""
    for quality in _JPEG_QUALITIES:
        scenes = {scene: _scene(saved, scene, quality) for scene in saved.scenes}
        if len(json.dumps(scenes)) < _MOST_BYTES:
            break
    return scenes


def _scene(saved: SavedExam, scene: str, quality: int) -> dict[str, Any]:
    arrays = saved.under(f"{scene}/")
    is_dce = "signal" in arrays
    if "image" in arrays:
        title = map_title(scene.rpartition("_")[0] or "image")
        images = {title: _gray(arrays["image"], *full_range(arrays["image"]))}
    else:
        images = _phases(arrays, saved.exam["times_s"]) if is_dce else _diffusion(arrays)
    maps, inside = {}, arrays.get("masks/tumor", np.ones(1)) > 0
    for name, values in saved.under(f"{scene}/maps/").items():
        maps[name] = _exact(map_levels(values, *saved.display_range(name), _MAP_COLORS) * inside)
    return {
        "shape": next(iter(images.values())).shape,
        "sides": saved.sides(scene),
        "first": int(is_dce),
        "spacing_mm": arrays["spacing_mm"].tolist(),
        "numbers": arrays["numbers"].tolist(),
        **{name: arrays[name].tolist() for name in ("to_patient", "to_stored") if name in arrays},
        "center": int(arrays["center"]),
        "images": [(title, _sheets(levels, quality)) for title, levels in images.items()],
        "masks": {name: _exact(x) for name, x in saved.under(f"{scene}/masks/").items()},
        "maps": maps,
    }


def _phases(arrays: Arrays, times: list[float] | None) -> Arrays:
    signal, images = arrays["signal"], {}
    window = gray_range(signal[1:])
    for phase, volume in zip(arrays["phases"].tolist(), signal, strict=True):
        when = f", {times[phase]:.0f} s" if times else ""
        images[f"Phase {phase}{when}" if phase else "Before contrast"] = _gray(volume, *window)
    rise = subtraction(signal[0], signal[1])
    return images | {"Subtraction": _gray(rise, *gray_range(rise))}


def _diffusion(arrays: Arrays) -> Arrays:
    images = {"ADC": _gray(arrays["adc"], *ADC_RANGE)}
    if "weighted" in arrays:
        images["Highest b-value"] = _gray(arrays["weighted"], *gray_range(arrays["weighted"]))
    return images


def _gray(volume: NDArray[Any], low: float, high: float) -> NDArray[Any]:
    """Return 8-bit levels that reach a quarter past `high`, so that the window can be widened."""
    levels = np.empty(volume.shape, np.uint8)
    for index, plane in enumerate(volume):
        levels[index] = gray_levels(plane, low, high, 204)
    return levels


def _sheets(volume: NDArray[np.uint8], quality: int) -> list[str]:
    """Split a volume's slices among several pictures, since browsers limit a picture's height."""
    rows = volume.reshape(-1, volume.shape[-1])
    sheets = (rows[start : start + _SHEET_ROWS] for start in range(0, len(rows), _SHEET_ROWS))
    return [picture_uri(Image.fromarray(sheet), "JPEG", quality=quality) for sheet in sheets]


def _exact(levels: NDArray[Any]) -> str:
    """Return a gzipped byte for each voxel."""
    packed = igzip.compress(np.ascontiguousarray(levels, np.uint8).data, 1, mtime=0)
    return data_uri(packed, "application/gzip")
