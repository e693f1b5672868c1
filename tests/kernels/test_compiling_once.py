"""Processes that need the same kernel at once compile it once between them."""

import os
import subprocess
import sys

import pytest

KERNEL = """
from lobule.kernels.compiling import kernel

@kernel
def double(x):
    return 2 * x
"""
# Each waits until all have found the code missing, which is when the notice is logged.
TOGETHER = """
import logging, os, pathlib, time

class Meet(logging.Handler):
    def emit(self, record):
        pathlib.Path(f"{os.getpid()}.here").touch()
        while len(list(pathlib.Path().glob("*.here"))) < 3:
            time.sleep(0.01)

logging.getLogger("lobule").addHandler(Meet())
from doubling import double
print(double(21), sum(double.stats.cache_misses.values()))
"""


@pytest.fixture
def start(tmp_path):
    (tmp_path / "doubling.py").write_text(KERNEL)
    environment = os.environ | {"NUMBA_CACHE_DIR": str(tmp_path / "kept")}
    return lambda script: subprocess.Popen(
        [sys.executable, "-c", script],
        cwd=tmp_path,
        env=environment,
        stdout=subprocess.PIPE,
        text=True,
    )


def test_one_of_three_processes_compiles(start):
    printed = [each.communicate()[0] for each in [start(TOGETHER) for _ in range(3)]]
    assert sorted(printed) == ["42 0\n", "42 0\n", "42 1\n"]


def test_a_kernel_that_fails_to_compile_gives_up_its_lock(start):
    script = """
import contextlib, pathlib, filelock, numba
from doubling import double
with contextlib.suppress(numba.TypingError):
    double(None)
folder = pathlib.Path(double.stats.cache_path)
with filelock.FileLock(folder / "doubling.double.lock", blocking=False):
    print("free")
"""
    assert start(script).communicate()[0] == "free\n"


def test_a_kernel_is_compiled_where_no_lock_can_be_had(start):
    script = """
import pathlib
from doubling import double
pathlib.Path(double.stats.cache_path, "doubling.double.lock").mkdir()
print(double(21))
"""
    assert start(script).communicate()[0] == "42\n"
