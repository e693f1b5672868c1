"""Dynamic programming for a smooth surface through a volume of costs."""

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel


@kernel
def cheapest_paths(cost: NDArray[np.float32], steps: NDArray[np.float32]) -> NDArray[np.float32]:
    """Return, for each cell of (line, position, level), the cost of the cheapest path through it.

    A path takes one level at each position of its line, and pays `steps[d]` to change by d levels.
    Each position's costs are given relative to their minimum.
    """
    lines, positions, levels = cost.shape
    total = -cost
    previous = np.empty(levels, np.float32)
    current = np.empty(levels, np.float32)
    for line in range(lines):
        for backwards in range(2):
            previous[:] = 0
            for count in range(positions):
                position = positions - 1 - count if backwards else count
                for level in range(levels):
                    best = np.float32(np.inf)
                    for other in range(
                        max(level - len(steps) + 1, 0), min(level + len(steps), levels)
                    ):
                        best = min(best, previous[other] + steps[abs(level - other)])
                    current[level] = best + cost[line, position, level]
                lowest = current.min()
                for level in range(levels):
                    previous[level] = current[level] - lowest
                    total[line, position, level] += previous[level]
        for position in range(positions):
            lowest = total[line, position].min()
            for level in range(levels):
                total[line, position, level] -= lowest
    return total
