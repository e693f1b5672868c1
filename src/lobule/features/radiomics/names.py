"""PyRadiomics' classes and features: its names, in its order, each with ours."""

from functools import cache

from lobule.errors import InputError
from lobule.features.intensity import FIRST_ORDER
from lobule.features.texture import glcm, ngtdm, sizes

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
_SHAPE_2D = {
    "Elongation": "elongation",
    "MajorAxisLength": "major_axis",
    "MaximumDiameter": "diameter",
    "MeshSurface": "area",
    "MinorAxisLength": "minor_axis",
    "Perimeter": "perimeter",
    "PerimeterSurfaceRatio": "perimeter_per_area",
    "PixelSurface": "pixel_area",
    "Sphericity": "sphericity",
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
EVERY_CLASS = {"shape": _SHAPE, "shape2D": _SHAPE_2D} | _CLASSES
DEFAULT_FEATURES = ("shape", *_CLASSES)

# These follow from others, so they are measured only when asked for by name.
_REDUNDANT = {
    "shape": {
        "Compactness1": "compactness_1",
        "Compactness2": "compactness_2",
        "SphericalDisproportion": "disproportion",
    },
    "shape2D": {"SphericalDisproportion": "disproportion"},
    "firstorder": {"StandardDeviation": "standard_deviation"},
}
# PyRadiomics still accepts these names, and gives no column for them.
_WITHDRAWN = {
    "glcm": ("Dissimilarity", "Homogeneity1", "Homogeneity2", "SumVariance"),
    "gldm": ("DependencePercentage", "GrayLevelNonUniformityNormalized"),
}

MEASURED: dict[str, tuple[str, ...]] = {
    "firstorder": (*FIRST_ORDER, "total_energy", *sizes.HISTOGRAM),
    "glcm": tuple(glcm.GLCM),
    "ngtdm": tuple(ngtdm.NGTDM),
    **dict.fromkeys(("gldm", "glrlm", "glszm"), tuple(sizes.STATISTICS)),
}
"""For each class but those of shape, our names for the values that it lists, in their order."""

Chosen = dict[str, dict[str, str]]
"""For each class, its features' names, each with ours."""


@cache
def choose(features: tuple[str, ...]) -> tuple[Chosen, Chosen]:
    """Return the classes of shape, and then the others, for words like "glcm" and "glcm_Idm".

    >>> choose(("ngtdm_Strength", "shape_Flatness"))
    ({'shape': {'Flatness': 'flatness'}}, {'ngtdm': {'Strength': 'Strength'}})
    """
    chosen: Chosen = {}
    for word in features:
        family, _, name = str(word).partition("_")
        if family not in EVERY_CLASS:
            raise InputError(f"There is no feature class {family!r}. {_hint(family, EVERY_CLASS)}")
        known = EVERY_CLASS[family] | _REDUNDANT.get(family, {})
        if name in known or not name:
            chosen.setdefault(family, {}).update(
                {name: known[name]} if name else EVERY_CLASS[family]
            )
        elif name not in _WITHDRAWN.get(family, ()):
            raise InputError(f"The class {family} has no feature {name!r}. {_hint(name, known)}")
    shapes: Chosen = {
        family: chosen.pop(family) for family in ("shape", "shape2D") if family in chosen
    }
    return shapes, chosen


def _hint(word: str, known: dict[str, str] | Chosen) -> str:
    from lobule.settings import suggest

    return suggest(word, known)
