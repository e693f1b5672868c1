"""Varied simulated exams for judging segmentation, some painted on real anatomy."""

import os
import sys
import tempfile
import zipfile
from functools import cache
from pathlib import Path

import numpy as np
from scipy import ndimage

from lobule.core import Grid, Volume
from lobule.io.images import read_volume
from lobule.phantom import Tissue, simulate
from lobule.phantom.anatomy import add_vessel, chest_contents
from lobule.phantom.fields import coordinates

sys.path.append(str(Path(__file__).parents[1] / "tests"))
from implants import simulate_with_implants

LISBON = ("Exam_03", "Exam_13", "Exam_39")


def varied_exam(seed, *, healthy=False):
    """Every fifth exam has real anatomy; a fifth are non-mass, and a third have moved."""
    rng = np.random.default_rng([seed, 1])
    pixel_mm = rng.uniform(0.8, 1.4)
    kind = "non-mass" if rng.uniform() < 0.2 else "mass"
    smallest_mm = 20 if kind == "non-mass" else 10
    return simulate(
        random_state=seed,
        tumor=False if healthy else kind,
        diameter_mm=float(np.exp(rng.uniform(np.log(smallest_mm), np.log(45)))),
        spacing_mm=(rng.uniform(1.5, 3), pixel_mm, pixel_mm),
        motion_mm=rng.uniform(0.5, 3) if rng.uniform() < 1 / 3 else 0,
        n_post=int(rng.integers(2, 5)),
        snr=rng.uniform(5, 20),
        uptake=rng.uniform(0.4, 1.1),
        anatomy=lisbon_anatomy(LISBON[seed // 5 % 3]) if seed % 5 == 4 else None,
    )


@cache
def lisbon_anatomy(name):
    """Turn a label map of Pelicano et al. into tissues, and add a chest and vessels to it."""
    folder = Path(os.environ["LOBULE_REFERENCE_DATA"]) / "lisbon-label-maps" / name
    with (
        zipfile.ZipFile(next(folder.glob("*.zip"))) as archive,
        tempfile.TemporaryDirectory() as out,
    ):
        volume = read_volume(archive.extract(archive.namelist()[0], out))
    given = volume.on(volume.grid.upright("axial")).array.astype(np.int8)
    rows = np.flatnonzero(given.any(axis=(0, 2)))
    level = int(ndimage.center_of_mass(given[:, : rows[0] + 30] != 0)[0])
    given = given[max(level - 80, 0) : level + 80 : 2, : rows[-1] - 1]
    middle = int(ndimage.center_of_mass(given != 0)[2])
    sternum = np.argmax(given[40, :, middle] == -1)
    grid = Grid.from_axes(given.shape, (-middle, -sternum, -80), [(0, 0, 2), (0, 1, 0), (1, 0, 0)])

    labels = np.where(given == 0, Tissue.AIR, Tissue.FAT).astype(np.uint8)
    labels[given == -2] = Tissue.SKIN
    gland = ((given >= 1) & (given <= 3)) | (given <= -3)
    # The labels follow intensity, and call shaded fat gland: keep only what is in the breasts.
    gland &= (coordinates(grid)[1] < 5) & (np.abs(coordinates(grid)[2]) < 50)
    labels[(ndimage.uniform_filter(gland * 1.0, (1, 3, 3)) > 0.5) & (given != 0)] = Tissue.GLAND
    chest = np.logical_or.accumulate(given == -1, axis=1)
    depth = ndimage.distance_transform_edt(chest, grid.spacing_mm)
    labels[chest] = Tissue.MUSCLE
    inside, rng = depth > 8, np.random.default_rng(0)
    labels[inside] = chest_contents([p[inside] for p in coordinates(grid)], depth[inside] - 5, rng)
    for x in (-90, -70, -50, 50, 70, 90):
        add_vessel(labels, grid, np.array([(x, 10, rng.uniform(-40, 40)), (x, -70, 0)]), rng)
    return Volume(labels, grid)


CONDITIONS = {
    "sagittal": {"plane": "sagittal", "bilateral": False},
    "unilateral axial": {"plane": "axial", "bilateral": False},
    "no fat suppression": {"fat_suppressed": False},
    "strong background": {"background": 1.0, "density": 0.8},
    "one phase after contrast": {"n_post": 1, "phase_s": 180},
    "large tumor": {"diameter_mm": 75},
    "implants": {},
}


def hard_exam(condition, seed, *, healthy=False):
    """An exam with one of `CONDITIONS`, and otherwise as it comes."""
    rng = np.random.default_rng([seed, 2])
    pixel_mm = rng.uniform(1.1, 1.5)
    settings = {
        "random_state": seed,
        "tumor": False if healthy else "non-mass" if seed % 4 == 3 else "mass",
        "diameter_mm": rng.uniform(22 if seed % 4 == 3 else 12, 35),
        "spacing_mm": (rng.uniform(2, 3), pixel_mm, pixel_mm),
        "motion_mm": rng.uniform(0.5, 3) if seed % 3 == 0 else 0,
        "uptake": rng.uniform(0.5, 1.1),
    } | CONDITIONS[condition]
    if condition != "implants":
        return simulate(**settings)
    suppressed = bool(rng.uniform() < 0.6)
    return simulate_with_implants(rng.uniform(0.15, 1), fat_suppressed=suppressed, **settings)[0]
