"""Where voxels lie in the patient."""

import math
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from itertools import permutations, product
from typing import Any, Literal, Self

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule.errors import GridError

Window = tuple[slice, ...]
"""A block of a grid: one slice, with explicit ends, per axis."""

Plane = Literal["sagittal", "coronal", "axial"]

_PLANES: tuple[Plane, ...] = ("sagittal", "coronal", "axial")
# The patient directions (LPS) in which slice, row and column grow when a plane is upright.
_UPRIGHT = {
    "sagittal": ((1, 0, 0), (0, 0, -1), (0, 1, 0)),
    "coronal": ((0, 1, 0), (0, 0, -1), (1, 0, 0)),
    "axial": ((0, 0, 1), (0, 1, 0), (1, 0, 0)),
}
_ENDS = ("RL", "AP", "IS")  # where each patient axis comes from and goes to
_SAME_PLACE_VOXELS = 0.02  # files round their geometry; DICOM may keep only a few decimals
_MAX_SHEAR = 0.01  # the cosine between two axes


def voxel_window(voxel: ArrayLike) -> Window:
    """Return the window of the one voxel nearest to an index."""
    return tuple(slice(i, i + 1) for i in np.rint(voxel).astype(int).tolist())


@dataclass(frozen=True, eq=False)
class Grid:
    """A lattice of voxel centres in patient space.

    `affine` takes (slice, row, column, 1) to LPS millimetres: x grows to the patient's left,
    y to the back and z to the head.

    >>> grid = Grid.from_spacing((10, 20, 30), (2, 1, 0.5))
    >>> grid.to_patient((1, 2, 4))
    array([2., 2., 2.])
    """

    shape: tuple[int, ...]
    affine: NDArray[np.float64]
    frame_of_reference: str | None = field(default=None, repr=False)

    def __post_init__(self) -> None:
        affine = np.array(self.affine, dtype=np.float64)
        affine.flags.writeable = False
        object.__setattr__(self, "affine", affine)
        object.__setattr__(self, "shape", tuple(int(n) for n in self.shape))
        if len(self.shape) != 3 or min(self.shape) < 1:
            raise GridError(f"A grid has slices, rows and columns; got the shape {self.shape}.")
        if affine.shape != (4, 4) or not np.isfinite(affine).all() or min(self.spacing_mm) <= 0:
            raise GridError("The image's spacing is zero or not a number. Export it again.")
        if np.abs(self.directions.T @ self.directions - np.eye(3)).max() > _MAX_SHEAR:
            raise GridError(
                "The image's axes are not at right angles. Resample it to an orthogonal grid."
            )

    @classmethod
    def from_axes(
        cls,
        shape: Sequence[int],
        origin_mm: ArrayLike,
        steps_mm: ArrayLike,
        frame_of_reference: str | None = None,
    ) -> Self:
        """Build a grid from its first voxel and its slice, row and column steps, all in LPS."""
        affine = np.eye(4)
        affine[:3, :3] = np.transpose(steps_mm)
        affine[:3, 3] = origin_mm
        return cls(tuple(shape), affine, frame_of_reference)

    @classmethod
    def from_spacing(cls, shape: Sequence[int], spacing_mm: Sequence[float]) -> Self:
        """Build an upright axial grid at the origin, for arrays that come without a position."""
        spacing = np.asarray(spacing_mm, dtype=float)
        if spacing.shape != (3,) or not (spacing > 0).all():
            raise GridError(
                f"spacing_mm needs three positive numbers (slice, row, column); got {spacing_mm}."
            )
        return cls.from_axes(shape, (0, 0, 0), np.array(_UPRIGHT["axial"]) * spacing[:, None])

    @cached_property
    def spacing_mm(self) -> tuple[float, ...]:
        """The distances between slices, rows and columns."""
        return tuple(np.linalg.norm(self.affine[:3, :3], axis=0).tolist())

    @property
    def directions(self) -> NDArray[np.float64]:
        """The unit vectors of the slice, row and column axes, as columns."""
        return self.affine[:3, :3] / self.spacing_mm

    @property
    def whole(self) -> Window:
        """The window that holds every voxel."""
        return tuple(slice(0, n) for n in self.shape)

    @property
    def voxel_mm3(self) -> float:
        return math.prod(self.spacing_mm)

    @property
    def patient_axes(self) -> tuple[int, ...]:
        """The patient axis (0 is x) that each array axis follows most closely."""
        closeness = np.abs(self.directions)
        return max(permutations(range(3)), key=lambda axes: closeness[axes, range(3)].sum())

    @property
    def plane(self) -> Plane:
        """The acquired plane: the one across the coarsest axis, and axial on a tie."""
        spacing = dict(zip(self.patient_axes, self.spacing_mm, strict=True))
        coarsest = max(spacing.values())
        return _PLANES[max(axis for axis, mm in spacing.items() if mm > coarsest * 0.999)]

    @property
    def sides(self) -> list[str]:
        """The patient's directions at a slice's top, bottom, left and right."""
        axes = self.patient_axes
        ends = (_ENDS[axes[i]][:: int(np.sign(self.directions[axes[i], i]))] for i in (1, 2))
        return [side for pair in ends for side in pair]

    def to_patient(self, indices: ArrayLike) -> NDArray[np.float64]:
        """Return the LPS millimetres of (..., 3) voxel indices."""
        return np.asarray(indices) @ self.affine[:3, :3].T + self.affine[:3, 3]

    def to_index(self, points_mm: ArrayLike) -> NDArray[np.float64]:
        """Return the fractional voxel indices of (..., 3) LPS points."""
        return (np.asarray(points_mm) - self.affine[:3, 3]) @ np.linalg.inv(self.affine[:3, :3]).T

    def centers_mm(self) -> NDArray[np.float64]:
        """Return the LPS millimetres of every voxel, as (n, 3)."""
        return self.to_patient(np.indices(self.shape).reshape(3, -1).T)

    def covers(self, points_mm: ArrayLike) -> NDArray[np.bool_]:
        """Say which of (..., 3) LPS points lie in a voxel."""
        index = self.to_index(points_mm)
        return ((index >= -0.5) & (index < np.array(self.shape) - 0.5)).all(axis=-1)

    def corners(self) -> NDArray[np.int64]:
        """Return the indices of the eight corner voxels."""
        return np.array(list(product(*((0, n - 1) for n in self.shape))))

    def matches(self, other: "Grid") -> bool:
        """Say whether both grids put every voxel in the same place, up to rounding."""
        return self is other or (self.shape == other.shape and self._holds(other, np.eye(4)))

    def widen(self, window: Window, margin: int | Sequence[int]) -> Window:
        """Return `window` grown by `margin` voxels on each side, as far as the grid reaches."""
        margins = np.broadcast_to(margin, 3).tolist()
        return tuple(
            slice(max(part.start - extra, 0), min(part.stop + extra, size))
            for part, extra, size in zip(window, margins, self.shape, strict=True)
        )

    def widen_mm(self, window: Window, margin_mm: ArrayLike) -> Window:
        """Return `window` grown by at least `margin_mm`, as far as the grid reaches."""
        margin = np.ceil(np.divide(margin_mm, self.spacing_mm)).astype(int)
        return self.widen(window, margin.tolist())

    def crop(self, window: Window) -> "Grid":
        """Return the grid of `array[window]`."""
        ranges = [range(n)[part] for part, n in zip(window, self.shape, strict=True)]
        return Grid.from_axes(
            [len(axis) for axis in ranges],
            self.to_patient([axis.start for axis in ranges]),
            (self.affine[:3, :3] * [axis.step for axis in ranges]).T,
            self.frame_of_reference,
        )

    def upright(self, plane: Plane | None = None) -> "Grid":
        """Return the same voxels, flipped and permuted to the fixed axes of `plane`.

        Axial: slices towards the head, rows to the back, columns to the patient's left.
        Sagittal: slices to the left, rows to the feet, columns to the back.
        Coronal: slices to the back, rows to the feet, columns to the left.
        The default is the acquired plane. The result does not depend on the storage order.
        """
        wanted = np.array(_UPRIGHT[plane or self.plane])
        order = [self.patient_axes.index(axis) for axis in np.abs(wanted).argmax(axis=1)]
        steps = self.affine[:3, order].T
        signs = np.sign((steps * wanted).sum(axis=1))
        shape = np.take(self.shape, order)
        origin = self.affine[:3, 3] + ((signs < 0) * (shape - 1)) @ steps
        return Grid.from_axes(
            shape.tolist(), origin, steps * signs[:, None], self.frame_of_reference
        )

    def view(self, array: NDArray[Any], target: "Grid") -> NDArray[Any]:
        """Return, without copying, a (..., slice, row, column) array of this grid on `target`.

        `target` must be a flip, permutation or crop of this grid: nothing is resampled.
        """
        mapping = np.rint(np.linalg.solve(self.affine, target.affine)).astype(int)
        turn, first = mapping[:3, :3], mapping[:3, 3]
        last = first + turn @ (np.array(target.shape) - 1)
        low, high = np.minimum(first, last), np.maximum(first, last) + 1
        if not (
            np.array_equal(turn.T @ turn, np.eye(3))
            and (low >= 0).all()
            and (high <= self.shape).all()
            and self._holds(target, mapping)
        ):
            raise GridError("The two grids do not share their voxels. Resample one onto the other.")
        block = array[..., low[0] : high[0], low[1] : high[1], low[2] : high[2]]
        block = np.flip(block, tuple(axis - 3 for axis in range(3) if turn[axis].sum() < 0))
        return np.moveaxis(block, np.abs(turn).argmax(axis=0) - 3, (-3, -2, -1))

    def window_of(self, part: "Grid") -> Window:
        """Return the block of this grid that a flip, permutation or crop of it covers."""
        corners = np.rint(self.to_index(part.to_patient(part.corners()))).astype(int)
        return tuple(map(slice, corners.min(axis=0).tolist(), (corners.max(axis=0) + 1).tolist()))

    def shares_voxels(self, other: "Grid") -> bool:
        """Say whether `other` is a flip, permutation or crop of this grid."""
        try:
            self.view(np.broadcast_to(False, self.shape), other)
        except GridError:
            return False
        return True

    def _holds(self, other: "Grid", mapping: NDArray[Any]) -> bool:
        """Say whether `mapping` takes the indices of `other` to the same places on this grid."""
        corners = other.corners()
        expected = corners @ mapping[:3, :3].T + mapping[:3, 3]
        error = self.to_index(other.to_patient(corners)) - expected
        return bool(np.abs(error).max() < _SAME_PLACE_VOXELS)


def covering(windows: Iterable[Window]) -> Window:
    """Return the smallest window that holds all of `windows`, or one voxel if there are none."""
    axes = list(zip(*windows, strict=True)) or [(slice(0, 1),)] * 3
    return tuple(slice(min(x.start for x in axis), max(x.stop for x in axis)) for axis in axes)


def relative(inner: Window, outer: Window) -> Window:
    """Return a window as it lies in the crop that `outer` makes."""
    return tuple(
        slice(part.start - whole.start, part.stop - whole.start)
        for part, whole in zip(inner, outer, strict=True)
    )
