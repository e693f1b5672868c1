"""Count every texture matrix of a region in one sweep.

A region is a flat grid of uint16 levels (0 is outside) with an empty border, the ascending
`offsets` of its voxels, and the `bounds` at which each slice begins among them. A direction is a
positive step in that grid. Indices are unsigned, which spares Numba's test for negative ones.
"""

# The casts here are for Numba, whose integers mix freely.
# mypy: disable-error-code="assignment, call-overload, return-value"

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import kernel

Array = NDArray[Any]

DIRECTIONS = tuple(step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0))
"""One of each opposite pair of (slice, row, column) steps. The first four lie within a slice."""

_NO_LINK = len(DIRECTIONS)
_MAX_NEIGHBORS = 2 * len(DIRECTIONS)
_MAX_LINKS = 4  # the earlier neighbours of a voxel form at most four groups that do not touch
_LANES = 16


@cache
def link_table() -> NDArray[np.uint8]:
    """For each set of equal earlier neighbours, as bits, list one from each group that touches.

    Neighbours that touch are in one zone already, so a voxel needs joining to only one of them.
    """
    steps = np.array(DIRECTIONS)
    bits = (1 << np.arange(len(steps))).astype(np.uint16)
    touching = (np.abs(steps[:, None] - steps).max(axis=2) <= 1) @ bits
    reach, lowest = np.zeros(1, np.uint16), np.array([_NO_LINK], np.uint8)
    for direction, neighbors in enumerate(touching):
        reach = np.concatenate([reach, reach | neighbors])
        lowest = np.concatenate([lowest, np.minimum(lowest, direction)])
    left = np.arange(reach.size, dtype=np.uint16)
    table = np.empty((reach.size, _MAX_LINKS), np.uint8)
    for link in range(_MAX_LINKS):
        table[:, link] = lowest[left]
        group = left & -left
        while not np.array_equal(grown := reach[group] & left, group):
            group = grown
        left = left ^ group
    return table


@kernel
def count_matrices(
    levels: Array,
    n_levels: int,
    grid: Array,
    offsets: Array,
    bounds: Array,
    steps: Array,
    links: Array,
    longest: int,
) -> tuple[Array, ...]:
    """Write each voxel's level (1 to `n_levels`) into `grid`, and count.

    Returns
    -------
    pairs : (direction, level, level), symmetric
    runs : (direction, level, length - 1), as wide as the longest run
    dependence : (level, equal neighbours)
    tone : (level, neighbours), the sum of |level x neighbours - their levels|; column 0 counts
        the voxels that have no neighbour
    patch : per grid position, the patch of touching equal voxels that it was put in
    zone, size, level : per patch, the first patch of its zone, and there the zone's size and level
    """
    for voxel in range(offsets.size):
        grid[offsets[voxel]] = levels[voxel]
    width = n_levels + 1
    pairs = np.zeros((width, width, _LANES), np.int32)
    runs = np.zeros((max(longest, 2), steps.size, width), np.int32)
    dependence = np.zeros((width, _MAX_NEIGHBORS + 1), np.int32)
    tone = np.zeros((width, _MAX_NEIGHBORS + 1), np.int64)
    patch = np.empty(grid.size, np.uint32)
    patches = np.empty((3, offsets.size + 1), np.uint32)
    n_patches = 0
    for z in range(bounds.size - 1):
        voxels = offsets[bounds[z] : bounds[z + 1]]
        first, last = np.int64(voxels[0]), np.int64(voxels[-1])
        same, ends, tally, total = _compare(grid, first, last + 1, steps)
        _count_pairs(grid, voxels, steps, pairs)
        _count_neighbors(grid, voxels, tally, total, dependence, tone)
        _count_long_runs(grid, voxels, steps, links, ends, runs)
        n_patches = _join(grid, voxels, steps, links, same, patch, patches, n_patches)
    zone, size, level = patches[0, :n_patches], patches[1, :n_patches], patches[2, :n_patches]
    _merge_patches(zone, size)
    symmetric = _symmetric(pairs, steps.size)
    all_runs = _with_short_runs(runs, symmetric, dependence)
    return symmetric, all_runs, dependence[1:], tone[1:], patch, zone, size, level


@kernel
def _compare(grid: Array, start: int, stop: int, steps: Array) -> tuple[Array, ...]:
    """Compare each position in a range with its neighbours, many at a time.

    `same` has a bit for each direction in which the earlier neighbour is equal, and `ends` for
    each in which a run of three or more ends here. `tally` counts the equal neighbours in its low
    byte and all of them in its high byte, and `total` sums their levels.
    """
    n = stop - start
    n += -n % (4 * _LANES)  # whole vectors; the grid ends with room for them
    same, ends = np.zeros(n, np.uint16), np.zeros(n, np.uint16)
    tally, total = np.zeros(n, np.uint16), np.zeros(n, np.uint16)
    here = grid[start:]
    for direction in range(steps.size):
        step, bit = np.int64(steps[direction]), np.uint16(1 << direction)
        before, after, earlier = (
            grid[start - step :],
            grid[start + step :],
            grid[start - 2 * step :],
        )
        for i in range(n):
            level, back, ahead = here[i], before[i], after[i]
            same[i] |= bit * (level == back)
            ends[i] |= bit * ((level == back) & (level == earlier[i]) & (level != ahead))
            tally[i] += (level == back) + (level == ahead) + 256 * ((back > 0) + (ahead > 0))
            total[i] += back + ahead
    return same, ends, tally, total


@kernel
def _count_pairs(grid: Array, voxels: Array, steps: Array, pairs: Array) -> None:
    for at in voxels:
        level = grid[at]
        for direction in range(4):  # constant bounds, so that the compiler unrolls both loops
            pairs[level, grid[at + steps[direction]], direction] += 1
        if steps.size > 4:
            for direction in range(4, _NO_LINK):
                pairs[level, grid[at + steps[direction]], direction] += 1


@kernel
def _count_neighbors(
    grid: Array, voxels: Array, tally: Array, total: Array, dependence: Array, tone: Array
) -> None:
    first = voxels[0]
    for at in voxels:
        level, counts = grid[at], tally[at - first]
        neighbors = np.int64(counts >> 8)
        dependence[level, counts & 255] += 1
        gap = abs(neighbors * level - np.int64(total[at - first]))
        tone[level, neighbors] += gap + (neighbors == 0)


@kernel
def _count_long_runs(
    grid: Array, voxels: Array, steps: Array, links: Array, ends: Array, runs: Array
) -> None:
    """Count the runs of three or more, which are few. Lists are filtered without branching."""
    first, one = voxels[0], np.uint64(1)
    ending = np.empty(voxels.size + 1, np.uint32)
    n = np.uint64(0)
    for at in voxels:
        ending[n] = at
        n += np.uint64(ends[at - first] != 0)
    while n:
        kept = np.uint64(0)
        for i in range(n):
            at = ending[i]
            bits, level = np.uint64(ends[at - first]), grid[at]
            direction = links[bits, 0]
            step = np.uint64(steps[direction])
            length = np.uint64(3)
            while grid[at - length * step] == level:
                length += one
            runs[length - one, direction, level] += 1
            bits &= bits - one
            ends[at - first] = bits
            ending[kept] = at
            kept += np.uint64(bits != 0)
        n = kept


@kernel
def _join(
    grid: Array,
    voxels: Array,
    steps: Array,
    links: Array,
    same: Array,
    patch: Array,
    patches: Array,
    n_patches: int,
) -> int:
    """Put each voxel in the patch of an equal earlier neighbour, or a new one; unite the others."""
    parent, size, level = patches[0], patches[1], patches[2]
    back = np.zeros(_LANES, np.uint32)  # no link is a step of 0: the voxel itself
    for direction in range(steps.size):
        back[direction] = steps[direction]
    first, new = voxels[0], np.uint64(n_patches)
    bridges = np.empty(voxels.size + 1, np.uint32)
    n = np.uint64(0)
    for at in voxels:
        bits = same[at - first]
        parent[new], size[new], level[new], patch[at] = new, 0, grid[at], new
        own = patch[at - back[links[bits, 0]]]
        patch[at] = own
        size[own] += 1
        new += np.uint64(bits == 0)
        bridges[n] = at
        n += np.uint64(links[bits, 1] != _NO_LINK)
    for at in bridges[:n]:
        bits, root = same[at - first], _root(parent, patch[at])
        link = 1
        while link < _MAX_LINKS and links[bits, link] != _NO_LINK:
            other = _root(parent, patch[at - back[links[bits, link]]])
            root, other = min(root, other), max(root, other)
            parent[other] = root
            link += 1
    return np.int64(new)


@kernel(inline="always")
def _root(parent: Array, patch: int) -> int:
    """Find the first patch of a zone. Two steps nearly always reach it, and need no branch."""
    root = parent[parent[patch]]
    while parent[root] != root:
        parent[root] = parent[parent[root]]
        root = parent[root]
    parent[patch] = root
    return root


@kernel
def _merge_patches(parent: Array, size: Array) -> None:
    """Point every patch at its zone's first patch, which is earlier, and move its size there."""
    for patch in range(parent.size):
        root = parent[patch] = parent[parent[patch]]
        own = size[patch]
        size[patch] = 0
        size[root] += own


@kernel
def _symmetric(pairs: Array, n_directions: int) -> Array:
    n = pairs.shape[0] - 1
    symmetric = np.empty((n_directions, n, n), np.int32)
    for i in range(n):
        for direction in range(n_directions):
            for j in range(n):
                symmetric[direction, i, j] = (
                    pairs[i + 1, j + 1, direction] + pairs[j + 1, i + 1, direction]
                )
    return symmetric


@kernel
def _with_short_runs(long_runs: Array, pairs: Array, dependence: Array) -> Array:
    """Add the runs of two and of one: the equal pairs and the voxels that longer runs leave."""
    n_directions, n_levels = pairs.shape[:2]
    longest = long_runs.shape[0]
    while longest > 2 and not long_runs[longest - 1].any():
        longest -= 1
    runs = np.empty((n_directions, n_levels, longest), np.int32)
    for level in range(n_levels):
        n_voxels = 0
        for count in dependence[level + 1]:
            n_voxels += count
        for direction in range(n_directions):
            voxels, equal = n_voxels, pairs[direction, level, level] // 2
            for length in range(3, longest + 1):
                count = long_runs[length - 1, direction, level + 1]
                runs[direction, level, length - 1] = count
                voxels -= count * length
                equal -= count * (length - 1)
            runs[direction, level, 1] = equal
            runs[direction, level, 0] = voxels - 2 * equal
    return runs
