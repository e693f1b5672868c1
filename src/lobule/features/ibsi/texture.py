"""IBSI's six matrix families, in each of its ways to aggregate slices and directions."""

from collections.abc import Iterator
from functools import partial
from typing import Any, Literal

import numpy as np
from numpy.typing import NDArray

from lobule.features.texture import glcm, ngtdm, sizes
from lobule.features.texture.region import Region
from lobule.schema import Missing

Aggregation = Literal["2D", "2.5D", "3D"]


_GLCM = {
    "joint_max": ("MaximumProbability", "GYBY"),
    "joint_avg": ("JointAverage", "60VM"),
    "joint_var": ("SumSquares", "UR99"),
    "joint_entr": ("JointEntropy", "TU9B"),
    "diff_avg": ("DifferenceAverage", "TF7R"),
    "diff_var": ("DifferenceVariance", "D3YU"),
    "diff_entr": ("DifferenceEntropy", "NTRS"),
    "sum_avg": ("SumAverage", "ZGXS"),
    "sum_var": ("ClusterTendency", "OEEB"),
    "sum_entr": ("SumEntropy", "P6QZ"),
    "energy": ("JointEnergy", "8ZQL"),
    "contrast": ("Contrast", "ACUI"),
    "dissimilarity": ("DifferenceAverage", "8S9J"),
    "inv_diff": ("Id", "IB1Z"),
    "inv_diff_norm": ("Idn", "NDRX"),
    "inv_diff_mom": ("Idm", "WF0Z"),
    "inv_diff_mom_norm": ("Idmn", "1QCO"),
    "inv_var": ("InverseVariance", "E8JP"),
    "corr": ("Correlation", "NI2N"),
    "auto_corr": ("Autocorrelation", "QWB0"),
    "clust_tend": ("ClusterTendency", "DG8W"),
    "clust_shade": ("ClusterShade", "7NFM"),
    "clust_prom": ("ClusterProminence", "AE86"),
    "info_corr1": ("Imc1", "R8DG"),
    "info_corr2": ("Imc2", "JN9H"),
}
# The tag and identifier of each statistic for runs, zone sizes, zone distances and dependence.
_SIZES = {
    "small": ("sre 22OV", "sze 5QRC", "sde 0GBI", "lde SODN"),
    "large": ("lre W4KF", "lze 48P8", "lde MB4I", "hde IMOQ"),
    "low": ("lgre V3SW", "lgze XMSY", "lgze S1RA", "lgce TL9H"),
    "high": ("hgre G3QZ", "hgze 5GN9", "hgze K26C", "hgce OAE7"),
    "small_low": ("srlge HTZT", "szlge 5RAI", "sdlge RUVG", "ldlge EQ3F"),
    "small_high": ("srhge GD3A", "szhge HW1V", "sdhge DKNJ", "ldhge JA6D"),
    "large_low": ("lrlge IVPO", "lzlge YH51", "ldlge A7WM", "hdlge NBZI"),
    "large_high": ("lrhge 3KUM", "lzhge J17V", "ldhge KLTH", "hdhge 9QMG"),
    "level_nonuniformity": ("glnu R5YN", "glnu JNSA", "glnu VFT7", "glnu FP8K"),
    "level_nonuniformity_normalized": (
        "glnu_norm OVBL",
        "glnu_norm Y1RO",
        "glnu_norm 7HP3",
        "glnu_norm 5SPA",
    ),
    "size_nonuniformity": ("rlnu W92Y", "zsnu 4JP3", "zdnu V294", "dcnu Z87G"),
    "size_nonuniformity_normalized": (
        "rlnu_norm IC23",
        "zsnu_norm VB3A",
        "zdnu_norm IATH",
        "dcnu_norm OKJI",
    ),
    "percentage": ("r_perc 9ZK5", "z_perc P30P", "z_perc VIWW", "dc_perc 6XV8"),
    "level_variance": ("gl_var 8CE5", "gl_var BYLV", "gl_var QK93", "gl_var 1PFV"),
    "size_variance": ("rl_var SXLW", "zs_var 3NSA", "zd_var 7WT1", "dc_var DNX2"),
    "entropy": ("rl_entr HJ9O", "zs_entr GU8N", "zd_entr GBDU", "dc_entr FCBV"),
    "energy": ("", "", "", "dc_energy CAS9"),
}
_NGTDM = {
    "coarseness": ("Coarseness", "QCDE"),
    "contrast": ("Contrast", "65HE"),
    "busyness": ("Busyness", "NQ30"),
    "complexity": ("Complexity", "HDEZ"),
    "strength": ("Strength", "1X9X"),
}


def _size_tags(column: int) -> dict[str, tuple[str, str]]:
    entries = {name: row[column].split() for name, row in _SIZES.items() if row[column]}
    return {tag: (name, code) for name, (tag, code) in entries.items()}


# Each family, with its tags and what explains its statistics.
_FAMILIES: dict[str, tuple[dict[str, tuple[str, str]], Any]] = {
    "cm": (_GLCM, glcm.explain),
    "rlm": (_size_tags(0), partial(sizes.explain, "runs")),
    "szm": (_size_tags(1), partial(sizes.explain, "zones")),
    "dzm": (_size_tags(2), partial(sizes.explain, "distances")),
    "ngt": (_NGTDM, ngtdm.explain),
    "ngl": (_size_tags(3), partial(sizes.explain, "dependence")),
}
_SCOPES = {"2D": "mean over slices", "2.5D": "within slices, all merged", "3D": "in 3D"}
_DIRECTIONS = {"_avg": ", mean over directions", "_comb": ", directions merged", "": ""}
_PARTS = [
    (family, directions)
    for family in _FAMILIES
    for directions in (("_avg", "_comb") if family in ("cm", "rlm") else ("",))
]


def entries(aggregation: Aggregation) -> Iterator[tuple[str, str, str, str]]:
    """Yield each feature's tag, identifier, aggregation in words, and definition."""
    for family, directions in _PARTS:
        tags, explain = _FAMILIES[family]
        scope = _SCOPES[aggregation] + _DIRECTIONS[directions]
        for tag, (name, code) in tags.items():
            yield _tag(family, tag, aggregation, directions), code, scope, explain(name)


def _tag(family: str, tag: str, aggregation: Aggregation, directions: str) -> str:
    return f"{family}_{tag}_{aggregation.replace('.', '_')}{directions}"


def measure(
    levels: NDArray[np.uint16], n_levels: int, outline: NDArray[np.bool_], aggregation: Aggregation
) -> dict[str, float]:
    """Return the features of `entries` for an image of levels, 0 where a voxel does not count.

    Zone distances are taken from the edge of `outline`, the mask before re-segmentation.
    """
    from scipy import ndimage

    planar = aggregation != "3D"
    faces = ndimage.generate_binary_structure(3, 1)
    faces[[0, 2]] &= not planar
    steps = ndimage.distance_transform_cdt(np.pad(outline, 1), faces)[1:-1, 1:-1, 1:-1]
    blocks = [slice(0, len(levels))]
    if aggregation == "2D":
        blocks = [slice(z, z + 1) for z in range(len(levels)) if levels[z].any()]
    parts = [_measure_block(levels[block], n_levels, steps[block], planar) for block in blocks]
    features = {}
    for family, directions in _PARTS:
        flat = {"cm": glcm.FLAT_VALUES, "ngt": ngtdm.FLAT_VALUES}.get(family, {})
        names = list({"cm": glcm.GLCM, "ngt": ngtdm.NGTDM}.get(family, sizes.STATISTICS))
        each = [part[family, directions] for part in parts]
        for tag, (name, _) in _FAMILIES[family][0].items():
            values = [(weight, found[names.index(name)]) for weight, found in each]
            features[_tag(family, tag, aggregation, directions)] = _mean(values, flat.get(name))
    return features


def _measure_block(
    levels: NDArray[np.uint16], n_levels: int, steps: NDArray[np.int32], planar: bool
) -> dict[tuple[str, str], tuple[int, list[float]]]:
    """Return the statistics of each of `_PARTS`, with the number of matrices that they average."""
    inside = levels > 0
    region = Region(inside, planar=planar)
    counts, n = region.count(levels[inside], n_levels), region.size
    pairs, runs = counts.pairs, counts.runs
    distances = np.where(counts.zone_size, np.iinfo(np.uint32).max, 0).astype(np.uint32)
    np.minimum.at(
        distances, counts.zone[counts.patch[region.offsets]], steps[inside].view(np.uint32)
    )
    n_paired = int(pairs.any(axis=(1, 2)).sum())
    tones = ngtdm.ngtdm_values(counts.dependence, counts.tone, count_isolated=False)
    return {
        ("cm", "_avg"): (n_paired, glcm.glcm_values(pairs)),
        ("cm", "_comb"): (n_paired > 0, glcm.glcm_values(pairs.sum(axis=0))),
        ("rlm", "_avg"): (1, sizes.size_values(runs, n)),
        ("rlm", "_comb"): (1, sizes.size_values(runs.sum(axis=0), n * len(runs))),
        ("szm", ""): (1, sizes.zone_values(counts.zone_level, counts.zone_size, n_levels, n)),
        ("dzm", ""): (1, sizes.zone_values(counts.zone_level, distances, n_levels, n)),
        ("ngt", ""): (n_paired > 0, tones),
        ("ngl", ""): (1, sizes.size_values(counts.dependence, n)),
    }


def _mean(weighted: list[tuple[int, float]], flat: float | None) -> float:
    """Average over slices. A flat slice has the value `flat`, unless no slice has any other."""
    if all(isinstance(value, Missing) for _, value in weighted):
        return max(weighted, key=lambda pair: pair[0])[1]
    known = [(n, (flat or 0) if isinstance(value, Missing) else value) for n, value in weighted]
    return sum(n * value for n, value in known) / sum(n for n, _ in known)
