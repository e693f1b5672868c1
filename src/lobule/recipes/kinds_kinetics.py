"""Kinds for pharmacokinetics, habitats and the HetWave paper."""

from lobule.features import combine, kinetic, margin, wavelet
from lobule.features.sources import habitats, kinetics, upright
from lobule.features.texture import haralick

KINDS: dict[str, type] = {
    # Sources
    "upright": upright.Upright,
    "tofts": kinetics.Tofts,
    "tofts_map": kinetics.ToftsMap,
    "cam_cm": habitats.CamCm,
    "cam_cm_map": habitats.CamCmMap,
    "habitats": habitats.Habitats,
    "habitat": habitats.Habitat,
    # Families
    "characteristic_curve": kinetic.CharacteristicCurve,
    "variance_curve": kinetic.VarianceCurve,
    "independent_component": kinetic.IndependentComponent,
    "tofts_medians": kinetic.ToftsMedians,
    "haralick": haralick.Haralick,
    "outline": margin.Outline,
    "margin": margin.Margin,
    "wavelet_statistics": wavelet.WaveletStatistics,
    "over_time": combine.OverTime,
    "per_habitat": combine.PerHabitat,
    "together": combine.Together,
}
