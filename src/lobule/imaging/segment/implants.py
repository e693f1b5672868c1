"""Implants: large, even and rounded masses under the breast's tissue, which take up no contrast."""

import numpy as np
from scipy import ndimage

from lobule.core import Grid, Mask
from lobule.imaging.coarse import Coarse, Image, Region, blur, local_mean, voxels
from lobule.imaging.segment.overview import Overview

_BLOCK_MM = 4.0
_CUBE_MM = 20.0
_RIM_MM = 20.0  # how far an implant's edge lies from the centres of the cubes that fit in it
_MIN_CORE_MM3 = 5_000
_MIN_VOLUME_MM3 = 80_000
_COVER_MM = 5.0


def find_implants(view: Overview, wall_mm: Image) -> Region | None:
    """Return the implants in front of a chest wall, or None.

    Deep fat is even and still too, but it has no edge all round it. So an implant that is about as
    bright as the fat is not found.
    """
    inner = view.body & (view.rows_mm < wall_mm[:, None])
    if not inner.any():
        return None
    window = view.grid.widen(Mask(inner, view.grid).window, 4)
    grid, inner = view.grid.crop(window), inner[window]
    signal, depth_mm = view.mean[window], view.depth_mm[window]
    cores, _ = ndimage.label(_cores(signal, view.late[window] - view.pre[window], inner, grid))
    found = np.zeros(view.grid.shape, bool)
    for number, tight in enumerate(ndimage.find_objects(cores), start=1):
        if np.count_nonzero(cores[tight] == number) * grid.voxel_mm3 > _MIN_CORE_MM3:
            box = grid.widen(tight, voxels(grid, _RIM_MM + 8))
            near = grid.crop(box)
            mass, sharp = _grown(cores[box] == number, signal[box], inner[box], near)
            if sharp and _is_covered_lens(mass, depth_mm[box], near):
                found[window][box] |= ndimage.binary_dilation(mass)  # with its blurred edge
    return found if found.any() else None


def _cores(signal: Image, rise: Image, inner: Region, grid: Grid) -> Region:
    """Return the centres of the cubes in which the signal is even, and does not rise."""
    blocks, usual = Coarse(grid, _BLOCK_MM), np.median(signal[inner])
    signal, rise = blocks.shrink(signal), blocks.shrink(rise)
    side = [2 * max(n - 1, 1) + 1 for n in voxels(blocks.grid, _CUBE_MM / 2)]
    mean, square, rise = (ndimage.uniform_filter(x, side) for x in (signal, signal**2, rise))
    scale = np.maximum(mean, usual)
    core = (square - mean**2 < (0.08 * scale) ** 2) & (np.abs(rise) < 0.025 * scale)
    core &= ndimage.minimum_filter(blocks.shrink(inner), side, mode="constant") > 0.99
    return blocks.enlarge(core, tuple(slice(0, n) for n in grid.shape)) > 0.5


def _grown(core: Region, signal: Image, inner: Region, grid: Grid) -> tuple[Region, bool]:
    """Grow a core as far as its signal goes, and say if most of that ends at a clear step."""
    level = local_mean(signal, core, grid, 10)
    offset = blur(signal, grid, 1.2) - level
    alike = inner & (np.abs(offset) < np.maximum(0.12 * level, 3.5 * offset[core].std()))
    alike &= ndimage.distance_transform_edt(~core, grid.spacing_mm) < _RIM_MM
    thick = ndimage.binary_opening(alike, iterations=2)
    mass = ndimage.binary_propagation(core & thick, mask=thick)
    blurred = ndimage.binary_dilation(mass, iterations=2)
    beyond = ndimage.binary_dilation(blurred) & ~blurred & inner
    steps = np.abs(offset[beyond]) > 0.25 * level[beyond]
    return mass, steps.sum() > 0.72 * steps.size


def _is_covered_lens(mass: Region, depth_mm: Image, grid: Grid) -> bool:
    """Say whether a mass is large, fills the ellipsoid of its moments, and is clear of the skin."""
    points_mm = np.argwhere(mass) * grid.spacing_mm
    if (volume_mm3 := len(points_mm) * grid.voxel_mm3) < _MIN_VOLUME_MM3:
        return False
    ellipsoid_mm3 = 4 / 3 * np.pi * np.sqrt(np.linalg.det(5 * np.cov(points_mm.T)))
    edge = ndimage.binary_dilation(mass) & ~mass
    return bool(volume_mm3 > 0.85 * ellipsoid_mm3 and np.mean(depth_mm[edge] < _COVER_MM) < 0.1)
