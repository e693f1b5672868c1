"""The size and form of a mask."""

import math
from functools import cached_property

import numpy as np
from numpy.typing import NDArray

from lobule import kernels
from lobule.core import Mask
from lobule.imaging.mesh import Mesh
from lobule.schema import Missing

# Each definition, and its unit.
SHAPE = {
    "volume": ("the volume inside the mesh", "mm3"),
    "voxel_volume": ("the number of voxels times their volume", "mm3"),
    "area": ("the area of the mesh", "mm2"),
    "area_per_volume": ("the mesh's area over its volume", "1/mm"),
    "sphericity": ("the area of the sphere of equal volume, over the mesh's area", ""),
    "diameter": ("the greatest distance between two vertices of the mesh", "mm"),
    "diameter_in_slice": ("the greatest distance between vertices of equal slice index", "mm"),
    "diameter_in_row": ("the greatest distance between vertices of equal row index", "mm"),
    "diameter_in_column": ("the greatest distance between vertices of equal column index", "mm"),
    "major_axis": ("4 sqrt(the largest eigenvalue of the voxel centres' covariance)", "mm"),
    "minor_axis": ("4 sqrt(the middle eigenvalue of the voxel centres' covariance)", "mm"),
    "least_axis": ("4 sqrt(the smallest eigenvalue of the voxel centres' covariance)", "mm"),
    "elongation": ("the minor over the major axis", ""),
    "flatness": ("the least over the major axis", ""),
}

_ONE_VOXEL = Missing("the region is a single voxel")
_NO_VOLUME = Missing("holes in PyRadiomics' mesh leave it no volume; set closed_mesh")


class Shape:
    """The measures of a mask, in millimetres. An empty mask raises `Undefined`.

    Area, volume and diameters are those of its `mesh`; see `Mesh` for `closed`.

    >>> from lobule.core import Grid
    >>> shape = Shape(Mask(np.ones((1, 1, 5)), Grid.from_spacing((1, 1, 5), (1, 1, 2))))
    >>> shape.mesh.diameter_mm(), round(shape.axes_mm[0], 3), shape.elongation
    (10.0, 11.314, 0.0)
    """

    def __init__(self, mask: Mask, *, closed: bool = True) -> None:
        self.inside = mask.array[mask.window].copy()
        self.spacing_mm = mask.grid.spacing_mm
        self.mesh = Mesh(self.inside, self.spacing_mm, closed=closed)

    def measures(self) -> dict[str, float]:
        """Return the measures of `SHAPE`."""
        mesh = self.mesh
        values = (
            mesh.volume_mm3,
            int(np.count_nonzero(self.inside)) * math.prod(self.spacing_mm),
            mesh.area_mm2,
            mesh.area_mm2 / (mesh.volume_mm3 or math.nan),
            self.sphericity,
            *(mesh.diameter_mm(across) for across in (None, 0, 1, 2)),
            *self.axes_mm,
            self.elongation,
            self.flatness,
        )
        measures = dict(zip(SHAPE, values, strict=True))
        if mesh.volume_mm3 <= 0:
            measures |= dict.fromkeys(("volume", "area_per_volume", "sphericity"), _NO_VOLUME)
        return measures

    @property
    def sphericity(self) -> float:
        """The area of the sphere of equal volume, over the area."""
        return (36 * math.pi * self.mesh.volume_mm3**2) ** (1 / 3) / self.mesh.area_mm2

    @cached_property
    def covariance_mm2(self) -> NDArray[np.float64]:
        """The population covariance of the voxel centres, along the array's axes."""
        sums = kernels.mesh.moments(self.inside)
        n, firsts, spacing = sums[3, 3], sums[3, :3], np.array(self.spacing_mm)
        return (n * sums[:3, :3] - firsts * firsts[:, None]) * (spacing * spacing[:, None] / n**2)

    @cached_property
    def axes_mm(self) -> tuple[float, ...]:
        """The major, minor and least axis: 4 times the root of the covariance's eigenvalues."""
        variances = np.linalg.eigvalsh(self.covariance_mm2)[::-1].tolist()
        return tuple(4 * math.sqrt(v) if v > 1e-12 * variances[0] else 0.0 for v in variances)

    @property
    def elongation(self) -> float:
        """The minor over the major axis."""
        return self.axes_mm[1] / self.axes_mm[0] if self.axes_mm[0] else _ONE_VOXEL

    @property
    def flatness(self) -> float:
        """The least over the major axis."""
        return self.axes_mm[2] / self.axes_mm[0] if self.axes_mm[0] else _ONE_VOXEL
