"""Sums over the neighbours of a region's voxels."""

from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Array = NDArray[Any]


@kernel
def block_sums(image: Array, mask: Array) -> Array:
    """Return the sum of the 3 x 3 x 3 block round each voxel of `mask`. NaN adds nothing."""
    slices, rows, columns = image.shape
    sums, across = np.empty(mask.sum()), np.empty(columns + 2, np.float32)
    voxel = 0
    for z in range(slices):
        for y in range(rows):
            if not mask[z, y].any():
                continue
            across.fill(0)
            for near_z in range(max(z - 1, 0), min(z + 2, slices)):
                for near_y in range(max(y - 1, 0), min(y + 2, rows)):
                    for x in range(columns):
                        value = image[near_z, near_y, x]
                        across[x + 1] += value if value == value else np.float32(0)
            for x in range(columns):
                if mask[z, y, x]:
                    sums[voxel] = across[x] + across[x + 1] + across[x + 2]
                    voxel += 1
    return sums
