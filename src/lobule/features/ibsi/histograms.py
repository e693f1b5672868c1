"""IBSI's intensity statistics, intensity histogram and intensity-volume histogram."""

import math

import numpy as np
from numpy.typing import NDArray

from lobule.errors import InputError
from lobule.features.intensity import FIRST_ORDER, first_order
from lobule.features.texture.discretize import Bins
from lobule.features.texture.glcm import ONE_LEVEL
from lobule.features.texture.sizes import HISTOGRAM, histogram_values, size_values

# Each tag, with our name for it and its identifiers for intensities and for grey levels.
_FIRST_ORDER = {
    "mean": ("mean", "Q4LE", "X6K6"),
    "var": ("variance", "ECT3", "CH89"),
    "skew": ("skewness", "KE2A", "88K1"),
    "kurt": ("excess_kurtosis", "IPH6", "C3I7"),
    "median": ("median", "Y12H", "WIFQ"),
    "min": ("minimum", "1GSF", "1PR8"),
    "p10": ("p10", "QG58", "GPMT"),
    "p90": ("p90", "8DWT", "OZ0C"),
    "max": ("maximum", "84IY", "3NCY"),
    "iqr": ("interquartile_range", "SALO", "WR0O"),
    "range": ("range", "2OJQ", "5Z3W"),
    "mad": ("mean_absolute_deviation", "4FUA", "D2ZX"),
    "rmad": ("robust_mean_absolute_deviation", "1128", "WRZB"),
    "medad": ("median_absolute_deviation", "N72L", "4RNL"),
    "cov": ("coefficient_of_variation", "7TET", "CWYJ"),
    "qcod": ("quartile_dispersion", "9S40", "SLWD"),
    "energy": ("energy", "N8CA", ""),
    "rms": ("root_mean_square", "5ZWQ", ""),
}

# Each tag, with its identifier, its definition and the power of the image's unit.
STATISTICS = {
    f"stat_{tag}": (code, *FIRST_ORDER[key]) for tag, (key, code, _) in _FIRST_ORDER.items()
}
OF_LEVELS = {
    **{
        f"ih_{tag}": (code, f"of the grey levels, {FIRST_ORDER[key][0]}", 0)
        for tag, (key, _, code) in _FIRST_ORDER.items()
        if code
    },
    "ih_mode": ("AMMC", "the commonest grey level; of several, the nearest to the mean", 0),
    "ih_entropy": ("TLU2", HISTOGRAM["entropy"], 0),
    "ih_uniformity": ("BJ5W", HISTOGRAM["uniformity"], 0),
    "ih_max_grad": ("12CE", "the histogram's steepest rise, in voxels per level", 0),
    "ih_max_grad_g": ("8E6O", "the grey level of the histogram's steepest rise", 0),
    "ih_min_grad": ("VQB3", "the histogram's steepest fall, in voxels per level", 0),
    "ih_min_grad_g": ("RHQZ", "the grey level of the histogram's steepest fall", 0),
}
OF_VOLUMES = {
    "ivh_v10": ("BC2M", "the share of voxels at or above 10 % of the intensity range", 0),
    "ivh_v90": ("BC2M", "the share of voxels at or above 90 % of the intensity range", 0),
    "ivh_i10": ("GBPN", "the lowest intensity that at most 10 % of the voxels reach", 1),
    "ivh_i90": ("GBPN", "the lowest intensity that at most 90 % of the voxels reach", 1),
    "ivh_diff_v10_v90": ("DDTU", "ivh_v10 less ivh_v90", 0),
    "ivh_diff_i10_i90": ("CNV2", "ivh_i10 less ivh_i90", 1),
    "ivh_auc": ("9CMM", "the area under the share of voxels against the share of the range", 0),
}

_MAX_STEPS = 10_000_000


def statistics(values: NDArray[np.float64]) -> dict[str, float]:
    found = first_order(values)
    return {f"stat_{tag}": found[key] for tag, (key, _, _) in _FIRST_ORDER.items()}


def of_levels(levels: NDArray[np.uint16], n_levels: int) -> dict[str, float]:
    found, counts = first_order(levels), np.bincount(levels, minlength=n_levels + 1)[1:]
    features = {f"ih_{tag}": found[key] for tag, (key, _, code) in _FIRST_ORDER.items() if code}
    spread = histogram_values(size_values(counts[:, None], levels.size))
    features |= {f"ih_{name}": value for name, value in zip(HISTOGRAM, spread, strict=True)}
    modes = np.flatnonzero(counts == counts.max()) + 1.0
    features["ih_mode"] = float(modes[np.abs(modes - found["mean"]).argmin()])
    slopes = np.gradient(counts) if n_levels > 1 else None
    for name, pick in (("ih_max_grad", np.argmax), ("ih_min_grad", np.argmin)):
        features[name] = ONE_LEVEL if slopes is None else float(slopes[pick(slopes)])
        features[f"{name}_g"] = ONE_LEVEL if slopes is None else float(pick(slopes) + 1)
    return features


def of_volumes(
    values: NDArray[np.float64],
    value_range: tuple[float, float] | None,
    bin_count: int | None,
    bin_width: float | None,
) -> dict[str, float]:
    """Return the features of `OF_VOLUMES`.

    With a `bin_width`, intensities are the bins' centres; else, with a `bin_count`, their numbers;
    else whole numbers. The first and last of these span `value_range` where it has ends.
    """
    if bin_width is None and bin_count is not None:
        levels, n_steps = Bins(count=bin_count).levels(values)
        steps, first, width = levels.astype(np.int64) - 1, 1.0, 1.0
    else:
        low, high = value_range or (-math.inf, math.inf)
        low = low if math.isfinite(low) else float(values.min())
        high = high if math.isfinite(high) else float(values.max())
        width = bin_width or 1.0
        first = low + width / 2 if bin_width else round(low)
        n_steps = max(math.ceil((high - first) / width + 0.5), 1)
        if n_steps > _MAX_STEPS:
            raise InputError(
                f"The intensity-volume histogram would have {n_steps:,} bins; the limit is "
                f"{_MAX_STEPS:,}. Set a larger ivh_bin_width."
            )
        steps = np.floor((values - first) / width + 0.5).clip(0, n_steps - 1).astype(np.int64)
    if n_steps == 1:
        return dict.fromkeys(OF_VOLUMES, ONE_LEVEL)
    reaching = np.bincount(steps, minlength=n_steps + 1)[::-1].cumsum()[::-1] / values.size
    v10, v90 = (float(reaching[math.ceil(tenths * (n_steps - 1) / 10)]) for tenths in (1, 9))
    i10, i90 = (first + width * int(np.argmax(reaching <= share)) for share in (0.1, 0.9))
    area = float(np.trapezoid(reaching[:-1])) / (n_steps - 1)
    return dict(zip(OF_VOLUMES, (v10, v90, i10, i90, v10 - v90, i10 - i90, area), strict=True))
