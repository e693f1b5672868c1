"""The 22 co-occurrence statistics, of the first phase after contrast and of the three maps."""

import math
from dataclasses import dataclass
from typing import Annotated, Literal

import numpy as np
from annotated_types import Interval
from numpy.typing import NDArray

from lobule.errors import Undefined
from lobule.features.case import Case
from lobule.features.duke.voxels import MAPS, DukeRegion, Floats, Voxels, feature
from lobule.features.texture.discretize import Bins
from lobule.features.texture.glcm import GLCM, glcm_statistics
from lobule.features.texture.region import Region
from lobule.schema import Feature, Missing

Levels = Annotated[int, Interval(ge=2, le=1024)]

# Each released name, how the tumor's image spells it if otherwise, and its statistic in `GLCM`.
_COLUMNS = (
    ("Autocorrelation", "", "Autocorrelation"),
    ("Contrast", "", "Contrast"),
    ("Correlation1", "", "Correlation"),
    ("Correlation2", "", "Correlation"),
    ("Cluster_Prominence", "", "ClusterProminence"),
    ("Cluster_Shade", "", "ClusterShade"),
    ("Dissimilarity", "", "DifferenceAverage"),
    ("Energy", "", "JointEnergy"),
    ("Entropy", "", "JointEntropy"),
    ("Homogeneity1", "", "Id"),
    ("Homogeneity2", "", "Idm"),
    ("Max_Probability", "Max_probability", "MaximumProbability"),
    ("Sum_of_Squares_variance", "Sum_of_squares_variance", "SumSquares"),
    ("sum_average", "Sum_avg", "SumAverage"),
    ("sum_variance_", "Sum_variance", "ClusterTendency"),
    ("sum_entropy", "Sum_entropy", "SumEntropy"),
    ("difference_entropy", "Diff_entropy", "DifferenceEntropy"),
    ("information_measure_correlation1", "Inf_mea_of_corr1", "Imc1"),
    ("information_measure_correlation2", "Inf_mea_of_corr2", "Imc2"),
    ("inverse_difference_is_homom", "Inv_Diff_homo", "Id"),
    ("inverse_difference_normalized", "Inv_Diff_normalized", "Idn"),
    ("inverse_difference_moment_normalized", "Inv_diff_moment_normalized", "Idmn"),
)
_OFF_CENTER = {"SumSquares": "E[(i - 1 / N^2)^2]", "ClusterTendency": "E[(i + j - H(i + j))^2]"}
_PAIRS = {
    "box": "in the bounding box of {}, with 0 outside it",
    "outward": "whose first is in {}, with 0 outside it",
    "inside": "in {}",
}


@dataclass(frozen=True, kw_only=True)
class DukeTexture:
    """Co-occurrence of 26 neighbours, pooled. The defaults keep the released table's quirks.

    Attributes
    ----------
    pairs
        As "released", voxels outside the region count as 0: for the tumor's image in all of its
        bounding box, and otherwise as the second of a pair. "inside" counts none of them.
    variances
        As "released", two variances are taken about something other than the mean.
    """

    voxels: DukeRegion
    pairs: Literal["released", "inside"] = "released"
    variances: Literal["released", "textbook"] = "released"
    image_levels: Levels = 32
    map_levels: Levels = 256

    def describe(self) -> list[Feature]:
        formulas = GLCM | (_OFF_CENTER if self.variances == "released" else {})
        features = []
        for image in ("", *MAPS):
            n_levels, pairs = self._counting(image)
            notation = (
                f"over neighbours {_PAIRS[pairs].format(self.voxels.place)}; i and j are among "
                f"{n_levels} levels of {MAPS[image][0] if image else 'S_1'}, p is their share, "
                "k = |i - j|, and H entropy in nats"
            )
            features += [
                feature(name, f"{formulas[key]}, {notation}")
                for name, key in self._names(image).items()
            ]
        return features

    def measure(self, case: Case) -> dict[str, float]:
        voxels, values = case.get(self.voxels), dict[str, float]()
        for image in ("", *MAPS):
            try:
                statistics = self._statistics(voxels, image)
            except Undefined as reason:
                statistics = dict.fromkeys(GLCM, Missing(str(reason)))
            values |= {name: statistics[key] for name, key in self._names(image).items()}
        return values

    def _names(self, image: str) -> dict[str, str]:
        if self.voxels.is_tumor and not image:
            return {f"{own or name}_Tumor": key for name, own, key in _COLUMNS}
        start = f"{image}_map_" if image else ""
        return {f"{start}{name}_{self.voxels.suffix}": key for name, _, key in _COLUMNS}

    def _counting(self, image: str) -> tuple[int, str]:
        released = "box" if self.voxels.is_tumor and not image else "outward"
        n_levels = self.map_levels if image else self.image_levels
        return n_levels, released if self.pairs == "released" else "inside"

    def _statistics(self, voxels: Voxels, image: str) -> dict[str, float]:
        n_levels, pairs = self._counting(image)
        values = voxels.map(image) if image else voxels.signal[1]
        found = glcm_statistics(_count_pairs(voxels, values, n_levels, pairs), log_base=math.e)
        if self.variances == "released" and not isinstance(found["SumSquares"], Missing):
            found["SumSquares"] += (found["JointAverage"] - 1 / n_levels**2) ** 2
            found["ClusterTendency"] += (found["SumAverage"] - found["SumEntropy"]) ** 2
        return found


def _count_pairs(voxels: Voxels, values: Floats, n_levels: int, pairs: str) -> NDArray[np.int64]:
    """Return the pooled matrix. A voxel without a value counts as one outside the region."""
    known = np.isfinite(values)
    if not known.any():
        raise Undefined("the region holds no voxel with a value")
    kept = values[known]
    low, high = np.percentile(kept, (1, 99)) if voxels.drop_outliers else (kept.min(), kept.max())
    if voxels.drop_outliers:
        kept = kept.clip(low, high)
    span = (low, high) if pairs == "inside" else (min(low, 0), max(high, 0))
    bins = Bins(count=n_levels)
    (zero,), _ = bins.levels([0], span)
    levels = np.zeros(values.size, np.uint16)
    levels[known] = bins.levels(kept, span)[0]
    layout = voxels.layout
    if pairs == "box":
        box = voxels.image(levels)
        layout, levels = Region(np.ones(box.shape, bool)), np.where(box, box, zero).ravel()
    counts = layout.neighbors(levels, n_levels)  # column 0: neighbours outside, or without a value
    if pairs == "outward":
        counts[:, zero] += counts[:, 0]
    return counts[:, 1:]
