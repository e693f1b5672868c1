"""lobule's quicker compiler, against Python and against Numba's own."""

import json
import math
import os
import subprocess
import sys
from itertools import product

import numba
import numpy as np
import pytest
from numba.core.runtime import _nrt_python, rtsys

from lobule.kernels import compiling, inner, kernel

# What uses every kernel of a default analysis.
MEASURE = """
import json, sys, lobule
from lobule.kernels import compiling
from lobule.phantom import simulate

if sys.argv[1] == "numba":
    compiling._TESTED_NUMBA = (0, 0), (0, 0)
phantom = simulate(random_state=3, motion_mm=3)
row = lobule.analyze(phantom.exam, sys.argv[1]).select_dtypes("number").iloc[0].tolist()
print(json.dumps([row, "lobule.kernels.compiler" in sys.modules]))
"""


@pytest.fixture(autouse=True)
def no_kept_code(monkeypatch, tmp_path):
    monkeypatch.setattr(numba.config, "CACHE_DIR", str(tmp_path))


def test_numbas_own_compiler_gives_the_same_features(tmp_path):
    def measure(compiler, **settings):
        command, environment = [sys.executable, "-c", MEASURE, compiler], os.environ | settings
        return json.loads(subprocess.check_output(command, cwd=tmp_path, env=environment))

    ours, _ = measure("lobule")
    theirs, used_ours = measure("numba", NUMBA_CACHE_DIR=str(tmp_path))
    assert not used_ours
    assert np.isfinite(ours).sum() > 851
    np.testing.assert_allclose(ours, theirs, rtol=1e-6, atol=1e-9)


def test_a_tested_release_of_numba_gets_the_quicker_compiler():
    @kernel
    def one():
        return 1

    oldest, newest = compiling._TESTED_NUMBA
    assert one() == 1
    library = type(one.overloads[()].library)
    assert ("lobule" in library.__module__) == (oldest <= numba.version_info.short <= newest)


def test_max_min_and_int_are_pythons():
    @kernel
    def extremes(a, b, c):
        return max(a, b), min(a, b), max(a, b, c), min(a, b, c, 1), int(c)

    for numbers in product((-2.5, 0.0, 3.0, math.inf), (-math.inf, 2.0), (-1.9, 7.9)):
        np.testing.assert_equal(extremes(*numbers), extremes.py_func(*numbers))
    assert extremes(np.uint32(4_000_000_000), np.int32(-1), 2)[:2] == (4_000_000_000, -1)


def test_indices_count_from_either_end():
    @kernel
    def swap(array, i, j, k):
        row = array[i, j]
        row[k], array[0][0, 0] = array.ravel()[0], array[i, j, k]
        return array[i]

    for index in product((-2, 1), (-1, 0, 2), (-4, 3)):
        ours, expected = np.arange(48.0).reshape(2, 2, 3, 4) % 24
        np.testing.assert_array_equal(swap(ours, *index), swap.py_func(expected, *index))
        np.testing.assert_array_equal(ours, expected)


@inner
def last_row(height, width):
    return np.zeros((height, width), np.int16)[-1]


def test_new_arrays_are_owned_and_freed():
    @kernel
    def made(height, width):
        row, spare = last_row(height, width), np.empty(width)
        spare[-1] = row[0] = 7
        return row.ravel()

    made(1, 1)
    _nrt_python.memsys_enable_stats()
    before, rows = rtsys.get_allocation_stats(), [made(3, 5) for _ in range(50)]
    assert np.array(rows).tolist() == [[7, 0, 0, 0, 0]] * 50
    assert rows[0].dtype == np.int16
    del rows
    after = rtsys.get_allocation_stats()
    _nrt_python.memsys_disable_stats()
    assert after.alloc - before.alloc == after.free - before.free > 0
    for shape in ((-1, 2), (2**40, 2**40)):
        with pytest.raises(ValueError, match=r"shape|negative|too big"):
            made(*shape)
