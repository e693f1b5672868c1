"""Image filters: undecimated wavelets, Laplacian of Gaussian and mean.

Each filter returns its response in one `window` of the image, and reads only what that needs. It
works in float64. A voxel without a value (NaN) takes its nearest neighbour's for the filtering.
"""

import math
from collections import Counter
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import cache
from itertools import permutations, product
from typing import Any, Literal, Protocol, runtime_checkable

import numpy as np
from numpy.typing import NDArray

from lobule import kernels
from lobule.core import Grid, Volume, Window
from lobule.errors import InputError, Undefined

Boundary = Literal["mirror", "nearest", "periodic", "zero"]
"""What lies beyond the image. "mirror" repeats the edge voxel."""

Taps = tuple[float, ...]

_SCIPY_MODES = {"mirror": "reflect", "nearest": "nearest", "periodic": "wrap", "zero": "constant"}
_MAX_RADIUS = 256  # voxels
_ROUNDING = 1e-11  # of the image's magnitude: wavelet taps are tabulated no better
_RECURSIVE_REACH = 16  # sigmas, beyond which a recursive Gaussian's tail is below float32


def without_gaps(block: NDArray[np.float64]) -> NDArray[np.float64]:
    """Return `block` itself, or a copy in which each NaN or infinity has the nearest value."""
    if math.isfinite(block.min()) and math.isfinite(block.max()):
        return block
    from scipy.ndimage import distance_transform_edt

    unknown = ~np.isfinite(block)
    if unknown.all():
        raise Undefined("the region holds no voxel with a value")
    nearest = distance_transform_edt(unknown, return_distances=False, return_indices=True)
    return block[tuple(nearest)]


def wavelet_bands(
    image: NDArray[Any],
    window: Window,
    inside: NDArray[np.bool_],
    *,
    wavelet: str = "coif1",
    planar: bool = False,
) -> dict[str, NDArray[np.float64]]:
    """Return every first-level undecimated sub-band at the voxels of `image[window][inside]`.

    A band's letters say whether it is low or high along columns, rows and slices (x, y, z), as
    in "HLL"; a `planar` transform has two. As in PyRadiomics the image is periodic, once an odd
    axis has gained a copy of its first voxel. A band that varies by rounding alone is constant.
    """
    taps = _taps(wavelet, 1)
    through_plane = ((1.0,), (1.0,)) if planar else taps
    wanted = [
        range(part.start - (len(low) - 1) // 2, part.stop + len(low) // 2)
        for part, (low, _) in zip(window, (through_plane, taps, taps), strict=True)
    ]
    sizes = list(zip(wanted, image.shape, strict=True))
    if all(part.start >= 0 and part.stop <= n for part, n in sizes):
        block = image[tuple(slice(part.start, part.stop) for part in wanted)]
    else:
        block = image[np.ix_(*(np.array(part) % (n + n % 2) % n for part, n in sizes))]
    block = block.astype(np.float64, order="C")
    if image.dtype.kind == "f":
        block = without_gaps(block)
    corners = np.zeros(block.shape, bool)
    corners[tuple(map(slice, inside.shape))] = inside
    bands = kernels.wavelet.sub_bands(
        block, np.flatnonzero(corners).view(np.uint64), taps, through_plane
    )
    noise = _ROUNDING * float(np.abs(bands[0, :: bands.shape[1] // 64 + 1]).max())
    for band in bands:
        if abs(band[0] - band[band.size // 2]) <= noise and np.ptp(band) <= noise:
            band[:] = band[0] if abs(band[0]) > noise else 0
    return dict(zip(band_names(planar), bands[:: 1 + planar], strict=True))


@cache
def band_names(planar: bool = False) -> tuple[str, ...]:
    return tuple("".join(letters) for letters in product("LH", repeat=3 - planar))


@cache
def _taps(wavelet: str, level: int) -> tuple[Taps, ...]:
    """Return the low and the high pass, with holes between their taps above level 1."""
    import pywt

    try:
        bank = pywt.Wavelet(str(wavelet))
    except (ValueError, TypeError):
        raise InputError(
            f"There is no discrete wavelet {wavelet!r}. Use a PyWavelets name, such as coif1, "
            "db2, sym4 or haar."
        ) from None
    taps = np.zeros((2, bank.dec_len, 2 ** (level - 1)))
    taps[..., 0] = bank.dec_lo, bank.dec_hi
    return tuple(map(tuple, taps.reshape(2, -1).tolist()))


def wavelet_reach(wavelet: str, level: int = 1) -> int:
    """Return how many voxels away a sub-band of this level still looks."""
    return len(_taps(wavelet, 1)[0]) // 2 * (2**level - 1)


@runtime_checkable
class Filter(Protocol):
    """One of IBSI's convolutional filters. Its text names it in the feature dictionary."""

    def reach(self, spacing_mm: Sequence[float]) -> int | None:
        """Return how many voxels away it looks, or None if it wraps around the image."""

    def response(self, volume: Volume, window: Window) -> NDArray[np.float64]: ...


@dataclass(frozen=True, kw_only=True)
class Wavelet:
    """One undecimated sub-band, such as "HHL", or "HL" within slices.

    With `rotations`, it is the mean over the 24 right-angle turns of the filter (4 within slices).
    """

    band: str
    wavelet: str = "coif1"
    level: int = 1
    rotations: bool = False
    boundary: Boundary = "mirror"

    def __post_init__(self) -> None:
        if self.band not in (*band_names(), *band_names(planar=True)):
            raise InputError(f"A band is two or three letters L or H, like HHL; got {self.band!r}.")
        if self.level not in (1, 2, 3):
            raise InputError(f"A wavelet's level is 1, 2 or 3; got {self.level!r}.")
        wavelet_reach(self.wavelet)

    def __str__(self) -> str:
        turned = ", averaged over rotations" if self.rotations else ""
        return f"the {self.wavelet} sub-band {self.band} of level {self.level}{turned}"

    def reach(self, spacing_mm: Sequence[float]) -> int | None:
        return None if self.boundary == "periodic" else wavelet_reach(self.wavelet, self.level)

    def response(self, volume: Volume, window: Window) -> NDArray[np.float64]:
        from scipy.ndimage import convolve1d

        planar, reach = len(self.band) == 2, wavelet_reach(self.wavelet, self.level)
        margins = (0 if planar else reach, reach, reach)
        source, inner = _surroundings(volume.grid, window, margins, self.boundary)
        image = without_gaps(volume.array[source].astype(np.float64))
        turns = Counter(self._turns(planar))
        total = np.zeros(image[inner].shape)
        for turn, repeats in turns.items():
            block = image
            for axis, (letter, sign) in zip((2, 1, 0), turn, strict=False):
                block = np.moveaxis(block, axis, 0)[::sign]
                for level in range(1, self.level + 1):
                    taps = _taps(self.wavelet, level)[level == self.level and letter == "H"]
                    block = convolve1d(block, taps, 0, mode=_SCIPY_MODES[self.boundary])
                block = np.moveaxis(block[::sign][inner[axis]], 0, axis)
            total += repeats * block
        return total / turns.total()

    def _turns(self, planar: bool) -> Iterator[tuple[tuple[str, int], ...]]:
        """Yield, for each proper rotation, the letter and the direction along x, y and z."""
        n = 3 - planar
        for order, signs in product(permutations(range(n)), product((1, -1), repeat=n)):
            if np.linalg.det(np.eye(n)[list(order)] * signs) > 0:
                yield tuple((self.band[axis], signs[axis]) for axis in order)
            if not self.rotations:
                return


def _surroundings(
    grid: Grid, window: Window, reach: Sequence[int], boundary: Boundary
) -> tuple[Window, Window]:
    """Return the part of the image that `window`'s response depends on, and the window in it."""
    source = tuple(
        slice(0, n) if boundary == "periodic" and (part.start == 0 or part.stop == n) else part
        for part, n in zip(grid.widen(window, reach), grid.shape, strict=True)
    )
    return source, within(window, source)


def within(window: Window, outer: Window) -> Window:
    """Return `window` as a part of `array[outer]`."""
    return tuple(
        slice(part.start - whole.start, part.stop - whole.start)
        for part, whole in zip(window, outer, strict=True)
    )


@dataclass(frozen=True, kw_only=True)
class Mean:
    """The mean of a cube, or a `planar` square, with an odd `size` in voxels."""

    size: int = 3
    planar: bool = False
    boundary: Boundary = "mirror"

    def __post_init__(self) -> None:
        if self.size not in range(1, 2 * _MAX_RADIUS, 2):
            raise InputError(f"A mean filter's size is an odd number of voxels; got {self.size!r}.")

    def __str__(self) -> str:
        return f"the {3 - self.planar}D mean over {self.size} voxels a side"

    def reach(self, spacing_mm: Sequence[float]) -> int | None:
        return None if self.boundary == "periodic" else self.size // 2

    def response(self, volume: Volume, window: Window) -> NDArray[np.float64]:
        taps = [np.ones(1 if self.planar else self.size), np.ones(self.size), np.ones(self.size)]
        return _separable(volume, window, taps, self.boundary) / self.size ** (3 - self.planar)


@dataclass(frozen=True, kw_only=True)
class LaplacianOfGaussian:
    """IBSI's Laplacian of Gaussian: its formula, sampled out to 4 sigma.

    Its unit is the image's, per pixel area.
    """

    sigma_mm: float
    planar: bool = False
    boundary: Boundary = "mirror"

    def __post_init__(self) -> None:
        if not 0 < self.sigma_mm < math.inf:
            raise InputError(f"sigma_mm must be above 0; got {self.sigma_mm!r}.")

    def __str__(self) -> str:
        return f"the {3 - self.planar}D Laplacian of Gaussian at {self.sigma_mm:g} mm"

    def reach(self, spacing_mm: Sequence[float]) -> int | None:
        return None if self.boundary == "periodic" else self._radius(min(spacing_mm))

    def response(self, volume: Volume, window: Window) -> NDArray[np.float64]:
        axes, spacing = range(self.planar, 3), volume.grid.spacing_mm
        smooth, curved = [np.ones(1)] * 3, [np.ones(1)] * 3
        for axis in axes:
            sigma, radius = self.sigma_mm / spacing[axis], self._radius(spacing[axis])
            squares = (np.arange(-radius, radius + 1) / sigma) ** 2
            smooth[axis] = np.exp(-squares / 2) / (sigma * math.sqrt(2 * math.pi))
            curved[axis] = smooth[axis] * (squares - 1) * spacing[1] * spacing[2] / self.sigma_mm**2
        terms = ([*smooth[:axis], curved[axis], *smooth[axis + 1 :]] for axis in axes)
        return np.sum([_separable(volume, window, taps, self.boundary) for taps in terms], axis=0)

    def _radius(self, spacing_mm: float) -> int:
        if 4 * self.sigma_mm > _MAX_RADIUS * spacing_mm:
            raise InputError(f"The filter reaches over {_MAX_RADIUS} voxels. Lower sigma_mm.")
        return math.floor(4 * self.sigma_mm / spacing_mm + 0.5)


def recursive_laplacian_of_gaussian(
    volume: Volume, window: Window, sigma_mm: float
) -> NDArray[np.float64]:
    """Return PyRadiomics' Laplacian of Gaussian: ITK's recursive filter, times sigma squared.

    Its tails are long. So these are the nine passes of `LaplacianRecursiveGaussian`, in its order
    and with its rounding, but each keeps only the window's part of its axis for the next.
    """
    import SimpleITK as sitk

    if min(volume.grid.shape) < 4:
        raise Undefined("the Laplacian of Gaussian needs 4 voxels along each axis")
    spacing = volume.grid.spacing_mm
    reach = [max(math.ceil(_RECURSIVE_REACH * sigma_mm / mm), 4) for mm in spacing]
    source, inner = _surroundings(volume.grid, window, reach, "nearest")
    image = sitk.GetImageFromArray(without_gaps(volume.array[source].astype(np.float64)))
    image.SetSpacing(spacing[::-1])
    total = np.zeros([part.stop - part.start for part in window], np.float32)
    for curved in range(3):  # ITK's axes, columns first
        block = image
        for axis in dict.fromkeys((curved, 0, 1, 2)):
            block = sitk.RecursiveGaussian(block, sigma_mm, True, 2 * (axis == curved), axis)
            block = block[(slice(None),) * axis + (inner[2 - axis],)]
        total += sitk.GetArrayViewFromImage(block) / np.float64(spacing[2 - curved] ** 2)
    return total.astype(np.float64)


def _separable(
    volume: Volume, window: Window, taps: Sequence[NDArray[np.float64]], boundary: Boundary
) -> NDArray[np.float64]:
    from scipy.ndimage import correlate1d

    source, inner = _surroundings(volume.grid, window, [each.size // 2 for each in taps], boundary)
    block = without_gaps(volume.array[source].astype(np.float64))
    for axis, weights in enumerate(taps):
        block = correlate1d(block, weights, axis, mode=_SCIPY_MODES[boundary])
    return block[inner]
