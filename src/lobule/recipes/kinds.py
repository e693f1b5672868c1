"""Every source and family that a recipe may name."""

from lobule.features import burden, enhancement
from lobule.features.sources import maps, regions
from lobule.recipes import kinds_kinetics, kinds_radiomics, kinds_segment

KINDS: dict[str, type] = {
    # Images and maps
    "phase": maps.Phase,
    "subtraction": maps.Subtraction,
    "percent_enhancement": maps.PercentEnhancement,
    "ser": maps.Ser,
    # Regions
    "tumor": regions.Tumor,
    "functional_tumor": burden.FunctionalTumor,
    # Families
    "lesion_size": burden.LesionSize,
    "ftv": burden.Ftv,
    "enhancement": enhancement.Enhancement,
    "curve_classes": enhancement.CurveClasses,
    **kinds_radiomics.KINDS,
    **kinds_kinetics.KINDS,
    **kinds_segment.KINDS,
}
