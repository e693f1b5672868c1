"""The surface of a mask, by marching cubes (Lorensen and Cline 1987).

Each cube of eight voxel centres has a code, with bit 4 x slice + 2 x row + column set for each
corner inside. Vertices lie halfway between a voxel inside and one outside, so a cube's triangles
depend on its code alone, and area and volume follow from counting the codes.
"""

import math
from collections.abc import Iterator, Sequence
from functools import cache, cached_property, lru_cache
from itertools import pairwise

import numpy as np
from numpy.typing import NDArray

from lobule import kernels

Point = tuple[int, ...]  # in half voxels, from the cube's first corner
Triangle = tuple[Point, Point, Point]

_PYRADIOMICS_PIVOT = 0b0100_0000


class Mesh:
    """The surface of a 3D mask that is not empty. Crop the mask to its bounding box first.

    Where two voxels meet only along an edge, the `closed` surface keeps them apart. PyRadiomics
    joins them in some cubes and parts them in others, which leaves holes; `closed=False` gives its
    area and volume.

    >>> voxel = Mesh(np.ones((1, 1, 1), bool), (3, 2, 1))  # an octahedron
    >>> voxel.volume_mm3, voxel.area_mm2, voxel.diameter_mm()
    (1.0, 7.0, 3.0)
    """

    def __init__(
        self, mask: NDArray[np.bool_], spacing_mm: Sequence[float], *, closed: bool = True
    ) -> None:
        padded = np.zeros([n + 2 for n in mask.shape], np.uint8)
        padded[1:-1, 1:-1, 1:-1] = mask
        codes = padded.ravel()
        for step, weight in zip(padded.strides[::-1], (2, 4, 16), strict=True):
            codes = codes[:-step] + codes[step:] * np.uint8(weight)
        cubes = np.flatnonzero(codes + np.uint8(1) > 1)  # neither 0 nor 255
        self._sums, self._half_steps = kernels.mesh.march(codes, cubes, *padded.strides[:2])
        self._spacing = np.array(spacing_mm, dtype=float)
        self._voxel_mm3 = math.prod(spacing_mm)
        self._areas, self._terms = _cube_areas(closed, *spacing_mm), _cube_table(closed)[1]

    @cached_property
    def area_mm2(self) -> float:
        return float(np.vdot(self._sums[:, 3], self._areas) * self._voxel_mm3)

    @cached_property
    def volume_mm3(self) -> float:
        """The sum of the signed tetrahedra from the origin to each triangle."""
        return float(np.vdot(self._sums, self._terms) / 48 * self._voxel_mm3)

    @cached_property
    def vertices_mm(self) -> NDArray[np.float64]:
        """The (n, 3) vertices, along the array's axes, from the centre of its first voxel."""
        return ((self._half_steps - 2.0) * (self._spacing[:, None] / 2)).T

    def diameter_mm(self, across: int | None = None) -> float:
        """Return the greatest distance between two vertices, or two in a plane `across` an axis."""
        steps = self._half_steps
        planes = np.zeros(steps.shape[1], np.uint32) if across is None else steps[across]
        return kernels.mesh.widest(self.vertices_mm.T, planes)


@lru_cache(16)
def _cube_areas(closed: bool, *spacing_mm: float) -> NDArray[np.float64]:
    """Return each code's area, over a voxel's volume."""
    squares = np.array(spacing_mm, float) ** -2 @ _cube_table(closed)[0]
    return np.sqrt(squares).reshape(256, -1).sum(axis=1)


@cache
def _cube_table(closed: bool) -> tuple[NDArray[np.float64], NDArray[np.int64]]:
    """Return, for each code, its triangles' area vectors, and the terms of 48 times its volume.

    The vectors' entries are squared, and lie as (axis, triangle).
    A cube at (slice, row, column) adds the dot product of its terms with (slice, row, column, 1).
    """
    corners = np.zeros((256, 5, 3, 3), np.int64)
    for code in range(1, 255 if closed else 128):
        inverted = not closed and code & _PYRADIOMICS_PIVOT
        outlines = _outlines(255 - code if inverted else code)
        triangles = [triangle for outline in outlines for triangle in _span(outline)]
        corners[code, : len(triangles)] = np.array(triangles)[:, ::-1] if inverted else triangles
    if not closed:  # a cube and its complement then have one surface, seen from either side
        corners[128:] = corners[127::-1, :, ::-1]
    first, second, third = corners.transpose(2, 0, 1, 3)
    normals = np.cross(second - first, third - first)
    terms = np.column_stack([2 * normals.sum(axis=1), (normals * first).sum(axis=(1, 2))])
    return np.ascontiguousarray(normals.reshape(-1, 3).T ** 2 / 64), terms


@cache
def _span(outline: tuple[Point, ...]) -> list[Triangle]:
    """Fill a loop as the classic table does: with the greatest area, in the fewest planes.

    A loop of seven is instead a fan from its point of symmetry, the only one on an edge along its
    axis.
    """
    if len(outline) == 7:
        axes = [point.index(1) for point in outline]
        apex = min(range(7), key=lambda i: axes.count(axes[i]))
        rim = outline[apex + 1 :] + outline[:apex]
        return [(outline[apex], *side) for side in pairwise(rim)]

    def merit(triangles: list[Triangle]) -> tuple[float, int]:
        normals = [_normal(each) for each in triangles]
        planes = {tuple(part // math.gcd(*normal) for part in normal) for normal in normals}
        return round(sum(math.hypot(*normal) for normal in normals), 9), -len(planes)

    return max(_triangulations(outline), key=merit)


def _outlines(code: int) -> Iterator[tuple[Point, ...]]:
    """Yield the loops in which the surface meets the cube's faces."""
    following = {}
    for face in _faces():
        cut = [(code >> b & 1, middle) for a, b, middle in face if (code >> a ^ code >> b) & 1]
        for (entering, here), (_, there) in pairwise(cut + cut[:1]):
            if entering:
                following[here] = there
    while following:
        loop = [min(following)]
        while (point := following.pop(loop[-1])) != loop[0]:
            loop.append(point)
        yield tuple(loop)


@cache
def _faces() -> list[list[tuple[int, int, Point]]]:
    """List the edges round each of a cube's faces: their two corners, and their middle."""
    rings = []
    for normal, first, second in ((4, 2, 1), (2, 1, 4), (1, 4, 2)):
        ring = [0, second, first + second, first, 0]
        rings += [ring, [corner + normal for corner in reversed(ring)]]
    return [
        [(a, b, tuple((a >> i & 1) + (b >> i & 1) for i in (2, 1, 0))) for a, b in pairwise(ring)]
        for ring in rings
    ]


@cache
def _triangulations(outline: tuple[Point, ...]) -> list[list[Triangle]]:
    if len(outline) < 3:
        return [[]]
    return [
        [*before, *after, (outline[0], outline[k], outline[-1])]
        for k in range(1, len(outline) - 1)
        for before in _triangulations(outline[: k + 1])
        for after in _triangulations(outline[k:])
    ]


@cache
def _normal(triangle: Triangle) -> Point:
    """Return the cross product of two sides."""
    a, b, c = triangle
    u, v = ([q - p for p, q in zip(a, end, strict=True)] for end in (b, c))
    return (u[1] * v[2] - u[2] * v[1], u[2] * v[0] - u[0] * v[2], u[0] * v[1] - u[1] * v[0])
