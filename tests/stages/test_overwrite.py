import json
from dataclasses import replace

import numpy as np
import pytest
import scanner_files as files

import lobule
from lobule.phantom import simulate, write_dicom
from lobule.recipes import Recipe


@pytest.fixture(scope="module")
def moved():
    return simulate(random_state=311, plane="sagittal", n_post=2, motion_mm=3, spacing_mm=(3, 2, 2))


def save(phantom, form, folder):
    if form == "dicom":
        write_dicom(phantom.exam, folder)
        return folder
    folder.mkdir()
    for phase, array in enumerate(phantom.exam.dce.array):
        files.save_image(array, folder / f"phase{phase}.{form}", phantom.exam.grid)
    return folder


@pytest.mark.parametrize("form", ["dicom", "nii", "nrrd"])
def test_files_corrected_in_place_give_what_a_loaded_exam_does(moved, form, tmp_path):
    path = save(moved, form, tmp_path / "exam")
    exam = lobule.load_exam(path)
    before = exam.dce.array.copy()
    rows, records = [], []
    for name, source in {"path": path, "loaded": exam}.items():
        rows.append(lobule.analyze(source, tmp_path / name, "summary", box=moved.box))
        names = "exam.json", ".lobule/automatic.json"
        records.append([json.loads((tmp_path / name / each).read_text()) for each in names])
    assert rows[0]["summary.motion_corrected_mm"].item() > 2
    assert rows[0].equals(rows[1])
    assert records[0] == records[1]
    assert np.array_equal(exam.dce.array, before)


def test_a_recipe_without_correction_still_sees_the_motion(moved, tmp_path):
    path = save(moved, "dicom", tmp_path / "exam")
    raw = replace(Recipe.load("summary", ["motion=none"]), name="raw")
    row = lobule.extract(path, [Recipe.load("summary"), raw], box=moved.box)
    assert row["summary.motion_mm"].item() < 1 < 2 < row["raw.motion_mm"].item()


def test_one_file_of_all_phases_is_corrected_and_left_as_it_was(moved, tmp_path):
    files.save_image(moved.exam.dce.array, path := tmp_path / "dce.nii", moved.exam.grid)
    content = path.read_bytes()
    first, again = (lobule.extract(path, "summary", box=moved.box) for _ in range(2))
    assert first["summary.motion_corrected_mm"].item() > 2
    assert first.equals(again)
    assert path.read_bytes() == content
