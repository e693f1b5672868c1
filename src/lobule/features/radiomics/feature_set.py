"""The steps from an image and a mask to PyRadiomics' columns."""

import math
from collections.abc import Callable, Iterator
from dataclasses import dataclass
from functools import cache, cached_property, partial, reduce
from operator import iadd, itemgetter
from typing import ClassVar, Literal

import numpy as np
from numpy.typing import NDArray

from lobule.checks import require_choice, require_whole, several
from lobule.core import Mask, Volume
from lobule.errors import InputError, Undefined
from lobule.features.extraction import Extraction, InRecipe, Sample, slices_first, unit_to
from lobule.features.intensity import FIRST_ORDER, first_order
from lobule.features.radiomics.classes import Classes, Statistics, Texture
from lobule.features.radiomics.image_types import ImageTypes, Place, Values
from lobule.features.radiomics.names import MEASURED, choose
from lobule.features.shape import FLAT_SHAPE, SHAPE, Shape
from lobule.features.texture import glcm, ngtdm, sizes
from lobule.imaging.filters.separable import wavelet_reach
from lobule.imaging.prepare.resample import Convention
from lobule.schema import Feature, Missing

Mode = Literal["absolute", "relative", "sigma"]

_COUNTED = {"gldm": "dependence", "glrlm": "runs", "glszm": "zones"}
_MARGIN = 5  # what PyRadiomics keeps around the mask when it resamples
_span = itemgetter(*map(MEASURED["firstorder"].index, ("minimum", "maximum")))


@dataclass(frozen=True, kw_only=True)
class RadiomicsSet(Classes, ImageTypes, Extraction):
    """14 shape features, and 93 for the image and for each filtered copy: by default 851.

    It has the settings of `Extraction`, `ImageTypes` and `Classes`, and these.

    Attributes
    ----------
    margin, crop
        The voxels that resampling keeps round the mask: by default 5, or the wavelet's reach.
        With `crop`, the image is cut down to them even when it is not resampled.
    resegment_mode, resegment_shape
        `resegment_range` is in the image's unit, in shares of the region's maximum, or in standard
        deviations from its mean. With `resegment_shape`, shape too is that of what remains.
    min_dimensions, min_voxels
        A region that extends along fewer axes, or has fewer voxels, is not measured.
    allow_one_level
        Measure a region that the bin width leaves one grey level, rather than refuse the width.
    closed_mesh
        Use a surface without the holes that PyRadiomics' can have; see `Mesh`.
    """

    margin: int | None = None
    crop: bool = False
    resegment_mode: Mode = "absolute"
    resegment_shape: bool = False
    min_dimensions: int = 0
    min_voxels: int = 1
    allow_one_level: bool = False
    closed_mesh: bool = False

    convention: ClassVar[Convention] = "pyradiomics"

    def __post_init__(self) -> None:
        super().__post_init__()
        self.check_image_types()
        self.check_classes()
        require_whole("margin", self.margin or 0, 0, 10_000)
        require_choice("resegment_mode", self.resegment_mode, Mode)
        require_whole("min_dimensions", self.min_dimensions, 0, 3)
        require_whole("min_voxels", self.min_voxels, 1, 10**9)

    @cached_property
    def across(self) -> int | None:
        """The axis of the prepared image that texture does not cross."""
        return (self.slice_axis or 0) if self.planar else None

    def prepare(self, image: Volume, mask: Mask, margin: int | None = None) -> tuple[Volume, Mask]:
        """Turn, normalize, and resample or crop. `margin` is the least that the default keeps."""
        by_slice = (
            self.planar or "LBP2D" in several(self.image_types) or "shape2D" in self.chosen[0]
        )
        if by_slice and self.slice_axis is None:
            image, mask = slices_first(image, mask)
        depth = self.wavelet_start + self.wavelet_levels
        reach = depth * wavelet_reach(self.wavelet) if self.wavelet else 0
        margin = max(_MARGIN, reach, margin or 0) if self.margin is None else self.margin
        image, mask = super().prepare(image, mask, margin)
        if self.crop and self.resample_mm is None:
            window = image.grid.widen(mask.window, margin)
            image, mask = image.crop(window), mask.crop(window)
        self._require_size(mask)
        return image, mask

    def sample(self, image: Volume, mask: Mask) -> Sample:
        sample = super().sample(image, mask)
        if self.value_range or self.outlier_sigmas:
            self._require_size(sample.kept())
        return sample

    def _require_size(self, mask: Mask) -> None:
        if (count := np.count_nonzero(mask.array[mask.window])) < self.min_voxels:
            raise Undefined(f"the region has {count} voxels, under the least allowed")
        extent = sum(part.stop - part.start > 1 for part in mask.window)
        if extent < self.min_dimensions:
            raise Undefined(f"the region extends along {extent} axes, under the least allowed")

    def _range_for(self, values: NDArray[np.float64]) -> tuple[float, float] | None:
        if self.resegment_mode == "absolute" or self.value_range is None:
            return self.value_range
        if not (known := values[np.isfinite(values)]).size:
            return None
        sigma = self.resegment_mode == "sigma"
        origin, unit = (known.mean(), known.std()) if sigma else (0, known.max())
        low, high = (origin + unit * end if math.isfinite(end) else end for end in self.value_range)
        return low, high

    def columns(self) -> list[str]:
        return list(self._blank)

    @cached_property
    def _blank(self) -> dict[str, float]:
        """A row to copy and fill in, which is quicker than to grow one."""
        shapes, features = self.chosen[0].items(), several(self.features)
        images = [image for filtering in self.filterings for image in filtering.images]
        columns = [
            *(f"original_{family}_{name}" for family, names in shapes for name in names),
            *(column for image in images for column in _columns(image, features)),
        ]
        return dict.fromkeys(columns, math.nan)

    def _features(self, image: Volume, mask: Mask) -> dict[str, float]:
        image, mask = self.prepare(image, mask)
        try:
            sample = self.sample(image, mask)
        except Undefined as reason:
            shape = {} if self.resegment_shape else self._shape(mask)
            return dict.fromkeys(self.columns(), Missing(str(reason))) | shape
        features = self._blank | self._shape(sample.kept() if self.resegment_shape else mask)
        if not self.chosen[1]:
            return features
        pick = _picker(chosen := several(self.features))
        texture = Texture(self, sample.inside, image.grid.spacing_mm, self.across)
        for name, values in self.each_image(Place(image, mask.window, sample.inside)):
            columns = _columns(name, chosen)
            if isinstance(values, Missing):
                features.update(dict.fromkeys(columns, values))
            else:
                found = self._measure(name, values, texture, image.grid.voxel_mm3)
                features.update(zip(columns, pick(found), strict=False))
        return features

    def _shape(self, mask: Mask) -> dict[str, float]:
        features: dict[str, float] = {}
        for family, names in self.chosen[0].items():
            shape = Shape(mask, closed=self.closed_mesh)
            flat = family == "shape2D"
            found = shape.flat_measures(self.slice_axis or 0) if flat else shape.measures()
            features |= {f"original_{family}_{name}": found[key] for name, key in names.items()}
        return features

    def each_image(self, place: Place) -> Iterator[tuple[str, Values | Missing]]:
        """Yield each image's name with its values at `place`, or with why there are none."""
        for filtering in self.filterings:
            names = iter(filtering.images)
            try:
                for values in filtering.values(place):
                    yield next(names), values
            except Undefined as reason:
                yield from ((name, Missing(str(reason))) for name in names)

    @cached_property
    def binned(self) -> bool:
        """Whether any chosen feature needs grey levels."""
        return any(
            family != "firstorder" or not sizes.HISTOGRAM.keys().isdisjoint(names.values())
            for family, names in self.chosen[1].items()
        )

    def levels(
        self, image: str, values: Values, span: tuple[float, float] | None = None
    ) -> tuple[NDArray[np.uint16], int]:
        filtered = image != "original"
        try:
            return self.bins.levels(
                values,
                span,
                may_collapse=filtered or self.allow_one_level,
                gained=not image.startswith("lbp"),
            )
        except InputError as error:
            raise InputError(f"In {image}: {error}" if filtered else error) from None

    def intensity(self, values: Values, voxel_mm3: float) -> Statistics:
        """Return the first-order statistics that need no grey levels."""
        found = first_order(values, self.value_shift)
        return [*found.values(), found["energy"] * voxel_mm3]

    def _measure(
        self, image: str, values: Values, texture: Texture, voxel_mm3: float
    ) -> Statistics:
        """Return the statistics of the chosen classes, end to end."""
        intensity = self.intensity(values, voxel_mm3)
        if not self.binned:
            return intensity
        found = texture.measure(*self.levels(image, values, _span(intensity)))
        found["firstorder"] = intensity + found["firstorder"]
        return reduce(iadd, map(found.get, self.chosen[1]), [])


@dataclass(frozen=True, kw_only=True)
class Radiomics(InRecipe, RadiomicsSet):
    """PyRadiomics' features of an image in a region."""

    def describe(self) -> list[Feature]:
        entries = []
        for family, names in self.chosen[0].items():
            table = SHAPE if family == "shape" else FLAT_SHAPE
            entries += [
                (f"Shape: {table[key][0]}.", table[key][1], family) for key in names.values()
            ]
        for filtering in self.filterings:
            unit = self.unit if filtering.keeps_unit else ""
            entries += [
                (*self._meaning(family, key, image, unit), family)
                for image in filtering.images.values()
                for family, names in self.chosen[1].items()
                for key in names.values()
            ]
        return [
            Feature(column, meaning, unit, "pyradiomics", family=family)
            for column, (meaning, unit, family) in zip(self.columns(), entries, strict=True)
        ]

    def _meaning(self, family: str, key: str, image: str, unit: str) -> tuple[str, str]:
        if self.value_shift and key in ("energy", "total_energy", "root_mean_square"):
            image += f", plus {self.value_shift:g}"
        if key == "total_energy":
            meaning = f"In {image}: the sum of squares, times the voxel's volume."
            return meaning, unit_to(unit, 2, "mm3")
        if family == "firstorder" and key in FIRST_ORDER:
            return f"In {image}: {FIRST_ORDER[key][0]}.", unit_to(unit, FIRST_ORDER[key][1])
        if family == "firstorder":
            return f"In {image}, in {self.bins}: {sizes.HISTOGRAM[key]}.", ""
        text = {"glcm": glcm.explain, "ngtdm": ngtdm.explain}.get(family) or partial(
            sizes.explain, _COUNTED[family]
        )
        scope = ", within slices" if self.planar else ""
        if family in ("glcm", "gldm", "ngtdm") and not self.adjacent:
            scope += f", at distance {' and '.join(map(str, several(self.distances)))}"
        if family == "gldm" and self.dependence_tolerance:
            scope += f", with levels within {self.dependence_tolerance} taken as equal"
        if family == "glcm" and not self.symmetric:
            scope += ", pairs counted one way"
        if family in ("glcm", "glrlm") and self.weighting:
            scope += f", directions merged by their {self.weighting} length"
        elif family in ("glcm", "glrlm"):
            scope += ", directions merged" if self.merge_directions else ", mean over directions"
        return f"In {image}, in {self.bins}{scope}: {text(key)}.", ""


@cache
def _columns(image: str, features: tuple[str, ...]) -> tuple[str, ...]:
    classes = choose(features)[1]
    return tuple(f"{image}_{family}_{name}" for family, names in classes.items() for name in names)


@cache
def _picker(features: tuple[str, ...]) -> Callable[[Statistics], tuple[float, ...]]:
    """Pick `_columns` from the classes' statistics, and one more so that it is always a tuple."""
    classes = choose(features)[1]
    measured = [(family, key) for family in classes for key in MEASURED[family]]
    wanted = [(family, key) for family, names in classes.items() for key in names.values()]
    return itemgetter(*map(measured.index, wanted), 0)
