"""IBSI's morphology, and the intensities that depend on place: peaks and autocorrelation."""

import math
from collections.abc import Sequence
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule import kernels
from lobule.core import Window
from lobule.features.extraction import Sample
from lobule.features.shape import SHAPE, Shape
from lobule.imaging.enclosing import enclosing_ellipsoid, oriented_box
from lobule.schema import Missing

_BODIES = {
    "aabb": ("PBX1", "R59B", "the box along the image's axes"),
    "ombb": ("ZH1A", "IQYR", "the least box in any direction, found approximately"),
    "aee": ("6BDE", "RDD2", "the ellipsoid with the region's principal axes"),
    "mvee": ("SWZ1", "BRI8", "the least enclosing ellipsoid"),
    "conv_hull": ("R3ER", "7T7F", "the convex hull"),
}
_FROM_SHAPE = {
    "volume": ("RNU0", "volume"),
    "vol_approx": ("YEKZ", "voxel_volume"),
    "area_mesh": ("C0JK", "area"),
    "av": ("2PR5", "area_per_volume"),
    "sphericity": ("QCFX", "sphericity"),
    "diam": ("L0JK", "diameter"),
    "pca_maj_axis": ("TDIC", "major_axis"),
    "pca_min_axis": ("P9VJ", "minor_axis"),
    "pca_least_axis": ("7J51", "least_axis"),
    "pca_elongation": ("Q3CK", "elongation"),
    "pca_flatness": ("N17B", "flatness"),
}

# Each tag, with its identifier, definition and unit. "{}" is the image's unit.
OF_MASK = {
    **{f"morph_{tag}": (code, *SHAPE[key]) for tag, (code, key) in _FROM_SHAPE.items()},
    "morph_comp_1": ("SKGS", "V / sqrt(pi A^3), of the mesh's volume and area", ""),
    "morph_comp_2": ("BQWJ", "36 pi V^2 / A^3, of the mesh's volume and area", ""),
    "morph_sph_dispr": ("KRCK", "1 / sphericity", ""),
    "morph_asphericity": ("25C7", "1 / sphericity - 1", ""),
    **{
        f"morph_{short}_dens_{tag}": (codes[i], f"the mesh's {measure} over that of {body}", "")
        for tag, (*codes, body) in _BODIES.items()
        for i, (short, measure) in enumerate((("vol", "volume"), ("area", "area")))
    },
}
OF_INTENSITY = {
    "morph_com": ("KLMA", "the distance from the centroid to the intensity-weighted one", "mm"),
    "morph_integ_int": ("99N0", "the mean intensity times the mesh's volume", "{} mm3"),
    "morph_moran_i": ("N365", "Moran's I, with voxel pairs weighted by 1 / distance", ""),
    "morph_geary_c": ("NPT7", "Geary's C, with voxel pairs weighted by 1 / distance", ""),
    "loc_peak_loc": ("VJGA", "the mean of a 1 ml sphere at the brightest voxel", "{}"),
    "loc_peak_glob": ("0F91", "the highest mean of a 1 ml sphere centred in the region", "{}"),
}

PEAK_RADIUS_MM = (3000 / (4 * math.pi)) ** (1 / 3)

_FLAT = Missing("the voxel centres lie in one plane")
_TILE = 64  # voxels a side
_FEW_PAIRS = 400  # the ordered pairs that take as long to visit as one voxel takes to transform


def of_mask(shape: Shape) -> dict[str, float]:
    """Return the features of `OF_MASK`."""
    from scipy.spatial import ConvexHull

    measures, n = shape.measures(), int(np.count_nonzero(shape.inside))
    for axis in ("major_axis", "minor_axis", "least_axis"):  # IBSI takes the sample covariance
        measures[axis] *= math.sqrt(n / max(n - 1, 1))
    volume, area, sphericity = measures["volume"], measures["area"], measures["sphericity"]
    features = {f"morph_{tag}": measures[key] for tag, (_, key) in _FROM_SHAPE.items()} | {
        "morph_comp_1": sphericity**1.5 / (6 * math.pi),
        "morph_comp_2": sphericity**3,
        "morph_sph_dispr": 1 / sphericity,
        "morph_asphericity": 1 / sphericity - 1,
    }
    hull = ConvexHull(shape.mesh.vertices_mm)
    corners, faces = hull.points[hull.vertices], hull.points[hull.simplices]
    areas = np.linalg.norm(np.cross(faces[:, 1] - faces[:, 0], faces[:, 2] - faces[:, 0]), axis=1)
    normals = np.concatenate([np.eye(3), hull.equations[np.argsort(-areas), :3]])
    semi_axes = [measures[f"{name}_axis"] / 2 for name in ("major", "minor", "least")]
    bodies = {
        "aabb": _box(np.ptp(corners, axis=0).tolist()),
        "ombb": _box(oriented_box(corners, normals).tolist()),
        "aee": _ellipsoid(semi_axes) if semi_axes[2] else None,
        "mvee": _ellipsoid(enclosing_ellipsoid(corners).tolist()),
        "conv_hull": (hull.volume, hull.area),
    }
    for tag, body in bodies.items():
        features[f"morph_vol_dens_{tag}"] = volume / body[0] if body else _FLAT
        features[f"morph_area_dens_{tag}"] = area / body[1] if body else _FLAT
    return features


def _box(sides: Sequence[float]) -> tuple[float, float]:
    a, b, c = sides
    return a * b * c, 2 * (a * b + b * c + a * c)


def _ellipsoid(semi_axes: Sequence[float]) -> tuple[float, float]:
    """Return the volume, and the sum of IBSI's series for the area.

    The series is not quite an ellipsoid's area, which has c / b in place of b / a. IBSI's
    reference values follow the series.
    """
    from scipy.special import elliprg

    a, b, c = semi_axes
    area = 4 * math.pi * a * b * float(elliprg((b / a) ** 2, (c / a) ** 2, 1))
    return 4 / 3 * math.pi * a * b * c, area


def of_intensity(
    sample: Sample, shape: Shape, surroundings: NDArray[Any], inner: Window
) -> dict[str, float]:
    """Return the features of `OF_INTENSITY`.

    `surroundings` is the image out to `PEAK_RADIUS_MM` from the region, which is its `inner` part.
    """
    values, spacing = sample.values, shape.spacing_mm
    total = float(values.sum())
    weighted = [index @ values / (total or math.nan) for index in np.nonzero(sample.inside)]
    shift = (np.array(weighted) - [index.mean() for index in np.nonzero(shape.inside)]) * spacing
    means = _sphere_means(surroundings, inner, sample.inside, spacing)
    moran, geary = autocorrelation(sample.inside, values, spacing)
    return {
        "morph_com": math.hypot(*shift) if total else Missing("the intensities sum to 0"),
        "morph_integ_int": total / values.size * shape.mesh.volume_mm3,
        "morph_moran_i": moran,
        "morph_geary_c": geary,
        "loc_peak_loc": float(means[values == values.max()].max()),
        "loc_peak_glob": float(means.max()),
    }


def _sphere_means(
    image: NDArray[Any], inner: Window, inside: NDArray[np.bool_], spacing_mm: Sequence[float]
) -> NDArray[np.float64]:
    """Return the mean of the known voxels within `PEAK_RADIUS_MM` of `image[inner][inside]`.

    The convolution runs tile by tile, and skips the tiles that hold nothing of the region.
    """
    from scipy import fft

    radii = np.minimum(PEAK_RADIUS_MM // np.array(spacing_mm), image.shape).astype(int)
    axes = np.ix_(*(np.arange(-n, n + 1) * mm for n, mm in zip(radii, spacing_mm, strict=True)))
    sphere = sum(axis**2 for axis in axes) <= PEAK_RADIUS_MM**2
    sides = np.minimum(inside.shape, np.maximum(_TILE, 2 * radii))
    size = [fft.next_fast_len(n, real=True) for n in (sides + 2 * radii).tolist()]
    spectrum = fft.rfftn(sphere, size)

    def sums(block: NDArray[Any]) -> NDArray[np.float64]:
        whole = fft.irfftn(fft.rfftn(block, size) * spectrum, size)
        return whole[tuple(map(slice, 2 * radii, block.shape))]

    means = np.empty(inside.shape)
    for corner in product(*map(range, (0, 0, 0), inside.shape, sides)):
        tile = tuple(map(slice, corner, corner + sides))
        if not inside[tile].any():
            continue
        low = np.add(corner, [part.start for part in inner]) - radii
        high = low + inside[tile].shape + 2 * radii
        beyond = np.maximum([-low, high - image.shape], 0).T
        block = image[tuple(map(slice, low.clip(0), high))].astype(np.float64)
        block = np.pad(block, beyond, constant_values=np.nan)
        known = np.isfinite(block)
        counts = np.sum(sphere) if known.all() else np.rint(sums(known)).clip(1)
        means[tile] = sums(np.where(known, block, 0)) / counts
    return means[inside]


def autocorrelation(
    inside: NDArray[np.bool_], values: NDArray[np.float64], spacing_mm: Sequence[float]
) -> tuple[float, float]:
    """Return Moran's I and Geary's C over every pair of voxels, weighted by 1 / distance."""
    if values.min() == values.max():
        return (Missing("the region's values are all equal"),) * 2
    scores = (values - values.mean()) / values.std()
    if values.size**2 < _FEW_PAIRS * inside.size:
        points = np.array(np.nonzero(inside)) * np.reshape(spacing_mm, (3, 1)).astype(float)
        total, products, squares = kernels.morphology.pair_sums(points, scores)
    else:
        total, products, squares = _convolved_pair_sums(inside, scores, spacing_mm)
    return float(products / total), float((1 - 1 / values.size) * (squares - products) / total)


def _convolved_pair_sums(
    inside: NDArray[np.bool_], scores: NDArray[np.float64], spacing_mm: Sequence[float]
) -> tuple[float, float, float]:
    """Return a multiple of `pair_sums`, in a time that follows the bounding box, not the pairs.

    Each sum over pairs is a convolution, so Parseval's theorem gives it exactly. The transforms
    run plane by plane, which keeps the padded volume out of memory.
    """
    from scipy import fft

    halves = [fft.next_fast_len(n) for n in inside.shape]
    axes = np.ix_(*(np.arange(n + 1) * mm for n, mm in zip(halves, spacing_mm, strict=True)))
    weights = np.sqrt(sum(axis**2 for axis in axes))
    weights[0, 0, 0] = np.inf
    weights = fft.dctn(1 / weights, 1, overwrite_x=True)  # the transform of an even function
    weights[1:-1] *= 2  # each of these planes stands for its mirror image too
    mirrored = np.ix_(*(np.r_[: n + 1, n - 1 : 0 : -1] for n in halves[1:]))
    spectra, block = [], np.zeros(inside.shape)
    for power in range(3):
        block[inside] = scores**power
        spectra.append(fft.rfft(block, 2 * halves[0], axis=0))
    total = products = squares = 0.0
    for weight, *planes in zip(weights, *spectra, strict=True):
        columns = fft.fft(np.array(planes), 2 * halves[1], axis=1)
        one, score, square = fft.fft(columns, 2 * halves[2], overwrite_x=True)
        weight = weight[mirrored]
        total += np.vdot(weighted := one * weight, one).real
        squares += np.vdot(weighted, square).real
        products += np.vdot(score * weight, score).real
    return total, products, squares
