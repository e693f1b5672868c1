"""The connected piece of a region that holds a voxel, found without looking at the other pieces."""

from itertools import product

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Indices = NDArray[np.intp]

_OFFSETS = np.array([each for each in product((-1, 0, 1), repeat=3) if any(each)])


@kernel(_nrt=False)
def _flood(free: NDArray[np.bool_], steps: Indices, queue: Indices) -> int:
    """Clear the voxels connected to the first in `queue`, list them there, and count them."""
    free[queue[0]], done, found = False, 0, 1
    while done < found:
        here, done = queue[done], done + 1
        for k in range(len(steps)):
            beside = np.uint64(here + steps[k])
            if free[beside]:
                free[beside], queue[found], found = False, beside, found + 1
    return found


def piece_with_most(region: NDArray[np.bool_], seeds: Indices) -> NDArray[np.bool_]:
    """Return the piece of a region that holds most of the (n, 3) `seeds`; of equals, the first.

    Voxels that share only a corner are connected.
    """
    free = np.zeros(np.add(region.shape, 2), bool)
    free[1:-1, 1:-1, 1:-1] = region
    flat, left = free.ravel(), np.ravel_multi_index(tuple(seeds.T + 1), free.shape)
    queue, steps = np.empty(flat.size, np.intp), _OFFSETS @ np.array(free.strides, np.intp)
    best, score, left = queue[:0], (0, 0), left[flat[left]]
    while left.size:
        queue[0] = left[0]
        piece = queue[: _flood(flat, steps, queue)]
        others = left[flat[left]]
        if (own := (left.size - others.size, -piece.min())) > score:
            best, score = piece.copy(), own
        left = others
    flat.fill(False)
    flat[best] = True
    return free[1:-1, 1:-1, 1:-1]
