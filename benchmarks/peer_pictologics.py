"""pictologics' share of the 851-feature workload, by its fastest route: crop, then call."""

from itertools import product

import numpy as np
from pictologics import Image
from pictologics.features import intensity, morphology, texture
from pictologics.filters import wavelet_transform
from pictologics.preprocessing import discretise_image

BANDS = ["".join(letters) for letters in product("LH", repeat=3)]
FAMILIES = ["glcm", "glrlm", "glszm", "ngldm", "ngtdm"]
REACH = 3  # of coif1


def pictologics_features(image, mask, spacing_mm):
    for axis, others in enumerate(((1, 2), (0, 2), (0, 1))):
        hits = np.flatnonzero(mask.any(axis=others))
        part = (slice(None),) * axis + (slice(max(hits[0] - REACH, 0), hits[-1] + 1 + REACH),)
        image, mask = image[part], mask[part]
    image, inside, labels = image.astype(float), mask.copy(), mask.astype(np.uint8)
    shape = morphology.calculate_morphology_features(Image(labels, spacing_mm, (0, 0, 0)))
    features = {f"original_{name}": value for name, value in shape.items()}
    for band in ["original", *BANDS]:
        array = image
        if band in BANDS:
            array = wavelet_transform(image, "coif1", 1, band, "periodic", use_parallel=False)
        levels = discretise_image(array, "FBN", labels, n_bins=32)
        found = (
            intensity.calculate_intensity_features(array[inside])
            | intensity.calculate_intensity_histogram_features(levels[inside], 32)
            | texture.calculate_all_texture_features(levels, labels, 32, families=FAMILIES)
        )
        features |= {f"{band}_{name}": value for name, value in found.items()}
    return features
