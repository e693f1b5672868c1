"""The tumor inside a box."""

import numpy as np
from numpy.typing import NDArray

from lobule.core import Dce, Mask, Window
from lobule.errors import Undefined
from lobule.imaging.clustering import fuzzy_c_means
from lobule.imaging.kinetics.curves import subtraction

_SPECK_SHARE = 0.05


def tumor_in_box(dce: Dce, window: Window, *, clean: bool = True) -> Mask:
    """Split the box's subtraction curves in two by fuzzy c-means; the tumor enhances more.

    With `clean`, pieces under a twentieth of the largest are dropped, and what the tumor encloses
    (necrosis, or a clip) is added to it.
    """
    box = dce.crop(window)
    rise = subtraction(box.array[0], box.array[1:])
    known = np.isfinite(rise).all(axis=0)
    inside = np.zeros(box.grid.shape, dtype=bool)
    if known.any():
        clusters = fuzzy_c_means(rise[:, known].T, 2)
        if clusters.centers[1].max() > 0:
            inside[known] = clusters.memberships[:, 1] > 0.5
    if not inside.any():
        raise Undefined("nothing in the box enhances more than the rest of it")
    return Mask.from_block(_cleaned(inside) if clean else inside, window, dce.grid)


def _cleaned(inside: NDArray[np.bool_]) -> NDArray[np.bool_]:
    from scipy import ndimage

    pieces, _ = ndimage.label(inside, np.ones((3, 3, 3)))
    sizes = np.bincount(pieces.ravel())
    sizes[0] = 0
    return ndimage.binary_fill_holes((sizes >= _SPECK_SHARE * sizes.max())[pieces])
