"""One slice of a tumor's bed at some visit, as a small picture for the review page."""

import io

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageColor
from scipy import ndimage

from lobule.report.display import BED_COLOR, TUMOR_COLOR

SIDE = 256  # pixels


def aligned_picture(
    rise: NDArray[np.floating], bed: NDArray[np.bool_], tumor: NDArray[np.bool_]
) -> bytes:
    """Return a JPEG of enhancement from 0 to 1, with the outlines of the bed and the tumor."""
    pixels = np.repeat(np.rint(255 * rise.clip(0, 1)).astype(np.uint8)[..., None], 3, axis=2)
    pixels[ndimage.binary_dilation(bed, iterations=2) & ~bed] = ImageColor.getrgb(BED_COLOR)
    pixels[tumor & ~ndimage.binary_erosion(tumor, iterations=2)] = ImageColor.getrgb(TUMOR_COLOR)
    file = io.BytesIO()
    Image.fromarray(pixels).save(file, "JPEG", quality=80, subsampling=0)
    return file.getvalue()
