"""Cohort runs under stress, and how they scale.

    python validation/cohort.py [broken] [kills] [disk] [scale] [scan]

`disk` mounts a small file system, so it needs root. Timings need an otherwise idle machine.
"""

import random
import shutil
import signal
import subprocess
import sys
import tempfile
import time
from pathlib import Path

import numpy as np
import pandas as pd
import psutil

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
import scanner_files as files


def make_cohort(root, n):
    for i in range(n):
        if not (root / f"data/{i}").exists():
            files.save(files.series_per_phase(files.signal(i), patient=f"P{i}"), root / f"data/{i}")
    return pd.DataFrame({"path": [f"data/{i}" for i in range(n)], "box": files.BOX})


def start(*arguments):
    command = [sys.executable, "-m", "lobule", *map(str, arguments)]
    return psutil.Popen(command, stdout=subprocess.DEVNULL, stderr=subprocess.DEVNULL)


def extract(root, manifest, output, *options):
    manifest.to_csv(root / "manifest.csv", index=False)
    return start("extract", root / "manifest.csv", "-o", output, *options)


def watch(process):
    """Return the exit status, the seconds taken and the process's own peak memory in MB."""
    began, peak = time.monotonic(), 0
    while process.poll() is None:
        peak = max(peak, process.memory_info().rss)
        time.sleep(0.05)
    return process.returncode, round(time.monotonic() - began, 1), round(peak / 1e6)


def table(output):
    return (output / "features.csv").read_bytes()


def broken(root):
    manifest = make_cohort(root, 100)
    first = [min((root / f"data/{i}").iterdir()) for i in range(100)]
    first[3].unlink()
    first[13].write_bytes(first[13].read_bytes()[:-50])
    for i in (23, 33, 43):
        shutil.rmtree(root / f"data/{i}")
    (root / "data/33").mkdir()
    files.save(files.volume(files.signal()[0], patient="P43"), root / "data/43")
    files.save(files.series_per_phase(files.signal(), patient="another"), root / "data/53")
    manifest.loc[[63, 73, 83], "box"] = ["rows=1:999,columns=1:2,slices=1:2", "the left one", None]
    manifest.loc[83, "mask"] = str(files.save_image(files.tumor_array() * 0, root / "empty.nii"))
    manifest.loc[93, "times_s"] = "0 60"
    status = extract(root, manifest, root / "out").wait()
    causes = pd.read_csv(root / "out/failures.csv")["cause"]
    print(
        f"Status {status}, {len(pd.read_csv(root / 'out/features.csv'))} rows:", *causes, sep="\n  "
    )


def kills(root):
    manifest, chance = make_cohort(root, 120), random.Random(0)
    extract(root, manifest, root / "calm").wait()
    stopped = 0
    for stop in [signal.SIGKILL] * 20 + [signal.SIGINT]:
        process = extract(root, manifest, root / "out")
        done = len(list(root.glob("out/exams/*/.lobule/stamp")))
        if chance.random() < 0.8:  # mostly in the midst of work, and else while starting
            while len(list(root.glob("out/exams/*/.lobule/stamp"))) == done < 120:
                time.sleep(0.01)
        time.sleep(chance.uniform(0, 0.7))
        process.send_signal(stop)
        stopped += process.wait() != 0
    extract(root, manifest, root / "out").wait()
    print(f"Stopped {stopped} times; same table: {table(root / 'out') == table(root / 'calm')}")


def disk(root):
    manifest, small = make_cohort(root, 10), root / "small"
    extract(root, manifest, root / "calm").wait()
    small.mkdir()
    subprocess.run(["mount", "-t", "tmpfs", "-o", "size=2m", "tmpfs", small], check=True)
    try:
        status = extract(root, manifest, small).wait()
        subprocess.run(["mount", "-o", "remount,size=99m", small], check=True)
        extract(root, manifest, small).wait()
        print(f"Full disk: status {status}; same table: {table(small) == table(root / 'calm')}")
    finally:
        subprocess.run(["umount", small], check=True)


def scale(root):
    extract(root, make_cohort(root, 1), root / "warm").wait()
    for n, jobs in ((100, 1), (100, 2), (1000, 2)):
        manifest, output = make_cohort(root, n), root / f"out-{n}-{jobs}"
        first, again = (watch(extract(root, manifest, output, "--jobs", jobs)) for _ in range(2))
        print(
            f"{n} exams, {jobs} workers (status, s, parent MB): {first}; rerun {again}", flush=True
        )
    from playwright.sync_api import sync_playwright

    with sync_playwright() as playwright:
        page = playwright.chromium.launch(executable_path=shutil.which("chromium")).new_page()
        began = time.monotonic()
        page.goto((output / "review.html").as_uri())
        page.keyboard.press("r")
        page.wait_for_selector("#bar output:has-text('1 rejected')")
        print(f"The review page of {n} took a decision after {time.monotonic() - began:.1f} s")


def scan(root):
    grid = files.oblique_grid((50, 14, 12))
    files.save(files.series_per_phase(np.ones((4, *grid.shape), np.uint16), grid), root / "model")
    header = files.image(np.ones((1, 1)), 0)
    model = [path.read_bytes() for path in (root / "model").iterdir()]
    uid = header.StudyInstanceUID.encode()
    for n in (10_000, 100_000):
        for exam in range(n // len(model)):
            (folder := root / f"data/{exam}").mkdir(parents=True, exist_ok=True)
            for i, content in enumerate(model):
                (folder / str(i)).write_bytes(content.replace(uid, uid[:-5] + b"1%04d" % exam))
        result = watch(start("scan", root / "data", "-o", root / f"{n}.csv"))
        print(f"{n} files, {len(pd.read_csv(root / f'{n}.csv'))} exams (status, s, MB): {result}")


if __name__ == "__main__":
    studies = {study.__name__: study for study in (broken, kills, disk, scale, scan)}
    for name in sys.argv[1:] or studies:
        with tempfile.TemporaryDirectory() as folder:
            studies[name](Path(folder))
