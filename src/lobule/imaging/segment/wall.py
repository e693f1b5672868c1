"""The chest wall: traced along the front of the muscles, or as Aghaei's two lines."""

import numpy as np
from scipy import ndimage

from lobule.errors import Undefined
from lobule.imaging.coarse import Image, Region, blur, voxels
from lobule.imaging.segment.overview import Overview

LINE_ANGLE_DEG = 10.0
LINE_OFFSET_MM = 4.0

_SEARCH_MM = (-24.0, 50.0)  # behind the torso's skin
_USUAL_MM = 10.0
_REFINE_MM = 12.0
_STIFFNESS = 0.35
_CLEAR_EDGE_PER_MM = 0.05  # a change in signal, as a share of it


def trace_wall(view: Overview) -> Image:
    """Return the front of the chest muscles, as a (slice, column) map of mm behind the first row.

    It is the smooth surface that best follows an edge from fat to muscle, lies near the skin that
    the chest would have without breasts, and leaves the heart and liver behind it. A second pass
    measures smoothness against the first one's result, which lets it follow steep flanks.
    """
    cost, step = _wall_cost(view), view.grid.spacing_mm[1]
    spacing = np.array(view.grid.spacing_mm[::2])
    offsets = np.arange(*_SEARCH_MM, step)
    prior = 0.08 * ((offsets - _USUAL_MM) / 25) ** 2
    wall = _cheapest_surface(view, cost, view.torso_mm, offsets, prior)
    guide = ndimage.gaussian_filter(wall, 10 / spacing, mode="nearest")
    offsets = np.arange(-_REFINE_MM, _REFINE_MM + 0.1, step)
    wall = _cheapest_surface(view, cost, guide, offsets, 0.25 * (offsets / _REFINE_MM) ** 2)
    return ndimage.gaussian_filter(wall, 3 / spacing, mode="nearest")


def two_lines(view: Overview, midline: float) -> Image:
    """Return Aghaei's wall: two lines that fall back at 10 degrees from a point A in each slice.

    A lies 4 mm behind the deepest skin between the breasts, which meet at the column `midline`.
    """
    slice_mm, row_mm, column_mm = view.grid.spacing_mm
    sideways_mm = np.abs(np.arange(view.grid.shape[2]) - midline) * column_mm
    notch = np.fmax.reduce(view.skin_mm[:, sideways_mm < 8], axis=1) - row_mm / 2
    seen = np.flatnonzero(np.isfinite(notch))
    if not seen.size:
        raise Undefined("no skin was found between the breasts")
    notch = np.interp(np.arange(notch.size), seen, notch[seen])
    notch = ndimage.median_filter(notch, 2 * round(6 / slice_mm) + 1, mode="nearest")
    return notch[:, None] + LINE_OFFSET_MM + np.tan(np.radians(LINE_ANGLE_DEG)) * sideways_mm


def _wall_cost(view: Overview) -> Image:
    """Say how unlikely the wall is at each voxel: -1 on a clear edge, and above 0 where barred."""
    grid = view.grid
    image = ndimage.gaussian_filter(view.mean, np.divide((2, 0.8, 2), grid.spacing_mm), truncate=2)
    slope = np.gradient(image, grid.spacing_mm[1], axis=1)
    faint = 0.25 * np.median(image[view.body])
    edge = slope / (image + faint + 1e-9) * (1 if view.fat_suppressed else -1)
    # Where suppression fails the edge is reversed. It shows by muscle enhancing more than fat.
    uptake = blur(view.late - view.pre, grid, 3) / (blur(view.pre, grid, 3) + 1e-3 * faint + 1e-9)
    into_muscle = np.clip(np.gradient(uptake, grid.spacing_mm[1], axis=1) / 0.008, 0, 1)
    cost = -np.tanh(np.abs(edge) / _CLEAR_EDGE_PER_MM) * np.where(edge > 0, 1, 0.8 * into_muscle)
    cost[view.depth_mm < 4] = 0
    # The wall is the first broad edge: muscle just in front of it counts against it.
    broad = ndimage.uniform_filter(np.minimum(cost * (edge > 0) + 0.5, 0), (5, 1, 5))
    span = voxels(grid, 24)[1]
    passed = ndimage.minimum_filter1d(broad, span, axis=1, origin=(span - 1) // 2)
    cost[:, 3:] -= 0.5 * passed[:, :-3]
    cost += np.clip((np.nan_to_num(view.skin_mm)[:, None] + 3 - view.rows_mm) / 10, 0, 0.5)
    return cost + 3 * _near_organs(view)


def _near_organs(view: Overview) -> Region:
    """Mark what is behind a large enhancing mass deep in the chest, or within 8 mm of its front."""
    pre, rise = (blur(image, view.grid, 2.5) for image in (view.pre, view.early - view.pre))
    enhancing = (rise > 0.5 * pre) & (rise > 0.2 * np.median(view.pre[view.body]))
    pieces, count = ndimage.label(ndimage.minimum_filter(enhancing, 3))
    behind = np.broadcast_to(view.rows_mm, pre.shape) - view.torso_mm[:, None]
    sizes = np.bincount(pieces.ravel(), minlength=count + 1)
    depths = np.bincount(pieces.ravel(), behind.ravel(), count + 1) / np.maximum(sizes, 1)
    is_organ = (depths > 30) & (sizes * view.grid.voxel_mm3 > 5000)
    is_organ[0] = False
    shadow = np.logical_or.accumulate(is_organ[pieces] & (behind > 5), axis=1)
    ahead = np.arange(pre.shape[1]) + round(8 / view.grid.spacing_mm[1])
    return shadow.take(ahead, axis=1, mode="clip")


def _cheapest_surface(
    view: Overview, cost: Image, guide_mm: Image, offsets_mm: Image, prior: Image
) -> Image:
    """Choose an offset from `guide_mm` for each column, so that neighbours agree."""
    from lobule.kernels.surface import cheapest_paths

    slice_mm, row_mm, column_mm = view.grid.spacing_mm
    rows = np.clip((guide_mm[..., None] + offsets_mm) / row_mm, 0, cost.shape[1] - 1)
    low, columns = rows.astype(int), cost.transpose(0, 2, 1)
    near, far = (np.take_along_axis(columns, at, 2) for at in (low, np.ceil(rows).astype(int)))
    costs = near + (far - near) * (rows - low) + prior

    def along(costs: Image, run_mm: float) -> Image:
        slopes = np.arange(3) * row_mm / run_mm
        steps = _STIFFNESS * (slopes + slopes**2)
        return cheapest_paths(np.ascontiguousarray(costs, np.float32), steps.astype(np.float32))

    across = along(costs, column_mm)
    upward = along(costs.transpose(1, 0, 2), slice_mm).transpose(1, 0, 2)
    total = along(0.25 * upward + costs, column_mm)
    total += along((0.25 * across + costs).transpose(1, 0, 2), slice_mm).transpose(1, 0, 2)
    return guide_mm + ndimage.median_filter(offsets_mm[total.argmin(axis=2)], 5, mode="nearest")
