"""Kinds that recipes may name: the standard feature sets, and the filters of the IBSI set."""

from lobule.features.ibsi import Ibsi
from lobule.features.radiomics import Radiomics
from lobule.imaging import filters

KINDS: dict[str, type] = {
    "radiomics": Radiomics,
    "ibsi": Ibsi,
    "mean_filter": filters.Mean,
    "laplacian_of_gaussian": filters.LaplacianOfGaussian,
    "wavelet": filters.Wavelet,
}
