import json
from dataclasses import replace

import numpy as np
import pytest
from numpy.testing import assert_allclose, assert_array_equal
from scipy import ndimage
from SimpleITK import ProcessObject
from threadpoolctl import threadpool_limits

import lobule
from lobule.core import Dce, Exam, Grid, Lesion, Mask
from lobule.features.case import Case
from lobule.features.sources.regions import Tumor
from lobule.imaging.prepare.motion import measure_motion
from lobule.imaging.prepare.phases import correct_motion, find_motion
from lobule.phantom import simulate
from lobule.phantom.movement import moved_phases, random_warp
from lobule.recipes.recipe import Recipe

EXAM = {"random_state": 311, "plane": "sagittal", "n_post": 2, "snr": 30, "density": 0.5}


def shift_by_search(image, reference, region):
    """The shift in voxels that best matches two images of one phase."""
    from scipy.optimize import minimize

    points = np.argwhere(region)[::7].T
    image, reference = (ndimage.gaussian_filter(each * 1.0, 1) for each in (image, reference))

    def mismatch(shift):
        moved = ndimage.map_coordinates(image, points + shift[:, None], order=1, mode="nearest")
        return -np.corrcoef(moved, reference[tuple(points)])[0, 1]

    return minimize(mismatch, np.zeros(3), method="Powell", options={"xtol": 0.01}).x


@pytest.mark.parametrize("suppressed", [True, False])
@pytest.mark.parametrize("motion_mm", [0, 3, 6])
def test_a_known_shift_is_measured_and_flagged(motion_mm, suppressed):
    phantom = simulate(motion_mm=motion_mm, fat_suppressed=suppressed, **EXAM)
    assert_allclose(measure_motion(phantom.exam.dce, phantom.tumor), phantom.shifts_mm, atol=0.3)
    case = Case(phantom.exam, Lesion(mask=phantom.tumor))
    case.get(Tumor())
    assert ("motion" in case.flags) == (motion_mm > 0)


@pytest.mark.parametrize("method", ["rigid", "deformable"])
def test_a_3_mm_shift_is_corrected_to_under_half_a_voxel(method):
    moved, still = (simulate(motion_mm=mm, **EXAM) for mm in (3, 0))
    recipe = Recipe.load("summary", [f"motion={method}"])
    case = Case(moved.exam, Lesion(box=moved.box))
    corrected = recipe.prepared(case).exam.dce.array

    def error_voxels(array):
        return np.linalg.norm(
            shift_by_search(array[0], still.exam.dce.array[0], still.breast.array)
        )

    assert error_voxels(moved.exam.dce.array) > 1
    assert error_voxels(corrected) < 0.25
    assert_array_equal(corrected[1], moved.exam.dce.array[1])
    values = recipe.measure(case)
    assert values["summary.motion_mm"] < 0.5
    assert values["summary.motion_corrected_mm"] == pytest.approx(3, abs=0.4)
    assert "motion" not in case.flags


def test_deformable_correction_follows_breasts_that_move_apart():
    phantom = simulate(**EXAM | {"plane": "axial"}, bilateral=True, storage=0, tilt_deg=0)
    dce = phantom.exam.dce
    places = np.indices(dce.grid.shape).astype(float)
    side = np.tanh((places[2] - dce.grid.shape[2] / 2) / 8)
    places[1] += side * 3 / dce.grid.spacing_mm[1]
    array = np.array(dce.array)
    array[0] = ndimage.map_coordinates(array[0], places, order=1, mode="nearest")
    moved = replace(dce, array=array)
    corrected = correct_motion(moved, find_motion(moved))
    for half in (side < -0.99, side > 0.99):
        region = Mask(phantom.breast.array & half, dce.grid).array
        assert np.linalg.norm(shift_by_search(array[0], dce.array[0], region)) > 1.4
        assert np.linalg.norm(shift_by_search(corrected.array[0], dce.array[0], region)) < 0.5


def curves(exam, *settings, **hint):
    """Measure the families of the summary that read the tumor's curves."""
    recipe = Recipe.load("summary", settings)
    kept = {name: recipe.features[name] for name in ("size", "enhancement", "curves", "ftv")}
    row = lobule.extract(exam, replace(recipe, features=kept), **hint)
    return row.rename(columns=lambda name: name.removeprefix("summary.")).iloc[0], row.attrs


RATIOS = ["ftv_ml", "enhancement_first_percent", "enhancement_last_percent", "ser_median"]


@pytest.mark.parametrize("seed", range(4))
def test_a_still_exam_is_left_untouched(seed):
    phantom = simulate(random_state=700 + seed, fat_suppressed=seed > 0, plane="sagittal")
    case = Case(phantom.exam, Lesion())
    assert Recipe.load("summary").prepared(case).exam is phantom.exam


def test_enhancement_that_spreads_is_not_shrunk():
    rng, grid = np.random.default_rng(0), Grid.from_spacing((40, 80, 80), (2, 1, 1))
    tissue = 300 + 600 * ndimage.gaussian_filter(rng.normal(size=grid.shape), (1, 2, 2))
    radius = np.linalg.norm((np.indices(grid.shape).T - (20, 40, 40)) * (2, 1, 1), axis=-1).T
    array = np.stack([tissue + 500 * (radius < mm) for mm in (0, 10, 13)])
    dce = Dce(array + rng.normal(0, 10, array.shape), grid)
    assert not find_motion(dce)
    moved = moved_phases(dce, random_warp(grid, shift_mm=(2, 1, 0)))
    late = correct_motion(moved, find_motion(moved)).array[2]
    assert (late - tissue > 250).sum() == pytest.approx((radius < 13).sum(), rel=0.05)


@pytest.mark.parametrize("move", [{"bend_mm": 3}, {"shift_mm": (6, -7, 5)}])
def test_a_warp_changes_no_curve_by_default(move):
    phantom = simulate(**EXAM, spacing_mm=(2, 1.1, 1.1), diameter_mm=24, fat_suppressed=True)
    dce = moved_phases(phantom.exam.dce, random_warp(phantom.exam.grid, **move))
    moved = replace(phantom.exam, dce=dce)
    still = curves(phantom.exam, box=phantom.box)[0][RATIOS].astype(float)
    assert_allclose(curves(moved, box=phantom.box)[0][RATIOS].astype(float), still, rtol=0.05)
    uncorrected = curves(moved, "motion=none", box=phantom.box)[0][RATIOS]
    assert (uncorrected / still - 1).abs().max() > 0.1


def test_a_real_exam_keeps_its_values_when_it_is_moved(reference):
    exam, box = (
        lobule.load_exam(reference / "nact-pilot-06"),
        "rows=73:196,columns=41:148,slices=10:51",
    )
    moved = Exam(dce=moved_phases(exam.dce, random_warp(exam.grid, shift_mm=(0.5, -1.2, 0.75))))
    still, found = (curves(each, box=box)[0] for each in (exam, moved))
    assert_allclose(found[RATIOS].astype(float), still[RATIOS].astype(float), rtol=0.05)
    assert found.washout_fraction == pytest.approx(still.washout_fraction, abs=0.05)


def test_only_what_reads_an_unmatched_phase_is_missing():
    phantom = simulate(**EXAM | {"n_post": 3}, fat_suppressed=True)
    dce = moved_phases(phantom.exam.dce, random_warp(phantom.exam.grid, bend_mm=25), [-1])
    still, _ = curves(phantom.exam, mask=phantom.tumor)
    values, notes = curves(replace(phantom.exam, dce=dce), mask=phantom.tumor)
    assert "unmatched phase" in notes["flags"]
    for name in ("enhancement_last_percent", "ser_median", "washout_fraction"):
        assert "phase 3 has moved" in notes["missing"][f"summary.{name}"]
    assert values.enhancement_first_percent == still.enhancement_first_percent
    assert values.volume_ml == still.volume_ml


def test_a_map_that_reads_an_unmatched_phase_is_not_written(tmp_path):
    phantom = simulate(**EXAM | {"n_post": 3}, fat_suppressed=True)
    dce = moved_phases(phantom.exam.dce, random_warp(phantom.exam.grid, bend_mm=25), [-1])
    summary = Recipe.load("summary")
    recipe = replace(summary, features={"size": summary.features["size"]}, masks={})
    lobule.analyze(replace(phantom.exam, dce=dce), tmp_path, recipe, mask=phantom.tumor)
    written = {file.name.partition(".")[0] for file in (tmp_path / "maps").iterdir()}
    assert written == {"subtraction", "percent_enhancement"}
    absent = json.loads((tmp_path / "exam.json").read_text())["not_written"]
    assert "phase 3 has moved" in absent["maps/ser"]


def test_a_stored_recipe_keeps_its_settings():
    stored = Recipe.load("summary", ["motion=none"]).to_table()
    del stored["features"]["diffusion"]["region"]["register"]
    recipe = Recipe.from_table(stored)
    assert recipe.prepare.motion == "none"
    assert not recipe.features["diffusion"].family.region.register


def test_a_real_exam_gives_the_same_masks_on_any_number_of_threads(reference, monkeypatch):
    """Only an exam this large makes the libraries share their sums out among threads."""
    exam, rows = lobule.load_exam(reference / "duke-breast-153"), []
    recipe = Recipe.load("summary").to_table()
    adaptive = recipe["features"]["background"]
    clustered = adaptive | {"prefix": "t1_", "fgt": {"kind": "fgt", "method": "t1"}}
    recipe["features"] = {"adaptive": adaptive, "clustered": clustered}
    before = ProcessObject.GetGlobalDefaultNumberOfThreads()
    for count in (1, 3):
        monkeypatch.setenv("OMP_NUM_THREADS", str(count))
        ProcessObject.SetGlobalDefaultNumberOfThreads(count)
        with threadpool_limits(count):
            rows.append(lobule.extract(exam, Recipe.from_table(recipe)))
    ProcessObject.SetGlobalDefaultNumberOfThreads(before)
    assert rows[0].notna().all(axis=None)
    assert rows[0].equals(rows[1])
