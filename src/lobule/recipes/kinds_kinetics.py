"""Kinds for pharmacokinetics, habitats, and the HetWave, textural kinetics and Duke papers."""

from lobule.features import combine, kinetic, margin, patterns, textural, wavelet
from lobule.features.duke import enhancement, morphology, spatial, texture, tissue, voxels
from lobule.features.sources import habitats, kinetics, outlines, sections, upright
from lobule.features.texture import haralick

KINDS: dict[str, type] = {
    # Sources
    "upright": upright.Upright,
    "widest_slice": upright.WidestSlice,
    "spectral_contour": outlines.SpectralContour,
    "pattern_map": sections.PatternMap,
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
    "mean_curve": kinetic.MeanCurve,
    "radial_shape": margin.RadialShape,
    "cubic_kinetics": textural.CubicKinetics,
    "pattern_means": patterns.PatternMeans,
    "pattern_curve": patterns.PatternCurve,
    "pattern_descriptor": patterns.PatternDescriptor,
    "renamed": combine.Renamed,
    "over_time": combine.OverTime,
    "per_habitat": combine.PerHabitat,
    "together": combine.Together,
    # The Duke set
    "duke_tumor": outlines.DukeTumor,
    "duke_region": voxels.DukeRegion,
    "breast_volume": tissue.BreastVolume,
    "tissue_volume": tissue.TissueVolume,
    "enhancing_tissue": tissue.EnhancingTissue,
    "tumor_lead": tissue.TumorLead,
    "duke_morphology": morphology.DukeMorphology,
    "peak_groups": enhancement.PeakGroups,
    "map_statistics": enhancement.MapStatistics,
    "ser_volumes": enhancement.SerVolumes,
    "variance_dynamics": enhancement.VarianceDynamics,
    "duke_curve": enhancement.DukeCurve,
    "duke_texture": texture.DukeTexture,
    "fourier_moments": spatial.FourierMoments,
    "peak_patterns": spatial.PeakPatterns,
    "spatial_heterogeneity": spatial.SpatialHeterogeneity,
}
