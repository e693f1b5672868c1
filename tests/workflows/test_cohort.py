import errno
import os
import signal
import subprocess
import sys
import time
from dataclasses import dataclass

import cloudpickle
import numpy as np
import pandas as pd
import psutil
import pytest
import scanner_files as files
from scanner_files import BOX

import lobule
from lobule.cohort.cluster import connect, run_on_cluster
from lobule.cohort.visits import change_from_baseline, visit_labels
from lobule.io.images import write_volume
from lobule.io.tables import read_table, write_table
from lobule.recipes import Group, Recipe
from lobule.schema import ROW_KEYS, Feature

cloudpickle.register_pickle_by_value(sys.modules[__name__])  # workers cannot import the tests
PATIENTS = ["../x", "=1+1", "007", "7"]
SMALL = '[features.e]\nkind = "enhancement"\nregion = "tumor"\n'


def make_cohort(root, patients=PATIENTS):
    for i in range(len(patients)):
        files.save(files.series_per_phase(files.signal(i)), root / f"data/{i}")
    paths = [f"data/{i}" for i in range(len(patients))]
    write_table(pd.DataFrame({"patient": patients, "path": paths, "box": BOX}), root / "m.csv")
    (root / "small.toml").write_text(SMALL)
    return root / "m.csv"


@pytest.fixture(scope="module")
def undisturbed(tmp_path_factory):
    """A cohort's folder, and the table that one worker makes of it."""
    root = tmp_path_factory.mktemp("cohort")
    lobule.run_cohort(make_cohort(root), root / "serial", root / "small.toml", jobs=1)
    return root, (root / "serial/features.csv").read_bytes()


def command(root, output, *options):
    arguments = ["extract", root / "m.csv", "-o", output, "--recipe", root / "small.toml", *options]
    return [sys.executable, "-m", "lobule", *map(str, arguments)]


def wait_for(condition):
    deadline = time.monotonic() + 180
    while not condition():
        assert time.monotonic() < deadline
        time.sleep(0.02)


def test_odd_ids_come_back_unchanged_and_stay_inside(undisturbed):
    root, table = undisturbed
    assert list(read_table(root / "serial/features.csv")["patient"]) == PATIENTS
    assert b"\n'=1+1," in table
    assert len(list((root / "serial/exams").iterdir())) == 4
    assert sorted(path.name for path in root.iterdir()) == ["data", "m.csv", "serial", "small.toml"]


@pytest.mark.parametrize("stop", [signal.SIGKILL, signal.SIGINT])
def test_an_interrupted_parallel_run_resumes_to_the_same_table(undisturbed, stop, tmp_path):
    root, table = undisturbed
    arguments = command(root, tmp_path, "--jobs", 2)
    with psutil.Popen(arguments, stderr=subprocess.PIPE, text=True) as process:
        wait_for(lambda: list(tmp_path.glob("exams/*/.lobule/measured.json")))
        workers = process.children()
        process.send_signal(stop)
        assert "Traceback" not in process.stderr.read()
    wait_for(lambda: not any(w.is_running() and w.status() != "zombie" for w in workers))
    subprocess.run(arguments, check=True)
    assert (tmp_path / "features.csv").read_bytes() == table
    assert not list(tmp_path.rglob(".partial-*"))


def test_a_run_killed_while_it_wrote_a_report_leaves_nothing_behind(tmp_path):
    arguments = make_cohort(tmp_path, ["a"]), tmp_path / "out", tmp_path / "small.toml"
    lobule.run_cohort(*arguments, jobs=1)
    [report] = tmp_path.glob("out/exams/*/report.html")
    report.rename(report.with_name(".partial-1-report.html"))
    lobule.run_cohort(*arguments, jobs=1)
    assert report.exists()
    assert not list(tmp_path.rglob(".partial-*"))


def test_dask_gives_the_same_table_though_a_worker_is_killed(undisturbed, tmp_path):
    root, table = undisturbed
    dask, card = [sys.executable, "-m", "dask"], tmp_path / "scheduler.json"
    local = ["--host", "127.0.0.1", "--scheduler-file", str(card), "--no-dashboard"]
    local += ["--dashboard-address", "127.0.0.1:0"]
    cluster = [psutil.Popen([*dask, "scheduler", "--port", "0", *local], cwd=tmp_path)]
    try:
        for _ in range(2):
            cluster.append(psutil.Popen([*dask, "worker", "--nthreads", "1", *local], cwd=tmp_path))
        wait_for(lambda: card.exists() and card.read_text().endswith("}"))
        address = pd.read_json(card, typ="series")["address"]
        with subprocess.Popen(command(root, tmp_path / "out", "--scheduler", address)) as process:
            wait_for(lambda: list(tmp_path.glob("out/exams/*/.lobule/measured.json")))
            for victim in [*cluster[1].children(), cluster[1]]:
                victim.kill()
        assert process.returncode == 0
        noise = pd.DataFrame(np.random.default_rng(0).normal(size=(30, 3))).assign(y=[0, 1] * 15)
        with connect(address) as client:
            there = lobule.evaluate(noise, "y", repeats=1, executor=client.get_executor(pure=False))
        assert there.predictions.equals(lobule.evaluate(noise, "y", repeats=1).predictions)
        results = run_on_cluster(abs, range(-80, 0), address=address, timeout_s=60)
        assert sorted(results) == [(position, 80 - position) for position in range(80)]
        results = run_on_cluster(time.sleep, [0, 5, 5, 5], address=address, timeout_s=99)
        next(results)
        cluster[0].kill()
        with pytest.raises(lobule.InputError, match="went away"):
            next(results)
    finally:
        for each in cluster:
            if each.poll() is None:
                for victim in [*each.children(), each]:
                    victim.kill()
            each.wait()
    assert (tmp_path / "out/features.csv").read_bytes() == table


@dataclass(frozen=True)
class Witness:
    """Notes each case that it measures, and misbehaves for patients named after a mishap."""

    log: str
    setting: int = 0

    def describe(self):
        return [Feature("signal", "Sum of the signal")]

    def measure(self, case):
        patient = case.exam.patient_id
        with open(self.log, "a") as log:  # noqa: PTH123
            print(patient, file=log)
        if patient == "hangs":
            time.sleep(600)
        if patient == "dies":
            os.kill(os.getpid(), signal.SIGKILL)
        if patient == "fills the disk":
            raise OSError(errno.ENOSPC, os.strerror(errno.ENOSPC))
        return {"signal": case.dce.array.sum() / (1 / (patient != "has a bug"))}


def witness(root, name="w", setting=0):
    return Recipe(name=name, features={"w": Group(Witness(str(root / f"{name}.log"), setting))})


def measured(root, name="w"):
    log = root / f"{name}.log"
    log.touch()
    patients = sorted(log.read_text().splitlines())
    log.unlink()
    return patients


def test_only_what_changed_is_computed_again(tmp_path):
    manifest, out = make_cohort(tmp_path, ["A", "B", "C", "D"]), tmp_path / "out"

    def again(*recipes):
        return lobule.run_cohort(manifest, out, recipes, jobs=1)

    first = again(witness(tmp_path)).features
    assert measured(tmp_path) == ["A", "B", "C", "D"]
    assert again(witness(tmp_path)).n_reused == 4

    changed = files.save(files.series_per_phase(files.signal(99)), tmp_path / "data/new")
    write_table(read_table(manifest, text=True).replace("data/0", str(changed)), manifest)
    table = read_table(manifest, text=True)
    table.loc[table["patient"] == "B", "box"] = BOX.replace("3:11", "2:11")
    write_table(table, manifest)
    victim = next((tmp_path / "data/2").iterdir())
    dates = victim.stat()
    victim.write_bytes(victim.read_bytes()[:-2] + b"\0\0")
    os.utime(victim, ns=(dates.st_atime_ns, dates.st_mtime_ns))
    next((tmp_path / "data/3").iterdir()).touch()
    second = again(witness(tmp_path), witness(tmp_path, "added")).features
    assert measured(tmp_path) == ["A", "B", "C"]
    assert measured(tmp_path, "added") == ["A", "B", "C", "D"]
    assert list(first["w.signal"] == second["w.signal"]) == [False, True, False, True]

    next(out.glob("exams/D*/masks/tumor.nii.gz")).unlink()
    assert again(witness(tmp_path), witness(tmp_path, "added")).n_reused == 3
    assert measured(tmp_path) == measured(tmp_path, "added") == ["D"]

    again(witness(tmp_path, setting=1), witness(tmp_path, "added"))
    assert (measured(tmp_path), measured(tmp_path, "added")) == (["A", "B", "C", "D"], [])


def test_a_mishap_costs_only_its_exam(tmp_path):
    patients = ["A", "hangs", "dies", "has a bug", "B"]
    manifest, recipe = make_cohort(tmp_path, patients), witness(tmp_path)
    cohort = lobule.run_cohort(manifest, tmp_path / "out", recipe, jobs=2, timeout_s=30)
    assert list(cohort.features["patient"]) == ["A", "B"]
    causes = dict(cohort.failures[["patient", "cause"]].to_numpy())
    assert "stopped after 30 s" in causes["hangs"]
    assert "process died" in causes["dies"]
    assert "ZeroDivisionError" in causes["has a bug"]


def test_a_full_disk_stops_the_run_and_loses_nothing(tmp_path):
    manifest = make_cohort(tmp_path, ["A", "fills the disk"])
    with pytest.raises(OSError, match="No space"):
        lobule.run_cohort(manifest, tmp_path / "out", witness(tmp_path), jobs=1)
    write_table(read_table(manifest, text=True).head(1), manifest)
    assert lobule.run_cohort(manifest, tmp_path / "out", witness(tmp_path)).n_reused == 1


def test_broken_rows_are_explained_and_tried_again(run, tmp_path):
    manifest, out = (
        make_cohort(tmp_path, ["good", "slice", "box", "path", "blank"]),
        tmp_path / "out",
    )
    lost = next((tmp_path / "data/1").iterdir())
    lost.rename(tmp_path / "lost")
    table = read_table(manifest, text=True).set_index("patient")
    table.loc["box", "box"], table.loc[["path", "blank"], "path"] = "rows 1", ["nowhere", ""]
    write_table(table.reset_index(), manifest)
    arguments = ("extract", manifest, "-o", out, "--recipe", tmp_path / "small.toml", "--jobs", 1)
    assert run(*arguments)[0] == 3
    causes = read_table(out / "failures.csv")["cause"]
    for cause, expected in zip(causes, ["missing", "the box", "no file", "no path"], strict=True):
        assert expected in cause
    (tmp_path / "lost").rename(lost)
    assert "2 measured (1 of them by an earlier run), 3 failed" in run(*arguments)[1]


@pytest.mark.parametrize(
    ("exams", "later"),
    [
        (["T2", "T0", "T0", "T1"], "T2"),
        (["2021-03-01", "2020-12-01", "2020-01-01", "2020-02-01"], "visit2"),
        (["1/3/2021", "31/12/2020", "1/1/2020", "1/2/2020"], "visit2"),
    ],
)
def test_change_from_baseline(exams, later):
    keys = pd.DataFrame(dict(zip(ROW_KEYS, [list("AABB"), exams, "1", "1"], strict=True)))
    features = keys.assign(volume=[2.0, 8, 5, 4], skew=[1.0, -1, 0, 0]).drop(index=2)
    table = change_from_baseline(features, keys, {}).set_index("patient")
    names = ["volume", f"volume.change_{later}", f"volume.percent_{later}", f"skew.change_{later}"]
    assert list(table.loc["A", names]) == [8, -6, -75, 2]
    assert table.loc["B", names].isna().all()  # a failed baseline is not replaced by the next visit
    assert f"skew.percent_{later}" not in table


@pytest.mark.parametrize(
    ("patients", "exams", "labels"),
    [
        ("AAABB", ["T0", "T0-2", "T1", "T0", "T3"], ["T0", "", "T1", "T0", "T3"]),
        ("AAA", ["ses-post", "ses-pre", "ses-mid"], ["visit3", "visit1", "visit2"]),
        ("AAA", ["month3", "week6", "baseline"], ["visit3", "visit2", "visit1"]),
        ("AAA", ["T1", "Baseline", "T2"], ["visit2", "visit1", "visit3"]),
        ("AAA", ["pre-op", "post-op", "pre-NAC"], ["visit2", "visit3", "visit1"]),
        ("AABBC", ["x", "y", "post", "MR2", "x"], ["", "", "", "", "visit1"]),
        ("AABB", ["MR2", "MR1", "MR3", "MR4"], ["visit2", "visit1", "visit1", "visit2"]),
        (
            "AABCC",
            ["2020-06-01", "2020-01-01", "1", "1", "2020-01-01"],
            ["visit2", "visit1", "visit1", "", ""],
        ),
    ],
)
def test_an_odd_name_does_not_shift_other_visits(patients, exams, labels):
    keys = pd.DataFrame(dict(zip(ROW_KEYS, [list(patients), exams, "1", "1"], strict=True)))
    assert list(visit_labels(keys).astype(object).fillna("")) == labels
    assert set(change_from_baseline(keys.assign(x=1.0), keys, {})["patient"]) == set(patients)


def test_a_cohorts_folder_is_no_exam_and_no_place_for_one(undisturbed, tmp_path):
    root, _ = undisturbed
    assert list(lobule.scan(root, tmp_path / "m.csv")["patient"]) == ["P1"]
    with pytest.raises(lobule.InputError, match="results of a cohort"):
        lobule.analyze(root / "data/0", root / "serial", box=BOX)


def test_dates_that_order_visits_in_two_ways_are_refused(tmp_path):
    manifest = pd.DataFrame({"patient": "A", "exam": ["1/2/2020", "2/1/2020"], "path": "x"})
    with pytest.raises(lobule.InputError, match="day first or month first"):
        lobule.run_cohort(manifest, tmp_path)


def test_study_checks_the_target_before_the_long_work(run, tmp_path):
    manifest = make_cohort(tmp_path, ["A", "B"])
    (tmp_path / "o.csv").write_text("patient,pCR\nA,1\nB,0\n")
    options = ("--outcomes", tmp_path / "o.csv", "--target", "pcrr", "-o", tmp_path / "out")
    status, _, error = run("study", manifest, *options)
    assert status == 2
    assert "pCR" in error
    assert not (tmp_path / "out/exams").exists()


def test_options_fill_blank_cells_and_a_recipe_without_images_adds_no_columns(run, tmp_path):
    manifest, out = make_cohort(tmp_path, ["A", "B"]), tmp_path / "out"
    write_table(read_table(manifest, text=True).assign(times_s=["0 50 100 150", ""]), manifest)
    arguments = (
        "extract",
        manifest,
        "-o",
        out,
        "--recipe",
        "adc",
        "--recipe",
        tmp_path / "small.toml",
    )
    assert "Cannot read the times" in run(*arguments, "--times", "soon")[2]
    assert "Cannot read the b-values" in run(*arguments, "--b-values", "high")[2]
    status, _, error = run(*arguments, "--times", "0,70,140,210", "--perturb", 1, "--jobs", 1)
    assert status == 0
    assert error.count("Left out adc in 2 of 2 exams") == 1
    assert list(read_table(out / "exams.csv")["phase_s"]) == [50, 70]
    assert "adc." not in (out / "features.csv").read_text()


def test_exams_csv_says_who_lacks_a_recipe_s_series(tmp_path):
    manifest = make_cohort(tmp_path, ["A", "B"])
    write_volume(lobule.load_exam(tmp_path / "data/0").dce.phase(0), tmp_path / "t2.nii.gz")
    write_table(read_table(manifest, text=True).assign(**{"image:t2": ["t2.nii.gz", ""]}), manifest)
    (tmp_path / "extra.toml").write_text(f'needs = "t2"\n{SMALL}')
    recipes = [tmp_path / "small.toml", tmp_path / "extra.toml"]
    lobule.run_cohort(manifest, tmp_path / "out", recipes, jobs=1)
    assert list(read_table(tmp_path / "out/exams.csv")["left_out"]) == ["no recipe", "extra"]
