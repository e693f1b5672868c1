"""The features of the Image Biomarker Standardisation Initiative (Zwanenburg et al. 2020)."""

from lobule.features.ibsi.feature_set import Ibsi, IbsiSet

__all__ = ["Ibsi", "IbsiSet"]
