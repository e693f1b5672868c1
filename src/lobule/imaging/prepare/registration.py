"""Registration: finding where the tissue of one image lies in another phase, series or visit.

The fixed image is cut into cells of about 4 x 4 x 4 voxels. Each cell is compared with the moving
image by correlation, which ignores brightness and contrast. So enhancement, the coil's gain and
another weighting are not mistaken for motion.

Each cell gives an estimate of its own displacement, weighted by how well it correlates. The warp is
updated by a Gaussian mean of those estimates, which is too wide to squeeze a lesion. This is
repeated, from coarse voxels to fine ones.
"""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import lru_cache

import numpy as np
from numpy.typing import NDArray

from lobule import kernels
from lobule.core import Grid, Volume
from lobule.imaging.coarse import Coarse, Image, blur
from lobule.imaging.prepare.warp import Warp, sample

_CELL_VOXELS = 4
_CACHED_CELLS = 256  # so many stay in the processor's cache
_BLUR_VOXELS = 0.4
# Added to each cell's 1 - r2, so that a few perfect matches cannot outweigh all the other cells.
_UNEXPLAINED = 0.02
# The weight of a second mean, three times as wide, that fills in where the cells show no pattern.
_WIDER = 0.03
_SETTLED_VOXELS = 0.02
_UPPER = np.triu_indices(3)


@dataclass(frozen=True)
class Level:
    """One stage of a registration: up to `steps` updates on voxels of `voxel_mm`.

    Each update is smoothed by a Gaussian with an SD of `stiffness_mm`. If that is None, the updates
    are rigid.
    """

    voxel_mm: float
    stiffness_mm: float | None
    steps: int


class Pyramid:
    """An image, and smoothed copies of it on coarser voxels, each made from the one before."""

    def __init__(self, volume: Volume, voxels_mm: Sequence[float]) -> None:
        self.at: dict[float, Volume] = {}
        for voxel_mm in sorted(set(voxels_mm)):
            coarse = Coarse(volume.grid, voxel_mm)
            volume = Volume(coarse.shrink(volume.array), coarse.grid)
            smooth = blur(volume.array, volume.grid, _BLUR_VOXELS * voxel_mm)
            self.at[voxel_mm] = Volume(smooth, volume.grid)


class Cells:
    """The cells of a fixed image that lie in a `region`, ready to be compared with another image.

    With `any_contrast`, what is bright in one image may be dark in the other.
    """

    def __init__(
        self, fixed: Volume, voxel_mm: float, region: Volume | None, any_contrast: bool
    ) -> None:
        grid, self.any_contrast = fixed.grid, any_contrast
        self.voxel_mm = voxel_mm
        size = np.rint(_CELL_VOXELS * voxel_mm / np.array(grid.spacing_mm)).astype(int)
        size = np.minimum(np.maximum(size, 3), grid.shape)
        shape = grid.shape // size
        first = (grid.shape - shape * size) // 2
        steps = (grid.affine[:3, :3] * size).T
        self.lattice = Grid.from_axes(shape, grid.to_patient(first + (size - 1) / 2), steps)
        places = self.lattice.centers_mm()
        share = (
            np.ones(len(places)) if region is None else sample(region.array, region.grid, places)
        )
        self.index = np.flatnonzero(share > 0.05)
        self.places, self.share = places[self.index], share[self.index].astype(np.float32)

        within = np.indices(size).reshape(3, -1)
        corners = first + np.transpose(np.unravel_index(self.index, shape)) * size
        self._offsets = (within - (size[:, None] - 1) / 2) / size[:, None]

        padded = np.pad(fixed.array, 1, mode="edge")
        strides = np.array(padded.strides) // padded.itemsize
        starts, n = (corners + 1) @ strides, len(corners)
        self.brightness, self.contrast = np.empty((2, n), np.float32)
        self._design = np.empty((n, 4, within.shape[1]), np.float32)
        per_mm = np.linalg.inv(2 * grid.affine[:3, :3]).T.astype(np.float32)
        for start in range(0, n, _CACHED_CELLS):
            batch = slice(start, start + _CACHED_CELLS)
            voxels = starts[batch, None] + strides @ within
            values = padded.take(voxels)
            ahead, behind = (padded.take(voxels[:, None] + s * strides[:, None]) for s in (1, -1))
            self.brightness[batch], self.contrast[batch] = values.mean(axis=1), values.std(axis=1)
            self._design[batch] = _design(values, ahead + behind, per_mm @ (ahead - behind))
        self._sharpness = self._design[:, 1:] @ self._design[:, 1:].transpose(0, 2, 1)

    def compare(self, moving: Volume, warp: Warp) -> tuple[Image, Image]:
        """Return each cell's correlation with the warped moving image, and its slope per mm.

        The warp must be on `lattice`. A cell that it takes outside the moving image gets 0.
        """
        field = warp.field_mm
        parts = [field, *(_slope(field, axis) for axis in (1, 2, 3))]
        local = np.stack([part.reshape(3, -1).take(self.index, axis=1) for part in parts], axis=1)
        local[:, 0] += self.places.T - moving.grid.affine[:3, 3:]
        local[:, 1:] += self.lattice.affine[:3, :3, None]
        to_index = np.linalg.inv(moving.grid.affine[:3, :3]).astype(np.float32)
        local = (to_index @ local.reshape(3, -1)).reshape(local.shape)
        values = kernels.warping.sample_cells(moving.array, np.moveaxis(local, 2, 0), self._offsets)
        fit = (self._design @ _unit(values, out=values)[0][..., None])[..., 0]
        shape = np.array(moving.grid.shape)[:, None]
        fit[(np.abs(2 * local[:, 0] + 1 - shape) > shape).any(axis=0)] = 0
        if not self.any_contrast:
            fit[fit[:, 0] < 0] = 0
        return fit[:, 0], fit[:, 1:]

    def refine(self, moving: Volume, start: Warp, level: Level) -> Warp:
        """Improve a warp by Gauss-Newton steps."""
        warp = start.on(self.lattice)
        for _ in range(level.steps if len(self.index) else 0):
            r, slope = self.compare(moving, warp)
            weight = self.share * r / (1 + _UNEXPLAINED - r**2)
            firmness, pull = (weight * r)[:, None, None] * self._sharpness, -weight[:, None] * slope
            if level.stiffness_mm is None:
                step = self._rigid_step(firmness, pull)
            else:
                step = self._smooth_step(firmness, pull, level.stiffness_mm)
            step = step.clip(-self.voxel_mm, self.voxel_mm)
            warp = Warp(self.lattice, warp.field_mm + step)
            if np.abs(step.reshape(3, -1)[:, self.index]).max() < _SETTLED_VOXELS * self.voxel_mm:
                break
        return warp

    def gain(self, moving: Volume, warp: Warp, sigma_mm: float) -> Image:
        """Return how much a warp reduces the mismatch around each cell, as the log of a ratio."""
        before, after = (
            np.log(1 + _UNEXPLAINED - self.compare(moving, each.on(self.lattice))[0] ** 2)
            for each in (Warp.shift((0, 0, 0)), warp)
        )
        return next(self.spread((self.share * (before - after))[:, None], sigma_mm))[0]

    def spread(self, values: Image, *sigmas_mm: float) -> Iterator[Image]:
        """Yield Gaussian sums of (cell, n) values over the lattice, as (n, slice, row, column)."""
        full = np.zeros((values.shape[1], *self.lattice.shape), np.float32)
        full.reshape(len(full), -1)[:, self.index] = values.T
        for sigma_mm in sigmas_mm:
            sizes = zip(self.lattice.shape, self.lattice.spacing_mm, strict=True)
            across, down, along = (_bell(n, mm, sigma_mm) for n, mm in sizes)
            planes = (down @ (full @ along)).reshape(*full.shape[:2], -1)
            yield (across @ planes).reshape(full.shape)

    def _smooth_step(self, firmness: Image, pull: Image, stiffness_mm: float) -> Image:
        said = np.concatenate([firmness[:, *_UPPER], pull], axis=1)
        near, wide = self.spread(said, stiffness_mm, 3 * stiffness_mm)
        sums = near + _WIDER * wide
        (a, b, c, d, e, f), right = sums[:6].astype(np.float64), sums[6:]
        trace = a + d + f
        a, d, f = (x + (0.02 * trace + 1e-3 * trace.max() + 1e-12) for x in (a, d, f))
        # By Cramer's rule, for the symmetric matrix whose upper half is a to f.
        p, q, r, s = d * f - e * e, e * c - b * f, b * e - d * c, c * b - e * a
        inverse = (p, q, r), (q, f * a - c * c, s), (r, s, a * d - b * b)
        step = [x * right[0] + y * right[1] + z * right[2] for x, y, z in inverse]
        return (step / (p * a + q * b + r * c)).astype(np.float32)

    def _rigid_step(self, firmness: Image, pull: Image) -> Image:
        arms = (
            self.lattice.centers_mm() - self.places.mean(axis=0)
        ) / 50  # scaled so that a rotation counts about as much as a shift in mm
        turns = np.cross(np.eye(3), arms[:, None]).transpose(0, 2, 1)
        moves = np.concatenate([np.broadcast_to(np.eye(3), turns.shape), turns], axis=2)
        own = moves[self.index]
        matrix = own.reshape(-1, 6).T @ (firmness @ own).reshape(-1, 6)
        matrix += np.eye(6) * (1e-3 * np.trace(matrix) + 1e-12)
        amounts = np.linalg.solve(matrix, own.reshape(-1, 6).T @ pull.ravel())
        return (moves @ amounts).T.reshape(3, *self.lattice.shape).astype(np.float32)


class Reference:
    """A fixed image to which others are registered, using only the cells in `region`.

    `region` holds weights from 0 to 1, on any grid.
    """

    def __init__(
        self,
        fixed: Pyramid,
        levels: Sequence[Level],
        region: Volume | None = None,
        *,
        any_contrast: bool = False,
    ) -> None:
        self.levels = levels
        self.cells = {mm: Cells(image, mm, region, any_contrast) for mm, image in fixed.at.items()}

    def match(self, moving: Pyramid, start: Warp | None = None) -> Warp:
        """Return the warp from the fixed image to the moving one."""
        warp = start or Warp.shift((0, 0, 0))
        for level in self.levels:
            warp = self.cells[level.voxel_mm].refine(moving.at[level.voxel_mm], warp, level)
        return warp

    def agreement(self, moving: Pyramid, warp: Warp, voxel_mm: float, power: float = 0.5) -> float:
        """Return the cells' mean r2 through a warp, weighted by their contrast to a `power`."""
        cells = self.cells[voxel_mm]
        if not len(cells.index):
            return 0.0
        r, _ = cells.compare(moving.at[voxel_mm], warp.on(cells.lattice))
        weights = cells.share * (cells.contrast / (cells.contrast.max() + 1e-20)) ** power
        return float(weights @ r**2 / (weights.sum() + 1e-20))


def _design(values: Image, beside: Image, slopes: Image) -> Image:
    """Return each cell's pattern and its change per mm of shift, as (cell, 4, voxel).

    `beside` sums each voxel's two neighbours along each axis. The part of the `slopes` that a
    change of brightness, contrast or blur could also explain is removed from them. Blur matters
    because both interpolation and movement cause it.
    """
    pattern, norms = _unit(values)
    basis = pattern[:, None]
    for curvature in beside.transpose(1, 0, 2) - 2 * values:
        own = _less(curvature[:, None], basis)[:, 0]
        basis = np.concatenate([basis, _unit(own)[0][:, None]], axis=1)
    return np.concatenate([pattern[:, None], _less(slopes / norms[:, None], basis)], axis=1)


def _unit(values: Image, out: Image | None = None) -> tuple[Image, Image]:
    """Return each row less its mean and scaled to length 1, and those lengths."""
    means = values.mean(axis=1, keepdims=True)
    values = np.subtract(values, means, out=out)
    norms = np.sqrt(np.einsum("ij,ij->i", values, values))[:, None] + 1e-3 * np.abs(means) + 1e-20
    return np.divide(values, norms, out=values), norms


def _less(patterns: Image, basis: Image) -> Image:
    """Remove from (cell, n, voxel) patterns their means, and their parts along a unit basis."""
    patterns = patterns - patterns.mean(axis=2, keepdims=True)
    return patterns - (patterns @ basis.transpose(0, 2, 1)) @ basis


def _slope(array: NDArray[np.floating], axis: int) -> Image:
    return np.gradient(array, axis=axis) if array.shape[axis] > 1 else np.zeros_like(array)


@lru_cache(64)
def _bell(n: int, step_mm: float, sigma_mm: float) -> Image:
    """Return the matrix that smooths a line of `n` cells."""
    distances_mm = np.subtract.outer(*[np.arange(n) * step_mm] * 2).astype(np.float32)
    bell = np.exp(-0.5 * np.minimum(np.abs(distances_mm) / sigma_mm, 5) ** 2)
    return (bell / bell[len(bell) // 2].sum()).astype(np.float32)
