"""The spectral-embedding active contour (after Agner et al. 2013), in three dimensions.

Each voxel's curve becomes three coordinates v. The contour then lowers its area, weighted by an
edge map g of v, less the log-likelihood of v under one Gaussian inside it and one outside.
"""

import numpy as np
from numpy.typing import NDArray

from lobule.core import Dce, Grid, Mask, Volume
from lobule.core.itk import to_sitk
from lobule.errors import Undefined
from lobule.imaging.boundary import largest_piece
from lobule.imaging.kinetics.curves import subtraction

Floats = NDArray[np.floating]

MAX_VOXELS = 10_000_000

_CHANNELS = 3
_LANDMARKS = 256
_CHUNK = 512  # voxels whose affinities are held at once
_RIDGE = 0.5  # added to the Gaussians' variances, or the inner one would cling to one habitat
_TOP_SPEED = 3.0  # the fastest voxel sets the level set's time step
_STEPS_PER_FIT = 10
_MAX_FITS = 20
_SETTLED = 1e-3  # the share of the box that still changes


def spectral_embedding(curves: Floats) -> Floats:
    """Return z-scores of the leading eigenvectors of the affinities of (voxel, phase) curves.

    The affinity is exp(-d^2 / 2 s^2), with s the root mean square of the distances d. It solves
    W v = lambda D v among evenly spread voxels, and Nystrom's formula extends v to the rest.
    """
    spread = np.sqrt(2 * curves.var(axis=0).sum())
    if not spread > 0:
        raise Undefined("all voxels of the box have the same curve")
    points = (curves - curves.mean(axis=0)) / spread
    # Ranks of enhancement spread the landmarks over the tissues, whatever the box's shape.
    order = np.argsort(points.sum(axis=1), kind="stable")
    marks = points[order[np.linspace(0, len(order) - 1, min(_LANDMARKS, len(order))).astype(int)]]
    halves = (marks**2).sum(axis=1) / 2
    affinity = np.exp(marks @ marks.T - halves - halves[:, None])
    roots = np.sqrt(affinity.sum(axis=1))
    values, vectors = np.linalg.eigh(affinity / np.outer(roots, roots))
    leading = np.flatnonzero(values > 1e-9)[-2::-1][:_CHANNELS]
    basis = vectors[:, leading] / roots[:, None]
    embedded = _weighted_means(points, marks, basis)
    return (embedded - embedded.mean(axis=0)) / embedded.std(axis=0)


def _weighted_means(points: Floats, marks: Floats, values: Floats) -> Floats:
    """Return, for each point, the mean of the marks' values, weighted by its affinity to them."""
    slopes = np.c_[marks, -(marks**2).sum(axis=1) / 2].astype(np.float32)
    values = np.c_[values, np.ones(len(values))].astype(np.float32)
    sums = np.empty((len(points), values.shape[1]))
    for start in range(0, len(points), _CHUNK):
        part = points[start : start + _CHUNK]
        weights = slopes @ np.vstack([part.T, np.ones(len(part))], dtype=np.float32)
        weights -= weights.max(axis=0)
        sums[start : start + _CHUNK] = np.exp(weights, out=weights).T @ values
    return sums[:, :-1] / sums[:, -1:]


def edge_map(channels: Floats, spacing: Floats) -> Floats:
    """Return 1 / (1 + l / mean l), with l the top eigenvalue of the channels' gradient tensor."""
    gradients = np.array([_gradient(each, spacing) for each in channels])
    top = np.array([_top_eigenvalue(part) for part in np.moveaxis(gradients, 2, 0)])
    return 1 / (1 + top / top.mean())


def _top_eigenvalue(gradients: Floats) -> Floats:
    """Solve the characteristic cubic of the tensors of (channel, axis, ...) gradients."""
    (a, b, c), (_, d, e), (_, _, f) = np.einsum("ci...,cj...->ij...", gradients, gradients)
    mean = (a + d + f) / 3
    a, d, f = a - mean, d - mean, f - mean
    spread = np.sqrt((a * a + d * d + f * f + 2 * (b * b + c * c + e * e)) / 6)
    determinant = a * (d * f - e * e) - b * (b * f - c * e) + c * (b * e - c * d)
    cosine = np.clip(determinant / (2 * spread**3 + 1e-300), -1, 1)
    return mean + 2 * spread * np.cos(np.arccos(cosine) / 3)


def spectral_contour(dce: Dce, start: Mask, smoothness: float) -> Mask:
    """Evolve `start` in a box of an exam. Return its largest piece, with each slice filled."""
    from scipy.ndimage import binary_fill_holes

    if start.array.size > MAX_VOXELS:
        raise Undefined(f"the contour takes a box of up to {MAX_VOXELS:,} voxels; draw it tighter")
    # Subtractions, because gland that is bright before contrast would otherwise pass for tumor.
    rise = subtraction(dce.array[0], dce.array[1:]).reshape(dce.n_post, -1).T.astype(float)
    embedded = spectral_embedding(np.nan_to_num(rise, posinf=0, neginf=0))
    spacing = np.divide(dce.grid.spacing_mm, min(dce.grid.spacing_mm))
    edges = edge_map(embedded.T.reshape(-1, *start.grid.shape), spacing)
    slope = _gradient(edges, spacing)
    inside = start.array
    for _ in range(_MAX_FITS):
        if inside.all() or not inside.any():
            break
        odds = _log_density(embedded, inside.ravel()) - _log_density(embedded, ~inside.ravel())
        inward = _gradient(inside.astype(float), spacing)
        inward /= np.linalg.norm(inward, axis=0) + 1e-3
        # The flow odds - mu (g curvature + grad g . normal), divided by g, has the same rest.
        speed = (odds.reshape(inside.shape) + smoothness * (slope * inward).sum(axis=0)) / edges
        before, inside = inside, _advance(inside, speed, smoothness, spacing)
        if np.mean(before != inside) < _SETTLED:
            break
    if not inside.any():
        raise Undefined("the contour shrank to nothing; give a mask")
    return Mask(np.array([binary_fill_holes(each) for each in largest_piece(inside)]), start.grid)


def _gradient(image: Floats, spacing: Floats) -> Floats:
    """Return the (axis, ...) derivatives of a Gaussian one pixel wide."""
    from scipy.ndimage import gaussian_filter

    sigmas = np.maximum(1 / spacing, 0.5)
    orders = np.eye(3, dtype=int)
    return np.array([gaussian_filter(image, sigmas, orders[a]) / spacing[a] for a in range(3)])


def _log_density(points: Floats, chosen: NDArray[np.bool_]) -> Floats:
    """Return the log density, less a constant, of the Gaussian fitted to the `chosen` points."""
    centered = points - points[chosen].mean(axis=0)
    own = centered[chosen]
    covariance = own.T @ own / len(own) + _RIDGE * np.eye(points.shape[1])
    distances = np.einsum("ni,ni->n", centered @ np.linalg.inv(covariance), centered)
    return -(distances + np.linalg.slogdet(covariance)[1]) / 2


def _advance(
    inside: NDArray[np.bool_], speed: Floats, smoothness: float, spacing: Floats
) -> NDArray[np.bool_]:
    """Move a region's surface outwards at `speed` less its curvature, by ITK's level set."""
    import SimpleITK as sitk

    def image(array: Floats) -> "sitk.Image":
        return to_sitk(
            Volume(array.astype(np.float32), Grid.from_spacing(array.shape, spacing.tolist()))
        )

    # This filter's speed is the distance of the feature image above the lower threshold.
    level = sitk.ThresholdSegmentationLevelSet(
        image(0.5 - inside),
        image(np.clip(speed, -_TOP_SPEED, _TOP_SPEED)),
        lowerThreshold=0,
        upperThreshold=4 * _TOP_SPEED,
        maximumRMSError=0,
        curvatureScaling=smoothness,
        numberOfIterations=_STEPS_PER_FIT,
    )
    return sitk.GetArrayViewFromImage(level) < 0
