"""The README's demo straight after installing, beside that of lobule 0.1.

Unlike the other benchmarks, this one is timed by the clock and on all cores, so it needs an idle
machine. Each run gets a new copy of the source, which like an editable install has no bytecode and
no compiled kernels, and an empty home for Matplotlib's list of fonts.
"""

import io
import os
import shutil
import subprocess
import sys
import tarfile
import tempfile
import time
from pathlib import Path
from statistics import median

import pandas as pd
from harness import finish, report
from run import ONE_THREAD, ROOT

RELEASE = "daccd14"
REPEATS = 3


def copy_checkout(folder):
    shutil.copytree(ROOT / "src", folder / "src", ignore=shutil.ignore_patterns("__pycache__"))


def copy_release(folder):
    done = subprocess.run(["git", "-C", ROOT, "archive", RELEASE, "src"], capture_output=True)
    if done.returncode:
        sys.exit(f"Not measured: this needs git, and a clone whose history has {RELEASE}.")
    with tarfile.open(fileobj=io.BytesIO(done.stdout)) as archive:
        archive.extractall(folder, filter="data")


def demo(copy_source):
    """Return the seconds that a first demo takes, and the outcome of each patient it measured."""
    with tempfile.TemporaryDirectory() as name:
        copy_source(folder := Path(name))
        unset = (*ONE_THREAD, "NUMBA_CACHE_DIR", "PYTHONDONTWRITEBYTECODE", "PYTHONPYCACHEPREFIX")
        environment = {key: value for key, value in os.environ.items() if key not in unset}
        environment |= {"PYTHONPATH": f"{name}/src", "MPLCONFIGDIR": f"{name}/matplotlib"}
        command, start = [sys.executable, "-m", "lobule", "demo"], time.perf_counter()
        done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
        seconds = time.perf_counter() - start
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        measured = pd.read_csv(folder / "lobule-demo/study/features.csv")[["patient"]]
        return seconds, measured.merge(pd.read_csv(folder / "lobule-demo/outcomes.csv"))


times = []
for _ in range(REPEATS):
    (their_s, theirs), (our_s, ours) = demo(copy_release), demo(copy_checkout)
    pd.testing.assert_frame_equal(ours, theirs)
    times.append((our_s, their_s))
our_s, their_s = map(median, zip(*times, strict=True))
report("First demo after installing, by the clock", our_s, "lobule 0.1", their_s, must=2, goal=None)
finish()
