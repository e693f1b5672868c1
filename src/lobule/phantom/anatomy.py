"""A random prone chest with two breasts, as a map of tissues.

The origin is the front of the sternum, level with the nipples.
"""

from dataclasses import dataclass
from enum import IntEnum
from typing import Self

import numpy as np
from numpy.typing import NDArray
from scipy.special import ndtri

from lobule.core import Grid, Volume
from lobule.phantom.fields import Field, coordinates, radius, smooth_noise

Labels = NDArray[np.uint8]


class Tissue(IntEnum):
    """The labels of an anatomy. Those from SKIN to NODE make up the breast."""

    AIR = 0
    SKIN = 1
    FAT = 2
    GLAND = 3
    NIPPLE = 4
    VESSEL = 5
    NODE = 6
    MUSCLE = 7
    BODY_FAT = 8
    BODY_SKIN = 9
    LUNG = 10
    BLOOD = 11
    ORGAN = 12
    IMPLANT = 13


@dataclass(frozen=True, kw_only=True)
class Build:
    """The measurements of a body, in millimetres."""

    half_width: float
    half_depth: float
    lean: float  # how far the chest falls back per millimetre towards the head
    fat: float
    pectoral: float
    skin: float
    breast_offset: float
    breast_radius: float
    breast_length: float

    @classmethod
    def random(cls, rng: np.random.Generator) -> Self:
        size = rng.uniform()
        return cls(
            half_width=rng.uniform(125, 150),
            half_depth=rng.uniform(85, 105),
            lean=rng.uniform(0, 0.25),
            fat=5 + 9 * size + rng.uniform(0, 5),
            pectoral=rng.uniform(6, 18),
            skin=rng.uniform(1.5, 2.8),
            breast_offset=72 + 16 * size + rng.uniform(0, 6),
            breast_radius=44 + 18 * size + rng.uniform(0, 5),
            breast_length=45 + 50 * size + rng.uniform(0, 15),
        )


def draw_anatomy(grid: Grid, build: Build, density: float, rng: np.random.Generator) -> Volume:
    """Label each voxel; `density` is the share of gland in the core of each breast."""
    x, y, z = points = coordinates(grid)
    behind = y - build.lean * z
    across, along = np.abs(x) / build.half_width, np.abs(behind / build.half_depth - 1)
    ribs = ((across**2.5 + along**2.5) ** 0.4 - 1) * build.half_depth  # height above the ribs
    bulge = np.exp(-(((np.abs(x) - 70) / 45) ** 2) - (np.minimum(z - 45, 0) / 55) ** 2)
    wall = ribs - build.pectoral * bulge

    lengths = build.breast_length * rng.uniform(0.92, 1.08, 2)
    length = np.where(x < 0, lengths[0], lengths[1]).astype(np.float32)
    forward = np.minimum(y - 15, 0) / (length + 15)
    sideways = ((np.abs(x) - build.breast_offset) ** 2 + (z / 1.1) ** 2) / build.breast_radius**2
    mound = np.sqrt(sideways + forward**2 + (np.maximum(y - 30, 0) / 25) ** 2)
    surface = smooth_minimum(wall - build.fat, (mound - 1) * build.breast_radius, 12)
    slope = np.sqrt(sum(part**2 for part in np.gradient(surface, *grid.spacing_mm)))
    depth = -surface / np.maximum(slope, 0.2)  # below the skin's surface

    labels = np.zeros(grid.shape, np.uint8)
    labels[depth > 0] = Tissue.SKIN
    labels[depth > build.skin] = Tissue.FAT
    strands = 0.8 * smooth_noise(grid, (2.5, 8, 2.5), rng) + 0.6 * smooth_noise(grid, 12, rng)
    fading = (
        8 * np.maximum(mound - 0.7, 0) * np.minimum(3 * sideways, 1) + np.maximum(12 - wall, 0) / 5
    )
    gland = strands + float(ndtri(density)) > fading
    labels[gland & (depth > build.skin + 3) & (wall > 2) & (mound < 1)] = Tissue.GLAND
    for side, reach in zip((-1, 1), lengths, strict=True):
        _add_details(labels, grid, build, np.array([side * build.breast_offset, -reach, 0]), rng)
    flank = behind > 55
    labels[flank & (labels == Tissue.SKIN)] = Tissue.BODY_SKIN
    labels[flank & (labels >= Tissue.FAT) & (labels <= Tissue.NODE)] = Tissue.BODY_FAT
    labels[wall < 0] = Tissue.MUSCLE
    inside = ribs < -3
    labels[inside] = chest_contents([p[inside] for p in points], -ribs[inside], rng)
    return Volume(labels, grid)


def chest_contents(points: list[Field], depth_mm: Field, rng: np.random.Generator) -> Labels:
    """Label points that lie `depth_mm` inside the rib cage: ribs, lungs, heart and liver."""
    x, _, z = points
    labels = np.full(depth_mm.shape, Tissue.LUNG, np.uint8)
    labels[radius(points, (-55, 85, rng.uniform(-110, -70)), (95, 90, 75)) < 1] = Tissue.ORGAN
    centre = rng.uniform((10, 48, -25), (30, 60, 10))
    heart = radius(points, centre, rng.uniform((52, 40, 45), (65, 48, 60)))
    labels[heart < 1] = Tissue.ORGAN
    labels[(heart < 0.85) & (np.abs(x - centre[0] - 8) > 4)] = Tissue.BLOOD
    wall = depth_mm < rng.uniform(9, 14)
    labels[wall] = Tissue.MUSCLE
    labels[wall & (depth_mm < 9) & ((np.abs(x) < 12) | (z % 28 < 11))] = Tissue.BODY_FAT  # marrow
    labels[(np.abs(x) - 22) ** 2 + (depth_mm - 11) ** 2 < 4] = Tissue.BLOOD  # mammary arteries
    return labels


def add_vessel(labels: Labels, grid: Grid, ends_mm: NDArray, rng: np.random.Generator) -> None:
    """Draw a winding vessel between two points, where it runs through fat or gland."""
    t = np.linspace(0, 1, 400)[:, None]
    bends = sum(np.sin(np.pi * k * t) * rng.normal(0, 9 / k, 3) for k in (1, 2, 3, 5))
    path = grid.to_index(ends_mm[0] * (1 - t) + ends_mm[1] * t + bends)
    spread = rng.normal(size=(24, 1, 3))
    spread *= rng.uniform(0.1, 0.9) / np.linalg.norm(spread, axis=-1, keepdims=True)
    _stamp(labels, (path + spread / grid.spacing_mm).reshape(-1, 3), Tissue.VESSEL)


def _add_details(
    labels: Labels, grid: Grid, build: Build, tip_mm: NDArray, rng: np.random.Generator
) -> None:
    """Add the nipple, the vessels and an axillary lymph node of one breast."""
    for _ in range(rng.integers(3, 7)):
        angle = rng.uniform(0, 2 * np.pi)
        outward = np.array([np.cos(angle), 0, np.sin(angle)]) * build.breast_radius
        root = tip_mm * (1, 0, 1) + (0, 15, 0) + outward * rng.uniform(0.5, 1)
        add_vessel(labels, grid, np.array([root, tip_mm + (0, 12, 0) + 0.3 * outward]), rng)
    ball = np.mgrid[-1:1:25j, -1:1:25j, -1:1:25j].reshape(3, -1).T
    ball = ball[np.linalg.norm(ball, axis=1) <= 1]
    node = (np.sign(tip_mm[0]) * (build.half_width - 12), rng.uniform(25, 45), rng.uniform(40, 60))
    _stamp(labels, grid.to_index(node + ball * rng.uniform(2, 4, 3)), Tissue.NODE)
    nipple = grid.to_index(tip_mm + ball * rng.uniform(4, 6.5))
    _stamp(labels, nipple, Tissue.NIPPLE, over=(Tissue.AIR, Tissue.SKIN, Tissue.FAT, Tissue.GLAND))


def _stamp(
    labels: Labels,
    indices: NDArray,
    tissue: Tissue,
    over: tuple[Tissue, ...] = (Tissue.FAT, Tissue.GLAND),
) -> None:
    voxels = np.rint(indices).astype(int)
    where = tuple(voxels[((voxels >= 0) & (voxels < labels.shape)).all(axis=1)].T)
    labels[where] = np.where(np.isin(labels[where], over), tissue, labels[where])


def smooth_minimum(first: Field, second: Field, width: float) -> Field:
    """Join two shapes, each negative inside, and round the crease between them."""
    return (
        np.minimum(first, second) - np.maximum(width - np.abs(first - second), 0) ** 2 / width / 4
    )
