import numpy as np
from hypothesis import given
from hypothesis import strategies as st
from numpy.testing import assert_allclose
from scipy.interpolate import CubicSpline

from lobule.imaging.kinetics.spline import cubic_spline


@given(st.integers(4, 150), st.integers(1, 5), st.floats(0.01, 10), st.integers(0, 999))
def test_the_spline_is_scipys(n_nodes, n_columns, step, seed):
    random = np.random.default_rng(seed)
    nodes = random.normal() + step * np.arange(n_nodes)
    values = random.normal(size=(n_nodes, n_columns))
    places = np.append(nodes, random.uniform(nodes[0] - step, nodes[-1] + step, 50))
    expected = CubicSpline(nodes, values)(places)
    assert_allclose(cubic_spline(nodes, values, places), expected, rtol=0, atol=1e-12)
