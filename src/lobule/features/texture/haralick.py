"""Haralick's fourteen statistics, from one co-occurrence matrix of all directions."""

import math
from dataclasses import dataclass
from typing import Annotated

from annotated_types import Interval

from lobule.core import Mask, Volume
from lobule.features.case import Case, Source
from lobule.features.texture.discretize import MAX_LEVELS, Bins, discretize
from lobule.features.texture.glcm import GLCM, cooccurrence, glcm_statistics
from lobule.schema import Feature

_NOTATION = "where p is the share of pairs with levels i and j, k = |i - j|, H is entropy in nats"
_NAMES = {
    "Contrast": "Contrast",
    "Correlation": "Correlation",
    "Energy": "JointEnergy",
    "Homogeneity": "Idm",
    "Entropy": "JointEntropy",
    "Variance": "SumSquares",
    "SumAverage": "SumAverage",
    "SumVariance": "ClusterTendency",
    "SumEntropy": "SumEntropy",
    "DV": "DifferenceVariance",
    "DE": "DifferenceEntropy",
    "IMC1": "Imc1",
    "IMC2": "Imc2",
    "MCC": "MCC",
}


@dataclass(frozen=True, kw_only=True)
class Haralick:
    """Pairs are symmetric, at distance 1 and both inside; `gray_levels` span the region's range."""

    image: Source[Volume]
    region: Source[Mask]
    gray_levels: Annotated[int, Interval(ge=2, le=MAX_LEVELS)] = 32

    def describe(self) -> list[Feature]:
        return [
            Feature(name, f"{GLCM[key]}, {_NOTATION}", "", "mahrooghy2015", True)
            for name, key in _NAMES.items()
        ]

    def measure(self, case: Case) -> dict[str, float]:
        mask = case.get(self.region)
        mask = mask.crop(mask.window)
        image = case.get(self.image).on(mask.grid)
        pairs = cooccurrence(*discretize(image.array, mask.array, Bins(count=self.gray_levels)))
        statistics = glcm_statistics(pairs.sum(axis=0), log_base=math.e)
        return {name: statistics[key] for name, key in _NAMES.items()}
