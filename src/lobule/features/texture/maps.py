"""Co-occurrence statistics of a window around each voxel."""

import math
from functools import cache
from itertools import product
from numbers import Integral
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.errors import InputError
from lobule.features.texture.glcm import GLCM, n_log_n
from lobule.features.texture.region import Region

MAP_NAMES = tuple(name for name in GLCM if name != "MCC")
MAX_RADIUS = 10


def glcm_maps(
    levels: NDArray[Any],
    n_levels: int,
    *,
    radius: int = 1,
    planar: bool = False,
    pooled: bool = False,
    log_base: float = 2,
) -> dict[str, NDArray[np.float64]]:
    """Return each statistic of `MAP_NAMES` at the voxels of `levels[levels > 0]`.

    The window reaches `radius` voxels each way, within the slice if `levels` is 2D or `planar`.
    It counts the pairs that have both voxels in it and in the region, symmetrically. Statistics
    are averaged over the directions that have a pair, or taken once if these are `pooled`. A flat
    window has correlation 1, and one without a pair has NaN.
    """
    from lobule.kernels.cooccurrence import window_statistics

    if not (isinstance(radius, Integral) and 1 <= radius <= MAX_RADIUS):
        raise InputError(f"The radius is a whole number, 1 to {MAX_RADIUS} voxels; got {radius!r}.")
    inside = levels > 0
    region = Region(inside, planar=planar, reach=radius + 1)
    region.grid[region.offsets] = region.checked(levels[inside], n_levels)
    pairs, signs, bounds = _moves(len(region.directions), int(radius), pooled)
    moves = np.column_stack([pairs @ region.strides, signs])
    table = n_log_n(2 * int((bounds[:, 1] - bounds[:, 0]).max()) + 1).copy()
    maps = window_statistics(
        region.grid, region.offsets, int(n_levels), moves, bounds, table, 1 / math.log(log_base)
    )
    return dict(zip(MAP_NAMES, maps.T, strict=True))


@cache
def _moves(n_directions: int, radius: int, pooled: bool) -> tuple[NDArray[np.int64], ...]:
    """List, for each matrix, the pairs that fill the window, slide it by a column and empty it."""
    from lobule.kernels.texture import DIRECTIONS

    side = range(-radius, radius + 1)
    window = set(product(side if n_directions > 4 else [0], side, side))
    groups = [
        {(a, b) for a in window if (b := (a[0] + z, a[1] + y, a[2] + x)) in window}
        for z, y, x in DIRECTIONS[:n_directions]
    ]
    pairs: list[Any] = []
    signs: list[int] = []
    bounds = []
    for now in [set().union(*groups)] if pooled else groups:
        before = {tuple((z, y, x - 1) for z, y, x in pair) for pair in now}
        ends = []
        for sign, part in ((1, now), (-1, before - now), (1, now - before), (-1, now)):
            ends.append(len(pairs))
            pairs += sorted(part)
            signs += [sign] * len(part)
        bounds.append((ends[0], ends[1], ends[3], len(pairs)))
    return np.array(pairs), np.array(signs), np.array(bounds)
