"""Kinds that recipes may name."""

from lobule.features import background, response
from lobule.features.sources import motion, regions, tissues

KINDS: dict[str, type] = {
    # Preparation
    "motion_correction": motion.MotionCorrection,
    # Regions
    "breast": tissues.Breast,
    "fgt": tissues.Fgt,
    "one_side": tissues.OneSide,
    "other_candidates": regions.OtherCandidates,
    "threshold_tumor": regions.ThresholdTumor,
    "necrosis": regions.Necrosis,
    # Families
    "background": background.Background,
    "motion": background.Motion,
    "response": response.Response,
}
