"""One level of the undecimated wavelet transform, at the voxels of a region only."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel

Array = NDArray[Any]
Taps = tuple[float, ...]


@kernel
def sub_bands(
    block: Array,
    offsets: Array,
    in_plane: tuple[Taps, Taps],
    through_plane: tuple[Taps, Taps],
) -> Array:
    """Return (band, voxel): a padded float64 block convolved along columns, rows, then slices.

    Each pair of taps is a low and a high pass; they are tuples so that the compiler unrolls them.
    A band's index has a bit per axis that is high: 4 for columns, 2 for rows, 1 for slices. The
    ascending `offsets` give, in the flat block, the first corner of each voxel's support.

    The sums run in PyWavelets' order, so that even a value on a bin edge falls on the same side.
    """
    n_slices, n_rows, n_columns = block.shape
    area, depth, length = n_rows * n_columns, len(through_plane[0]), len(in_plane[0])
    flat = block.ravel()
    # The voxels of each slice, and the range of the plane that they span.
    bounds = np.zeros(n_slices + 1, np.int64)
    starts, stops = np.zeros(n_slices, np.int64), np.zeros(n_slices, np.int64)
    voxel = 0
    for z in range(n_slices):
        while voxel < offsets.size and offsets[voxel] < (z + 1) * area:
            voxel += 1
        bounds[z + 1], starts[z] = voxel, area
        if voxel > bounds[z]:
            starts[z], stops[z] = offsets[bounds[z]] - z * area, offsets[voxel - 1] - z * area + 1
    bands = np.empty((8, offsets.size))
    scratch = np.empty((2, area))
    # A ring of the last slices, filtered in plane.
    recent = np.empty((4, depth * area))
    for z in range(n_slices):
        start, stop = area, 0
        for user in range(max(z - depth + 1, 0), z + 1):
            start, stop = min(start, starts[user]), max(stop, stops[user])
        if start < stop:
            n, slot = stop - start, z % depth * area + start
            wide = n + (length - 1) * n_columns
            _split(flat, z * area + start, 1, flat.size, in_plane, scratch[0], scratch[1], wide)
            for half in range(2):
                low, high = recent[2 * half, slot:], recent[2 * half + 1, slot:]
                _split(scratch[half], 0, n_columns, area, in_plane, low, high, n)
        done = z - depth + 1
        if done >= 0 and starts[done] < stops[done]:
            slot, n = done % depth * area + starts[done], stops[done] - starts[done]
            voxels = offsets[bounds[done] : bounds[done + 1]]
            for part in range(4):
                ring = recent[part]
                _split(ring, slot, area, ring.size, through_plane, scratch[0], scratch[1], n)
                low, high = bands[2 * part, bounds[done] :], bands[2 * part + 1, bounds[done] :]
                first = voxels[0]
                for i in range(voxels.size):
                    at = voxels[i] - first
                    low[i], high[i] = scratch[0, at], scratch[1, at]
    return bands


@inner
def _split(
    source: Array,
    start: int,
    step: int,
    period: int,
    taps: tuple[Taps, Taps],
    low: Array,
    high: Array,
    n: int,
) -> None:
    """Convolve `n` values with both sets of taps, which lie `step` apart in a ring of `period`."""
    low_taps, high_taps = taps
    length = len(low_taps)
    for i in range(n):
        smooth = detail = 0.0
        for tap in range(length):
            at = start + (length - 1 - tap) * step
            value = source[np.uint64(at - period if at >= period else at) + np.uint64(i)]
            smooth += low_taps[tap] * value
            detail += high_taps[tap] * value
        low[i], high[i] = smooth, detail
