"""The outline of an enhancing lesion, grown from a point in it."""

from collections.abc import Callable
from dataclasses import dataclass

import numpy as np
from numpy.typing import ArrayLike, NDArray
from scipy import ndimage

from lobule import kernels
from lobule.core import Dce, Grid, Mask, Window
from lobule.core.grid import relative, voxel_window
from lobule.core.volume import bounding_box
from lobule.errors import InputError, Undefined
from lobule.imaging.coarse import (
    TOUCHING,
    Coarse,
    Image,
    Region,
    ball,
    blur,
    box_mean,
    dilated,
    finite,
    largest_near,
    voxels,
)
from lobule.imaging.prepare.motion import Matcher
from lobule.imaging.ranks import median, percentile
from lobule.imaging.segment.overview import peak_phase

SEED_REACH_MM = 4.0
SHELL_MM = (2.5, 14.0)
EDGE_SHARE = 0.33
"""Where a lesion ends, from the gland's rise to its own. Its edge is often its weakest part."""

_FIRST_REACH_MM = 24.0
_MAX_REACH_MM = 120.0
_TIGHT = 0.7  # of the peak
_VESSEL_RADIUS_MM = 1.6
_SLOPE_MM = 3.0
_STEEPEST_PER_MM = 0.02
_CORE_REACH_MM = 15.0  # from a seed in a necrotic core to the rim


@dataclass(frozen=True, eq=False)
class Blob:
    """A grown lesion: its `region` within a `window` of the grid.

    `level` is its typical rise in signal, and `background` that of the gland around it.
    """

    window: Window
    region: Region
    level: float
    background: float


Reader = Callable[[Window], tuple[Image, Image, Region]]
"""Gives, within a window, the pre-contrast signal, its rise, and where a lesion may lie."""


def grow(read: Reader, grid: Grid, start: NDArray[np.intp], *, tight: bool = False) -> Blob | None:
    """Grow a lesion from a voxel, in a window that widens until it holds the whole lesion.

    With `tight`, the threshold stays nearer the peak, so that the lesion does not spread into gland
    that enhances strongly.
    """
    point = voxel_window(start)
    window = grid.widen(point, voxels(grid, _FIRST_REACH_MM))
    limit = grid.widen(point, voxels(grid, _MAX_REACH_MM))
    while True:
        near = relative(grid.widen(point, voxels(grid, 3)), window)
        found = _threshold(*read(window), grid, near, _TIGHT if tight else 0)
        if found is None:
            return None
        blob = Blob(window, *found)
        box = Mask(blob.region, grid.crop(window)).window
        box = tuple(
            slice(a.start + b.start, a.stop + b.start) for a, b in zip(box, window, strict=True)
        )
        if _stretch(window, grid.widen(box, voxels(grid, 3)), limit) == window:
            return blob
        window = _stretch(window, grid.widen(box, voxels(grid, _FIRST_REACH_MM)), limit)


def _stretch(window: Window, wanted: Window, limit: Window) -> Window:
    return tuple(
        slice(max(min(a.start, b.start), c.start), min(max(a.stop, b.stop), c.stop))
        for a, b, c in zip(window, wanted, limit, strict=True)
    )


def _threshold(
    pre: Image, rise: Image, allowed: Region, grid: Grid, near: Window, least: float
) -> tuple[Region, float, float] | None:
    """Return the lesion's region, its rise and the gland's; or None if nothing rises above noise.

    The threshold lies between the two rises, but both are measured from the region that the
    threshold gives. So the steps repeat until the threshold settles. It never falls under `least`
    times the peak.
    """
    peak = float(percentile(rise[near], 80))
    # Contrast agent never lowers the signal, so the negative rises show the size of the noise.
    noise = -float(percentile(rise[::2, ::2, ::2], 16))
    if peak <= max(2.5 * noise, 0):
        return None
    cut, found = max(0.55, least) * peak, None
    given_pre, given_rise, reaches = pre, rise, [voxels(grid, mm) for mm in SHELL_MM]
    for round_ in range(6):
        region = _thick_piece((rise > cut) & allowed, grid, near)
        if not region.any():
            break
        gain = coil_gain(
            given_pre, region, grid, [(part.start + part.stop - 1) / 2 for part in near]
        )
        rise, box = given_rise / gain, bounding_box(region, reaches[1])
        inner, outer = (largest_near(region[box], reach) for reach in reaches)
        pre = given_pre[box] / np.broadcast_to(gain, rise.shape)[box]
        background = gland_rise(pre, rise[box], region[box], outer & ~inner & allowed[box])
        level = max(float(percentile(rise[box][region[box]], 65)), 0.8 * peak)
        found = region, level, background
        previous = cut
        cut = max(background + EDGE_SHARE * (level - background), 0.4 * level, least * peak)
        if abs(cut - previous) < 0.02 * peak and round_:
            break
    return found


def coil_gain(pre: Image, lesion: Region, grid: Grid, origin: ArrayLike) -> Image:
    """Return the coil's gain across a lesion, relative to its gain at the voxel `origin`.

    The gain is modelled as an exponential slope, fitted to the lesion's signal before contrast. A
    small lesion gives a poor estimate of the slope and needs no correction, so the fit is shrunk
    towards zero.
    """
    where = np.unravel_index(np.flatnonzero(lesion), lesion.shape)
    signal = pre[where]
    if not (signal > 0).any():
        return np.ones((1, 1, 1), np.float32)
    usual = _alike(signal, median(signal[signal > 0]), 2)
    points_mm = np.array([each[usual] for each in where]).T * grid.spacing_mm
    points_mm -= points_mm.mean(axis=0)
    spread = points_mm.T @ points_mm + len(points_mm) * _SLOPE_MM**2 * np.eye(3)
    slopes = np.linalg.solve(spread, points_mm.T @ np.log(signal[usual], dtype=float))
    steps = slopes.clip(-_STEEPEST_PER_MM, _STEEPEST_PER_MM) * grid.spacing_mm
    z, y, x = (
        np.exp(step * (np.arange(size) - first), dtype=np.float32)
        for size, step, first in np.broadcast(pre.shape, steps, origin)
    )
    return z[:, None, None] * y[:, None] * x


def gland_rise(pre: Image, rise: Image, lesion: Region, shell: Region) -> float:
    """Return the upper quartile of the rise in the gland around a lesion.

    Gland is whatever part of the `shell` was about as bright as the lesion before contrast.
    """
    around = rise[shell & _alike(pre, median(pre[lesion]), 1.35)]
    # If under a tenth of the shell is gland, add zeros, so that the result tends to that of fat.
    around = np.append(around, np.zeros(max(int(np.count_nonzero(shell) * 0.1) - around.size, 1)))
    return max(float(percentile(around, 75)), 0)


def _alike(signal: NDArray, usual: float | np.floating, factor: float) -> Region:
    return (signal > usual / factor) & (signal < usual * factor)


def _thick_piece(bright: Region, grid: Grid, near: Window) -> Region:
    """Return the piece of `bright` at the starting point, without parts as thin as a vessel.

    Thin voxels at the edge of the thick part are kept.
    """
    smallest = ball(grid, max(_VESSEL_RADIUS_MM, min(grid.spacing_mm)))
    reach = voxels(grid, 2)
    mirrored = np.pad(bright, np.c_[reach, reach], mode="symmetric")
    share = box_mean(mirrored, reach)[tuple(slice(n, -n or None) for n in reach)]
    core = bright & (share > 0.42)
    if not core[near].any():  # a lesion of 6 mm, on voxels of 2 mm
        core = bright & (share > 0.25)
    seeds = np.argwhere(core[near]) + [part.start for part in near]
    return kernels.flooding.piece_with_most(dilated(core, smallest), seeds) & bright


def outline_lesion(
    dce: Dce,
    point_mm: ArrayLike,
    allowed: Callable[[Window], Region] | None = None,
    *,
    tight: bool = False,
) -> Mask:
    """Outline the lesion that enhances at a point, with the necrosis that it encloses.

    `allowed` says where it may lie, within a window of the upright axial grid.
    """
    grid = dce.grid.upright("axial")
    phases = dce.on(grid).array

    last: list[Image] = []  # the images of the window that was read last, which is the blob's

    def read(window: Window) -> tuple[Image, Image, Region]:
        last[:] = subtract(phases[0][window], phases[peak_phase(dce)][window], grid.crop(window))
        return (
            last[0],
            last[1],
            np.ones(last[0].shape, bool) if allowed is None else allowed(window),
        )

    start = np.clip(grid.to_index(point_mm) + 0.501, 0, np.subtract(grid.shape, 1)).astype(np.intp)
    blob = grow(read, grid, start, tight=tight)
    if blob is None:
        raise Undefined("nothing thicker than a vessel enhances there")
    pre, rise = last
    region = _without_tails(with_necrosis(trimmed(blob.region, rise, grid), pre), grid)
    return Mask(region, grid.crop(blob.window)).padded(dce.grid)


def trimmed(region: Region, rise: Image, grid: Grid) -> Region:
    """Drop the voxels at the edge that rise less than half as much as the lesion beside them.

    The threshold that grew the lesion is low enough to include its weakest part. Next to its
    brightest part, that same threshold takes in voxels that are mostly other tissue.
    """
    reach = [max(n, 1) for n in voxels(grid, 3)]
    beside = largest_near(blur(np.where(region, rise, 0), grid, 0.6), reach)
    kept = region & ((rise > beside / 2) | ndimage.binary_erosion(region, iterations=2))
    return kept if kept.any() else region


def _without_tails(region: Region, grid: Grid) -> Region:
    """Drop the large vessels that leave a lesion, which would add much to its diameter."""
    share = blur(region, grid, 2.5)
    pieces, _ = ndimage.label(region & (share > 0.3 * share[region].max()), TOUCHING)
    sizes = np.bincount(pieces[pieces > 0])
    return (sizes >= sizes.max() / 20)[pieces]


def start_from_seed(dce: Dce, seed_mm: ArrayLike) -> NDArray[np.float64]:
    """Return the point of strongest enhancement at a seed, or round it if it lies in necrosis."""
    grid = dce.grid.upright("axial")
    index = np.floor(grid.to_index(seed_mm) + 0.501)
    if not ((index >= 0) & (index < grid.shape)).all():
        raise InputError("The seed lies outside the image. Give it in LPS millimetres.")
    grid = grid.crop(grid.widen(voxel_window(index), voxels(grid, _CORE_REACH_MM + 4)))
    phases = dce.on(grid).array
    rise = blur(finite(phases[peak_phase(dce)]) - finite(phases[0]), grid, 1.5).ravel()
    points = grid.centers_mm()
    distances = np.linalg.norm(points - np.asarray(seed_mm), axis=1)
    near, far = (
        np.where(distances <= max(reach, distances.min()), rise, -np.inf).argmax()
        for reach in (SEED_REACH_MM, _CORE_REACH_MM)
    )
    return points[near if rise[near] > 0.5 * rise[far] else far]


def subtract(pre: NDArray, post: NDArray, grid: Grid) -> tuple[Image, Image]:
    """Return the signal before contrast and its rise, both aligned with `post` and smoothed."""
    post = finite(post)
    pre = moved_onto(finite(pre), post, grid)
    return blur(pre, grid, 0.6), blur(post - pre, grid, 0.6)


def moved_onto(pre: Image, post: Image, grid: Grid) -> Image:
    """Return `pre`, shifted to where the tissue that does not enhance lies in `post`."""
    coarse = Coarse(grid, 1.8)
    before, after = coarse.shrink(pre), coarse.shrink(post)
    change = blur(after - before, coarse.grid, 2)
    calm = change <= 0.3 * change.max()
    shift = Matcher(after, coarse.grid, calm).shift_to_undo(before)
    if shift is None:
        return pre
    return ndimage.shift(pre, -shift * coarse.factors, order=1, mode="nearest")


def with_necrosis(region: Region, pre: Image) -> Region:
    """Fill the hollows that, before contrast, look like the lesion and not like fat."""
    box, filled = bounding_box(region), region.copy()
    region, pre = region[box], pre[box]
    enclosed = np.zeros(region.shape, np.uint8)
    for axis in range(3):
        in_plane = ndimage.generate_binary_structure(3, 1)
        np.moveaxis(in_plane, axis, 0)[[0, 2]] = False
        pieces, count = ndimage.label(~region, in_plane)
        is_hole = np.ones(count + 1, bool)
        for other in {0, 1, 2} - {axis}:
            is_hole[pieces.take([0, -1], other)] = False
        enclosed += is_hole[pieces] & ~region
    holes, count = ndimage.label(enclosed >= 2)
    signal = ndimage.mean(pre, holes, np.arange(1, count + 1))
    usual = median(pre[region])
    filled[box] |= np.append(False, _alike(signal, usual, 1.5))[holes]
    return filled
