"""Each stage is run again only when its own inputs or code change."""

from collections import Counter
from dataclasses import replace

import numpy as np
import pandas as pd
import pytest
import scanner_files as files
from scipy import ndimage

from lobule import Recipe
from lobule.cohort.manifest import read_manifest
from lobule.core import Mask
from lobule.io.images import write_volume
from lobule.outline.built_in import BuiltIn
from lobule.recipes import measuring_recipes
from lobule.results import store
from lobule.results.folder import ResultFolder, read, unpack_values
from lobule.stages import draw, job


@pytest.fixture
def rerun(tmp_path, monkeypatch):
    """Run a cohort of one exam in this process, and name the stages that did work."""
    files.save(files.series_per_phase(files.signal()), tmp_path / "exam")
    rows = read_manifest(pd.DataFrame({"path": [tmp_path / "exam"], "box": files.BOX}))
    folder, calls = ResultFolder(tmp_path / "out"), Counter()

    def count(stage, owner, name):
        real = getattr(owner, name)
        monkeypatch.setattr(owner, name, lambda *given: calls.update([stage]) or real(*given))

    count("read", job, "open_row")
    count("outline", BuiltIn, "compute")
    count("measure", Recipe, "measure")
    count("draw", draw, "write_exam_report")

    def run(*settings, segmenter=None):
        calls.clear()
        recipes = measuring_recipes("summary", settings, 0, segmenter)
        assert not any(job.run_job(each) for each in job.plan(rows, recipes, {}, folder, False))
        run.values = read(run.folder.record("summary"))["values"]
        return " ".join(calls)

    run.folder = folder.lesion(rows[0].keys)
    assert run() == "read outline measure draw"
    return run


@pytest.mark.parametrize(
    ("package", "stages"),
    [
        ("cli", ""),
        ("report", "draw"),
        ("io", "read draw"),
        ("features", "read measure draw"),
        ("outline", "read outline measure draw"),
    ],
)
def test_an_upgrade_reruns_only_the_stages_that_it_touches(rerun, package, stages, monkeypatch):
    before, real = rerun.values, store._source_hash
    monkeypatch.setattr(store, "_source_hash", lambda part: real(part) + "!" * (part == package))
    assert (rerun(), rerun.values) == (stages, before)


def test_settings_and_lost_files_rerun_only_what_they_decide(rerun):
    assert rerun("min_neighbors=9") == "read measure draw"
    assert rerun("clean=false") == "read outline measure draw"
    rerun.folder.report.unlink()
    assert rerun("clean=false") == "draw"
    rerun.folder.volume("masks/tumor").unlink()
    assert rerun("clean=false") == "read measure draw"


def test_a_python_segmenter_is_never_taken_for_an_earlier_one(rerun):
    volumes = []
    for array in (files.tumor_array(), 1 + files.tumor_array()):
        rerun(segmenter=lambda exam, array=array: array)
        volumes.append(rerun.values["summary.volume_ml"])
    assert volumes[1] > 10 * volumes[0]


def test_a_ring_leaves_out_the_masks_of_the_readers_other_rows(tmp_path):
    files.save(files.series_per_phase(files.signal()), tmp_path / "exam")
    tumor, satellite = files.tumor_array(), np.zeros(files.SHAPE, bool)
    beside = np.argwhere(ndimage.binary_dilation(tumor) & ~tumor)[:7]
    satellite[tuple(beside.T)] = True
    for name, mask in (("a", tumor), ("b", satellite), ("all", np.ones(files.SHAPE))):
        write_volume(Mask(mask, files.GRID), tmp_path / f"{name}.nii.gz")
    same = {"path": tmp_path / "exam"} | dict.fromkeys(
        ("breast_mask", "fgt_mask"), tmp_path / "all.nii.gz"
    )
    recipe, folder = Recipe.load("peritumoral"), ResultFolder(tmp_path / "out")
    recipe = replace(recipe, features={"near": recipe.features["near_enhancement"]}, masks={})

    def ring_ml(*readings):
        lines = [same | {"mask": tmp_path / f"{x}.nii.gz", "reader": by} for x, by in readings]
        rows = read_manifest(pd.DataFrame(lines))
        for each in job.plan(rows, [recipe], {}, folder, False):
            assert not job.run_job(each)
        record = read(folder.lesion(rows[0].keys).record("peritumoral"))
        return unpack_values([record])["peritumoral.near_volume_ml"]

    alone = ring_ml(("a", 1), ("b", 2))
    assert ring_ml(("a", 1), ("b", 1)) == pytest.approx(alone - 7 * 2.2e-3)
