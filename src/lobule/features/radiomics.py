"""PyRadiomics' feature set, with its names, order and conventions."""

from collections.abc import Iterator
from dataclasses import dataclass
from functools import cache, partial
from itertools import chain
from operator import itemgetter
from typing import ClassVar

import numpy as np
from numpy.typing import NDArray

from lobule.core import Mask, Volume
from lobule.errors import InputError, Undefined
from lobule.features.extraction import (
    Extraction,
    InRecipe,
    Sample,
    numbers,
    require_positive,
    unit_to,
)
from lobule.features.intensity import FIRST_ORDER, HISTOGRAM, first_order, histogram_statistics
from lobule.features.shape import SHAPE, Shape
from lobule.features.texture import glcm, ngtdm, sizes
from lobule.features.texture.region import Region
from lobule.imaging import filters
from lobule.imaging.prepare.resample import Convention
from lobule.schema import Feature, Missing

# PyRadiomics' names, each with ours.
_SHAPE = {
    "Elongation": "elongation",
    "Flatness": "flatness",
    "LeastAxisLength": "least_axis",
    "MajorAxisLength": "major_axis",
    "Maximum2DDiameterColumn": "diameter_in_row",
    "Maximum2DDiameterRow": "diameter_in_column",
    "Maximum2DDiameterSlice": "diameter_in_slice",
    "Maximum3DDiameter": "diameter",
    "MeshVolume": "volume",
    "MinorAxisLength": "minor_axis",
    "Sphericity": "sphericity",
    "SurfaceArea": "area",
    "SurfaceVolumeRatio": "area_per_volume",
    "VoxelVolume": "voxel_volume",
}
_CLASSES = {
    "firstorder": {
        "10Percentile": "p10",
        "90Percentile": "p90",
        "Energy": "energy",
        "Entropy": "entropy",
        "InterquartileRange": "interquartile_range",
        "Kurtosis": "kurtosis",
        "Maximum": "maximum",
        "MeanAbsoluteDeviation": "mean_absolute_deviation",
        "Mean": "mean",
        "Median": "median",
        "Minimum": "minimum",
        "Range": "range",
        "RobustMeanAbsoluteDeviation": "robust_mean_absolute_deviation",
        "RootMeanSquared": "root_mean_square",
        "Skewness": "skewness",
        "TotalEnergy": "total_energy",
        "Uniformity": "uniformity",
        "Variance": "variance",
    },
    "glcm": {name: name for name in sorted(glcm.GLCM, key=lambda name: f"{name}FeatureValue")},
    "gldm": {
        "DependenceEntropy": "entropy",
        "DependenceNonUniformity": "size_nonuniformity",
        "DependenceNonUniformityNormalized": "size_nonuniformity_normalized",
        "DependenceVariance": "size_variance",
        "GrayLevelNonUniformity": "level_nonuniformity",
        "GrayLevelVariance": "level_variance",
        "HighGrayLevelEmphasis": "high",
        "LargeDependenceEmphasis": "large",
        "LargeDependenceHighGrayLevelEmphasis": "large_high",
        "LargeDependenceLowGrayLevelEmphasis": "large_low",
        "LowGrayLevelEmphasis": "low",
        "SmallDependenceEmphasis": "small",
        "SmallDependenceHighGrayLevelEmphasis": "small_high",
        "SmallDependenceLowGrayLevelEmphasis": "small_low",
    },
    "glrlm": {
        "GrayLevelNonUniformity": "level_nonuniformity",
        "GrayLevelNonUniformityNormalized": "level_nonuniformity_normalized",
        "GrayLevelVariance": "level_variance",
        "HighGrayLevelRunEmphasis": "high",
        "LongRunEmphasis": "large",
        "LongRunHighGrayLevelEmphasis": "large_high",
        "LongRunLowGrayLevelEmphasis": "large_low",
        "LowGrayLevelRunEmphasis": "low",
        "RunEntropy": "entropy",
        "RunLengthNonUniformity": "size_nonuniformity",
        "RunLengthNonUniformityNormalized": "size_nonuniformity_normalized",
        "RunPercentage": "percentage",
        "RunVariance": "size_variance",
        "ShortRunEmphasis": "small",
        "ShortRunHighGrayLevelEmphasis": "small_high",
        "ShortRunLowGrayLevelEmphasis": "small_low",
    },
    "glszm": {
        "GrayLevelNonUniformity": "level_nonuniformity",
        "GrayLevelNonUniformityNormalized": "level_nonuniformity_normalized",
        "GrayLevelVariance": "level_variance",
        "HighGrayLevelZoneEmphasis": "high",
        "LargeAreaEmphasis": "large",
        "LargeAreaHighGrayLevelEmphasis": "large_high",
        "LargeAreaLowGrayLevelEmphasis": "large_low",
        "LowGrayLevelZoneEmphasis": "low",
        "SizeZoneNonUniformity": "size_nonuniformity",
        "SizeZoneNonUniformityNormalized": "size_nonuniformity_normalized",
        "SmallAreaEmphasis": "small",
        "SmallAreaHighGrayLevelEmphasis": "small_high",
        "SmallAreaLowGrayLevelEmphasis": "small_low",
        "ZoneEntropy": "entropy",
        "ZonePercentage": "percentage",
        "ZoneVariance": "size_variance",
    },
    "ngtdm": {name: name for name in sorted(ngtdm.NGTDM)},
}
_PICKERS = {family: itemgetter(*names.values()) for family, names in _CLASSES.items()}
_COUNTED = {"gldm": "dependence", "glrlm": "runs", "glszm": "zones"}
_NO_LINE: float = Missing("no two voxels of the region lie in a line")
_MARGIN = 5  # what PyRadiomics keeps around the mask when it resamples


@dataclass(frozen=True, kw_only=True)
class RadiomicsSet(Extraction):
    """14 shape features, and 93 for the image and for each filtered copy: by default 851.

    Attributes
    ----------
    wavelet
        The PyWavelets name of the undecimated transform, or None for no sub-bands.
    log_sigmas_mm
        The scales of Laplacian of Gaussian images to add.
    planar
        Keep texture and wavelets within slices, like PyRadiomics' `force2D`.
    merge_directions
        Sum the co-occurrence and run matrices, rather than average their features.
    closed_mesh
        Use a surface without the holes that PyRadiomics' can have; see `Mesh`.
    """

    wavelet: str | None = "coif1"
    log_sigmas_mm: float | tuple[float, ...] = ()
    planar: bool = False
    merge_directions: bool = False
    closed_mesh: bool = False

    convention: ClassVar[Convention] = "pyradiomics"

    def __post_init__(self) -> None:
        super().__post_init__()
        require_positive("log_sigmas_mm", self.log_sigmas_mm)

    def images(self) -> dict[str, str]:
        """Return the name of each image that is measured, and its description."""
        low, *details = filters.band_names(self.planar)
        images = {"original": "the image"}
        for band in [*details, low] if self.wavelet else []:
            images[f"wavelet-{band}"] = f"the undecimated {self.wavelet} sub-band {band} (x, y, z)"
        for sigma in numbers("log_sigmas_mm", self.log_sigmas_mm):
            images[_log_name(sigma)] = f"the Laplacian of Gaussian at {sigma:g} mm"
        return images

    def _features(self, image: Volume, mask: Mask) -> dict[str, float]:
        reach = filters.wavelet_reach(self.wavelet) if self.wavelet else 0
        image, mask = self.prepare(image, mask, max(_MARGIN, reach))
        shape = Shape(mask, closed=self.closed_mesh).measures()
        features = {f"original_shape_{name}": shape[key] for name, key in _SHAPE.items()}
        try:
            sample = self.sample(image, mask)
            region, voxel_mm3 = Region(sample.inside, planar=self.planar), image.grid.voxel_mm3
            for name, values in zip(self.images(), self._values(sample), strict=True):
                measured = self._measure(name, values, region, voxel_mm3)
                features.update(zip(_columns(name), measured, strict=True))
        except Undefined as reason:
            every = [column for name in self.images() for column in _columns(name)]
            features |= {column: features.get(column, Missing(str(reason))) for column in every}
        return features

    def _values(self, sample: Sample) -> Iterator[NDArray[np.float64]]:
        """Yield the region's values in each of `images`."""
        image, window, inside = sample.image, sample.mask.window, sample.inside
        yield sample.values
        if self.wavelet:
            low, *details = filters.wavelet_bands(
                image.array, window, inside, wavelet=self.wavelet, planar=self.planar
            ).values()
            yield from (*details, low)
        for sigma in numbers("log_sigmas_mm", self.log_sigmas_mm):
            yield filters.recursive_laplacian_of_gaussian(image, window, sigma)[inside]

    def _measure(
        self, image: str, values: NDArray[np.float64], region: Region, voxel_mm3: float
    ) -> Iterator[float]:
        intensity = first_order(values)
        span = intensity["minimum"], intensity["maximum"]
        try:
            levels, n_levels = self.bins.levels(values, span, may_collapse=image != "original")
        except InputError as error:
            raise InputError(f"In {image}: {error}" if image != "original" else error) from None
        counts = region.count(levels, n_levels)
        dependence = sizes.size_statistics(counts.dependence, region.size)
        intensity |= histogram_statistics(dependence)
        intensity["total_energy"] = intensity["energy"] * voxel_mm3
        pairs = counts.pairs.sum(axis=0) if self.merge_directions else counts.pairs
        runs, n = counts.runs.compress(region.spanned, axis=0), region.size
        if not runs.size:
            run_statistics = dict.fromkeys(sizes.STATISTICS, _NO_LINE)
        elif self.merge_directions:
            run_statistics = sizes.size_statistics(runs.sum(axis=0), n * len(runs))
        else:
            run_statistics = sizes.size_statistics(runs, n)
        statistics = {
            "firstorder": intensity,
            "glcm": glcm.glcm_statistics(pairs, mcc=True),
            "gldm": dependence,
            "glrlm": run_statistics,
            "glszm": sizes.zone_statistics(counts.zone_level, counts.zone_size, n_levels, n),
            "ngtdm": ngtdm.ngtdm_statistics(counts.dependence, counts.tone, count_isolated=True),
        }
        return chain(*[pick(statistics[family]) for family, pick in _PICKERS.items()])


@dataclass(frozen=True, kw_only=True)
class Radiomics(InRecipe, RadiomicsSet):
    """PyRadiomics' features of an image in a region."""

    def describe(self) -> list[Feature]:
        entry = partial(Feature, cite="pyradiomics")
        features = [
            entry(f"original_shape_{name}", f"Shape: {SHAPE[key][0]}.", SHAPE[key][1])
            for name, key in _SHAPE.items()
        ]
        for image, description in self.images().items():
            for family, names in _CLASSES.items():
                for name, key in names.items():
                    meaning, unit = self._meaning(family, key, description)
                    features.append(entry(f"{image}_{family}_{name}", meaning, unit))
        return features

    def _meaning(self, family: str, key: str, image: str) -> tuple[str, str]:
        if key == "total_energy":
            meaning = f"In {image}: the sum of squares, times the voxel's volume."
            return meaning, unit_to(self.unit, 2, "mm3")
        if family == "firstorder" and key in FIRST_ORDER:
            return f"In {image}: {FIRST_ORDER[key][0]}.", unit_to(self.unit, FIRST_ORDER[key][1])
        if family == "firstorder":
            return f"In {image}, in {self.bins}: {HISTOGRAM[key]}.", ""
        text = {"glcm": glcm.explain, "ngtdm": ngtdm.explain}.get(family) or partial(
            sizes.explain, _COUNTED[family]
        )
        scope = ", within slices" if self.planar else ""
        if family in ("glcm", "glrlm"):
            scope += ", directions merged" if self.merge_directions else ", mean over directions"
        return f"In {image}, in {self.bins}{scope}: {text(key)}.", ""


def _log_name(sigma_mm: float) -> str:
    return f"log-sigma-{str(sigma_mm).replace('.', '-')}-mm-3D"


@cache
def _columns(image: str) -> tuple[str, ...]:
    return tuple(f"{image}_{family}_{name}" for family, names in _CLASSES.items() for name in names)
