"""Count every texture matrix of a region in one sweep.

A region is a flat grid of uint16 levels (0 is outside) with an empty border, the ascending
`offsets` of its voxels, and the `bounds` that part them into stretches. A direction is a
positive step in that grid. Indices are unsigned, which spares Numba's test for negative ones.
"""

# The casts here are for Numba, whose integers mix freely.
# mypy: disable-error-code="assignment, call-overload, return-value"

from functools import cache
from itertools import product
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.kernels import inner, kernel
from lobule.kernels.lanes import WIDTH, load, load_padded, store, total, zeros

Array = NDArray[Any]

DIRECTIONS = tuple(step for step in product((-1, 0, 1), repeat=3) if step > (0, 0, 0))
"""One of each opposite pair of (slice, row, column) steps. The first four lie within a slice."""

_NO_LINK = len(DIRECTIONS)
_MAX_NEIGHBORS = 2 * len(DIRECTIONS)
_MAX_LINKS = 4  # the earlier neighbours of a voxel form at most four groups that do not touch


@cache
def link_table() -> NDArray[np.uint8]:
    """For each set of equal earlier neighbours, as bits, list one from each group that touches.

    Neighbours that touch are in one zone already, so a voxel needs joining to only one of them.
    The first in each list is the set's highest bit.
    """
    steps = np.array(DIRECTIONS)
    bits = (1 << np.arange(len(steps))).astype(np.uint16)
    touching = (np.abs(steps[:, None] - steps).max(axis=2) <= 1) @ bits
    reach, highest = np.zeros(1, np.uint16), np.array([_NO_LINK], np.uint8)
    for direction, neighbors in enumerate(touching):
        reach = np.concatenate([reach, reach | neighbors])
        highest = np.concatenate([highest, np.full_like(highest, direction)])
    left = np.arange(reach.size, dtype=np.uint16)
    table = np.empty((reach.size, _MAX_LINKS), np.uint8)
    for link in range(_MAX_LINKS):
        table[:, link] = highest[left]
        group = left & (np.uint16(1) << highest[left])
        while not np.array_equal(grown := reach[group] & left, group):
            group = grown
        left = left ^ group
    return table


def no_pairs(n_levels: int) -> NDArray[np.int32]:
    """Return empty counts by (a voxel's level, its later neighbour's, direction), from level 0."""
    return np.zeros((n_levels + 1, n_levels + 1, WIDTH), np.int32)


@kernel
def write_levels(levels: Array, lowest: int, n_levels: int, grid: Array, offsets: Array) -> None:
    """Write each voxel's level into `grid`. Other kernels index by it, so it is checked here."""
    if levels.size != offsets.size:
        raise ValueError("Expected one level for each voxel.")
    highest = np.uint16(0)
    for voxel in range(levels.size):
        highest = max(highest, np.uint16(levels[voxel] - lowest))
    if highest > n_levels - lowest:
        raise ValueError("Expected levels from the lowest to n_levels.")
    for voxel in range(offsets.size):
        grid[offsets[voxel]] = levels[voxel]


@kernel
def count_matrices(
    levels: Array,
    grid: Array,
    offsets: Array,
    bounds: Array,
    steps: Array,
    links: Array,
    longest: int,
    pairs: Array,
    symmetric: Array,
) -> tuple[Array, ...]:
    """Fill `symmetric`, the first field of `Counts`, and return the others; a stretch at a time.

    `links` is `link_table()`, no run is longer than `longest`, and `pairs` is `no_pairs()`.
    """
    n_levels, width = len(pairs) - 1, len(pairs)
    write_levels(levels, np.int64(1), n_levels, grid, offsets)
    runs = np.zeros((max(longest, 2) + 1, width, WIDTH), np.int32)
    dependence = np.zeros((width, _MAX_NEIGHBORS + 1), np.int32)
    tone = np.zeros((width, _MAX_NEIGHBORS + 1), np.int64)
    patch = np.empty(grid.size, np.uint32)
    patches = np.empty((3, offsets.size + 1), np.uint32)
    n_patches = 0
    for z in range(bounds.size - 1):
        voxels = offsets[bounds[z] : bounds[z + 1]]
        first, last = np.int64(voxels[0]), np.int64(voxels[-1])
        same, ends, tally, summed = _compare(grid, first, last + 1, steps)
        count_pairs(grid, voxels, steps, pairs)
        _count_neighbors(grid, voxels, tally, summed, dependence, tone)
        _count_long_runs(grid, voxels, steps, links, ends, runs)
        n_patches = _join(grid, voxels, steps, links, same, patch, patches, n_patches)
    zone, size, level = patches[0, :n_patches], patches[1, :n_patches], patches[2, :n_patches]
    _merge_patches(zone, size)
    _symmetrize(pairs, symmetric)
    all_runs = _with_short_runs(runs, pairs, dependence, steps.size)
    return all_runs, dependence[1:], tone[1:], patch, zone, size, level


@inner
def _compare(grid: Array, start: int, stop: int, steps: Array) -> tuple[Array, ...]:
    """Compare each position in a range with its neighbours: in its row, then three at a time.

    `same` has a bit for each direction in which the earlier neighbour is equal, and `ends` for
    each in which a run of three or more ends here. `tally` counts the equal neighbours in its low
    byte and all of them in its high byte, and `total` sums their levels.
    """
    n = stop - start
    n += -n % (4 * WIDTH)  # whole vectors; the grid ends with room for them
    same, ends = np.empty(n, np.uint16), np.empty(n, np.uint16)
    tally, total = np.empty(n, np.uint16), np.empty(n, np.uint16)
    here, line = grid[start:], grid[start - 2 :]
    for i in range(n):
        same[i], ends[i], tally[i], total[i] = _relate(
            here[i], line[i], line[i + 1], line[i + 3], 1
        )
    for direction in range(1, steps.size, 3):
        step, bit = np.int64(steps[direction]), np.uint16(1 << direction)
        earlier, before = grid[start - 2 * step - 4 :], grid[start - step - 2 :]
        after = grid[start + step :]
        for i in range(n):
            level = here[i]
            a = _relate(level, earlier[i + 4], before[i + 2], after[i], bit)
            b = _relate(level, earlier[i + 2], before[i + 1], after[i + 1], 2 * bit)
            c = _relate(level, earlier[i], before[i], after[i + 2], 4 * bit)
            same[i] |= a[0] | b[0] | c[0]
            ends[i] |= a[1] | b[1] | c[1]
            tally[i] += a[2] + b[2] + c[2]
            total[i] += a[3] + b[3] + c[3]
    return same, ends, tally, total


@inner
def _relate(level: int, earlier: int, before: int, after: int, bit: int) -> tuple[int, ...]:
    """Return what one direction adds to each result of `_compare`."""
    same = bit * (level == before)
    ends = same * ((level == earlier) & (level != after))
    tally = (level == before) + (level == after) + 256 * ((before > 0) + (after > 0))
    return np.uint16(same), np.uint16(ends), np.uint16(tally), np.uint16(before + after)


@kernel
def count_pairs(grid: Array, voxels: Array, steps: Array, pairs: Array) -> None:
    """Add each voxel's later neighbours: the next voxel, and three in each of one or four rows."""
    cells, lanes, per_level = pairs.ravel(), np.uint64(WIDTH), np.uint64(pairs[0].size)
    last = steps.size - 1
    rows = (steps[1], steps[min(4, last)], steps[min(7, last)], steps[min(10, last)])
    for at in voxels:
        own = grid[at] * per_level
        cells[own + grid[at + np.uint64(1)] * lanes] += 1
        for row in range(4):
            for column in range(3):
                other = grid[at + rows[row] + np.uint64(column)]
                cells[own + other * lanes + np.uint64(1 + 3 * row + column)] += 1
            if last == 3:
                break


@inner
def _count_neighbors(
    grid: Array, voxels: Array, tally: Array, total: Array, dependence: Array, tone: Array
) -> None:
    first, byte = voxels[0], np.uint64(8)
    for at in voxels:
        level, counts = grid[at], tally[at - first]
        neighbors = counts >> byte
        dependence[level, np.uint8(counts)] += 1
        gap = abs(np.int64(neighbors * level) - np.int64(total[at - first]))
        tone[level, neighbors] += gap + (neighbors == 0)


@inner
def _count_long_runs(
    grid: Array, voxels: Array, steps: Array, links: Array, ends: Array, runs: Array
) -> None:
    """Count the runs that reach each length from three up. Lists are filtered without branching."""
    first, one, half = voxels[0], np.uint64(1), np.uint64(32)
    # An entry holds a voxel in its low half, and directions in its high half: as bits, or one.
    ending = np.empty(voxels.size + 1, np.uint64)
    found = np.empty(voxels.size * steps.size + 1, np.uint64)
    n = n_found = np.uint64(0)
    for at in voxels:
        bits = ends[at - first]
        ending[n] = bits << half | at
        n += np.uint64(bits != 0)
    while n:
        kept = np.uint64(0)
        for i in range(n):
            entry = ending[i]
            direction = links[entry >> half, 0]
            found[n_found + i] = direction << half | np.uint32(entry)
            ending[kept] = entry = entry ^ one << (direction + half)
            kept += np.uint64(entry >> half != 0)
        n, n_found = kept, n_found + n
    length = np.uint64(3)
    while n_found:
        kept, at_least = np.uint64(0), runs[length - one]
        for i in range(n_found):
            found[kept] = entry = found[i]
            at, direction = np.uint32(entry), entry >> half
            level = grid[at]
            at_least[level, direction] += 1
            kept += np.uint64(grid[at - length * steps[direction]] == level)
        n_found, length = kept, length + one


@inner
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
    back = np.zeros(WIDTH, np.uint32)  # no link is a step of 0: the voxel itself
    for direction in range(steps.size):
        back[direction] = steps[direction]
    first, new = voxels[0], np.uint64(n_patches)
    bridges = np.empty(voxels.size + 1, np.uint32)
    n = np.uint64(0)
    for at in voxels:
        bits = same[at - first]
        patch[at], level[new], bridges[n] = new, grid[at], at
        patch[at] = patch[at - back[links[bits, 0]]]
        new += np.uint64(bits == 0)
        n += np.uint64(links[bits, 1] != _NO_LINK)
    for i in range(np.uint64(n_patches), new):
        parent[i], size[i] = i, 0
    for at in voxels:
        size[patch[at]] += 1
    apart = np.empty((n + np.uint64(1), 2), np.uint32)
    for link in range(1, _MAX_LINKS):
        kept = n_apart = np.uint64(0)
        for i in range(n):
            at = bridges[kept] = bridges[i]
            bits = same[at - first]
            one = apart[n_apart, 0] = parent[parent[patch[at]]]
            other = apart[n_apart, 1] = parent[parent[patch[at - back[links[bits, link]]]]]
            n_apart += np.uint64(one != other)
            kept += np.uint64(links[bits, min(link + 1, _MAX_LINKS - 1)] != _NO_LINK)
        for i in range(n_apart):
            one, other = _root(parent, apart[i, 0]), _root(parent, apart[i, 1])
            parent[max(one, other)] = min(one, other)
        n = kept
    return np.int64(new)


@inner(forceinline=True)
def _root(parent: Array, patch: int) -> int:
    """Find the first patch of a zone. Two steps nearly always reach it, and need no branch."""
    root = parent[parent[patch]]
    while parent[root] != root:
        parent[root] = parent[parent[root]]
        root = parent[root]
    parent[patch] = root
    return root


@inner
def _merge_patches(parent: Array, size: Array) -> None:
    """Point every patch at its zone's first patch, which is earlier, and move its size there."""
    for patch in range(parent.size):
        root = parent[patch] = parent[parent[patch]]
        own = size[patch]
        size[patch] = 0
        size[root] += own


@inner
def _symmetrize(pairs: Array, symmetric: Array) -> None:
    """Fold `pairs` about its diagonal, row by row, and copy each direction's row out of it."""
    n, one = np.uint64(len(pairs)), np.uint64(1)
    for i in range(one, n):
        for j in range(i, n):
            both = load(pairs[i, j], 0) + load(pairs[j, i], 0)
            store(pairs[i, j], 0, both)
            store(pairs[j, i], 0, both)
        for direction in range(len(symmetric)):
            for j in range(one, n):
                symmetric[direction, i - one, j - one] = pairs[i, j, direction]


@inner
def _with_short_runs(long_runs: Array, pairs: Array, dependence: Array, n_directions: int) -> Array:
    """Add the runs of two and of one: the equal pairs and the voxels that longer runs leave."""
    n_levels = len(pairs) - 1
    longest, reached = 1, 1
    while reached:
        longest, reached = longest + 1, 0
        counts = long_runs[longest].ravel()
        for i in range(counts.size):
            reached |= counts[i]
    runs = np.empty((n_directions, n_levels, longest), np.int32)
    exact = np.empty((longest, WIDTH), np.int32)
    for level in range(1, n_levels + 1):
        voxels, equal = zeros(), load(pairs[level, level], 0) / 2
        for at in range(0, dependence.shape[1], WIDTH):
            voxels = voxels + total(load_padded(dependence[level], at))
        for length in range(3, longest + 1):
            count = load(long_runs[length - 1, level], 0) - load(long_runs[length, level], 0)
            voxels, equal = voxels - count * length, equal - count * (length - 1)
            store(exact[length - 1], 0, count)
        store(exact[1], 0, equal)
        store(exact[0], 0, voxels - 2 * equal)
        for length in range(longest):
            for direction in range(n_directions):
                runs[direction, level - 1, length] = exact[length, direction]
    return runs
