import numpy as np
import pytest
from numpy.testing import assert_allclose

from lobule.imaging.ranks import median, percentile


@pytest.mark.parametrize("dtype", [np.int16, np.float32, np.float64])
def test_ranks_are_numpys(dtype):
    random = np.random.default_rng(0)
    for size in (1, 2, 3, 4, 50, 51, 3000):
        values = (1000 + 100 * random.normal(size=(size, 1))).astype(dtype)
        assert median(values) == np.median(values)
        for percent in (0, 16, 65, 99.8, 100):
            assert_allclose(percentile(values, percent), np.percentile(values, percent), 1e-6)


def test_a_nan_spreads_as_in_numpy():
    for size in (1, 2, 5, 6):
        values = np.r_[np.nan, np.arange(size - 1)]
        assert np.isnan([median(values), percentile(values, 0), percentile(values, 100)]).all()
