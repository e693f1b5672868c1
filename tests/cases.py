"""Fixtures that the tests of kinetics and of the papers share."""

import numpy as np
import pytest

from lobule.core import Dce, Exam, Grid, Lesion, Mask
from lobule.features.case import Case
from lobule.phantom import simulate


@pytest.fixture(scope="session")
def phantom():
    return simulate(
        random_state=4, diameter_mm=28, n_post=4, phase_s=90, spacing_mm=(2.5, 1.2, 1.2),
        bilateral=False, snr=60,
    )  # fmt: skip


@pytest.fixture
def case_of():
    """Build a case from (phase, slice, row, column) signals; the default region is everything."""

    def build(signal, mask=None, times_s=None, spacing_mm=(1, 1, 1)):
        grid = Grid.from_spacing(np.shape(signal)[1:], spacing_mm)
        mask = Mask(np.ones(grid.shape) if mask is None else mask, grid)
        return Case(Exam(dce=Dce(np.asarray(signal), grid, times_s)), Lesion(mask=mask))

    return build
