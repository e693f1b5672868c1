"""PyRadiomics' classes of intensity and texture, for one image's values in one region."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lobule.checks import numbers, require_choice, require_whole, several
from lobule.errors import InputError
from lobule.features.radiomics.image_types import slice_order
from lobule.features.radiomics.names import DEFAULT_FEATURES, Chosen, choose
from lobule.features.texture import glcm, ngtdm, sizes
from lobule.features.texture.discretize import MAX_LEVELS
from lobule.features.texture.region import Region
from lobule.features.texture.windows import Windows
from lobule.schema import Missing

Norm = Literal["manhattan", "euclidean", "infinity"]
Statistics = list[float]
"""Those of a class, in the order of `MEASURED`."""

MAX_DISTANCE = 10  # voxels
_ORDERS = {"manhattan": 1, "euclidean": 2, "infinity": np.inf}
_NO_LINE = Missing("no two voxels of the region lie in a line")


@dataclass(frozen=True, kw_only=True)
class Classes:
    """Which features are measured, and between which voxels.

    Attributes
    ----------
    features
        Classes such as "glcm", and single features such as "glcm_Contrast".
    value_shift
        Added to the values for Energy, TotalEnergy and RootMeanSquared.
    distances
        In voxels, between the neighbours of the GLCM, GLDM and NGTDM.
    symmetric
        Count each pair of the GLCM both ways.
    merge_directions, weighting
        Sum the co-occurrence and run matrices, rather than average their features. A `weighting`
        sums them too: with d the step's length in that norm, pairs by exp(-d^2) and runs by d.
    dependence_tolerance
        By how many levels a dependent neighbour may differ, in the GLDM.
    """

    features: str | tuple[str, ...] = DEFAULT_FEATURES
    value_shift: float = 0.0
    distances: int | tuple[int, ...] = 1
    symmetric: bool = True
    merge_directions: bool = False
    weighting: Norm | None = None
    dependence_tolerance: int = 0

    def check_classes(self) -> None:
        if not any(self.chosen):
            raise InputError("features names nothing that can be measured. Add a class, like glcm.")
        numbers("value_shift", [self.value_shift])
        for distance in several(self.distances) or [None]:
            require_whole("distances", distance, 1, MAX_DISTANCE)
        if self.weighting is not None:
            require_choice("weighting", self.weighting, Norm)
        require_whole("dependence_tolerance", self.dependence_tolerance, 0, MAX_LEVELS)

    @cached_property
    def chosen(self) -> tuple[Chosen, Chosen]:
        """The classes of shape, and the others."""
        return choose(several(self.features))

    @cached_property
    def adjacent(self) -> bool:
        """Whether a voxel's neighbours are just those that touch it."""
        return set(several(self.distances)) == {1}

    def weights(
        self, directions: NDArray[np.int64], spacing_mm: Sequence[float], *, runs: bool
    ) -> NDArray[np.float64] | None:
        """Return what each direction's matrix weighs in their sum, or None to keep them apart."""
        if self.weighting is None:
            return np.ones(len(directions), np.int32) if self.merge_directions else None
        lengths = np.linalg.norm(directions * spacing_mm, _ORDERS[self.weighting], axis=1)
        return lengths if runs else np.exp(lengths.min() ** 2 - lengths**2)

    def of_pairs(self, pairs: NDArray[Any], weights: NDArray[Any] | None) -> Statistics:
        merged = pairs if weights is None else np.einsum("i,ijk", weights, pairs)
        return glcm.glcm_values(merged, mcc="MCC" in self.chosen[1]["glcm"])

    def of_runs(
        self, runs: NDArray[Any], n_voxels: int, weights: NDArray[Any] | None
    ) -> Statistics:
        """Leave out, or leave empty, the directions in which no two voxels line up."""
        if weights is not None:
            n_voxels *= weights[runs.any(axis=(1, 2))].sum()
            runs = np.einsum("i,ijk", weights, runs)
        found = sizes.size_values(runs, n_voxels)
        return [_NO_LINE] * len(found) if math.isnan(found[0]) else found


class Texture:
    """A region laid out once, to count the matrices of any number of images in it.

    `across` is the axis that planar texture does not cross, or None for 3D.
    """

    def __init__(
        self,
        settings: Classes,
        inside: NDArray[np.bool_],
        spacing_mm: Sequence[float],
        across: int | None,
    ) -> None:
        self.settings, self.order = settings, slice_order(inside, across) if across else None
        if across:
            inside = np.moveaxis(inside, across, 0)
            spacing_mm = [spacing_mm[across], *np.delete(spacing_mm, across)]
        self.region = Region(inside, planar=across is not None)
        self.windows, directions = None, self.region.directions
        if not (settings.adjacent and settings.symmetric) or settings.dependence_tolerance:
            self.windows = Windows(inside, several(settings.distances), across is not None)
            directions = self.windows.directions
        self.pair_weights = settings.weights(directions, spacing_mm, runs=False)
        self.lines = slice(None) if self.region.spanned.all() else self.region.spanned
        lines = self.region.directions[self.lines]
        self.run_weights = settings.weights(lines, spacing_mm, runs=True)

    def measure(self, levels: NDArray[np.uint16], n_levels: int) -> dict[str, Statistics]:
        """Return the statistics of each chosen class; for "firstorder", those of the histogram."""
        settings, n, wanted = self.settings, self.region.size, self.settings.chosen[1]
        levels = levels if self.order is None else levels[self.order]
        counts = self.region.count(levels, n_levels)
        pairs, dependence, tone = counts.pairs, counts.dependence, counts.tone
        if self.windows and "glcm" in wanted:
            pairs = self.windows.pairs(levels[None], n_levels)[0]
            pairs = pairs + pairs.swapaxes(1, 2) if settings.symmetric else pairs
        if self.windows and ("gldm" in wanted or "ngtdm" in wanted):
            tolerance = settings.dependence_tolerance
            (dependence,), (tone,) = self.windows.neighbors(levels[None], n_levels, tolerance)
        found = {"gldm": sizes.size_values(dependence, n)}
        found["firstorder"] = sizes.histogram_values(found["gldm"])
        if "glcm" in wanted:
            found["glcm"] = settings.of_pairs(pairs, self.pair_weights)
        if "glrlm" in wanted:
            found["glrlm"] = settings.of_runs(counts.runs[self.lines], n, self.run_weights)
        if "glszm" in wanted:
            found["glszm"] = sizes.zone_values(counts.zone_level, counts.zone_size, n_levels, n)
        if "ngtdm" in wanted:
            found["ngtdm"] = ngtdm.ngtdm_values(dependence, tone, count_isolated=True)
        return found
