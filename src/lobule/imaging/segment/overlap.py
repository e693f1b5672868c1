"""How well two masks agree."""

import numpy as np

from lobule.core import Mask
from lobule.core.volume import require_same_grid
from lobule.errors import Undefined


def dice(first: Mask, second: Mask) -> float:
    """Return twice the voxels shared, over the sum of the two masks' voxels."""
    require_same_grid(first.grid, second.grid)
    if not first.count + second.count:
        raise Undefined("both masks are empty")
    return 2 * int(np.count_nonzero(first.array & second.array)) / (first.count + second.count)
