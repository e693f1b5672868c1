import numba
import numpy as np
import pytest
from numpy.testing import assert_array_equal

from lobule.kernels import lanes
from lobule.kernels.lanes import WIDTH


@numba.njit
def window(values, at, out):
    part = lanes.load_padded(values, at)
    lanes.store(out, 0, part)
    return lanes.total(part), lanes.highest(part)


@pytest.mark.parametrize("dtype", [np.int32, np.float32, np.float64])
def test_lanes_beyond_either_end_of_an_array_are_zero(dtype):
    around = np.random.default_rng(0).integers(-(2**19), 2**19, 100).astype(dtype)
    for size in (1, 5, WIDTH, 37):
        values, out = around[30 : 30 + size], np.empty(WIDTH, dtype)
        for at in range(-WIDTH, size + 1):
            expected = np.pad(values, WIDTH)[at + WIDTH : at + 2 * WIDTH]
            assert window(values, at, out) == (expected.sum(), expected.max())
            assert_array_equal(out, expected)
