"""A series of any name is measured where its transform says that the tumor lies."""

from dataclasses import replace

import numpy as np
import pytest
import scanner_files as files

import lobule
from lobule.core import Grid, Lesion, Mask, Volume
from lobule.errors import GridError
from lobule.features.case import Case
from lobule.features.sources.series import OnSeries, Series
from lobule.imaging.carry import carry
from lobule.imaging.place import place_mask
from lobule.stages.identity import fingerprint

TUMOR = Mask(files.tumor_array(), files.GRID)
OTHER = Grid.from_axes((30, 60, 50), (-55, 0, -5), [(0, 0, 1.3), (0, 0.6, 0), (0.9, 0, 0)])
SHIFT_MM = np.array([4.0, -5.0, 3.0])


def shifted(grid):
    affine = grid.affine.copy()
    affine[:3, 3] -= SHIFT_MM
    return Grid(grid.shape, affine)


def test_carrying_through_a_shift_equals_moving_the_mask():
    expected = place_mask(Mask(TUMOR.array, shifted(TUMOR.grid)), OTHER)
    assert expected.count > 100
    assert np.array_equal(carry(TUMOR, OTHER, lambda mm: mm + SHIFT_MM).array, expected.array)
    with pytest.raises(GridError, match="misses"):
        carry(TUMOR, OTHER, lambda mm: mm + 500)


def test_a_named_series_is_measured_through_its_transform():
    bright = place_mask(Mask(TUMOR.array, shifted(TUMOR.grid)), OTHER)
    plain = files.exam_of(files.signal())
    exam = replace(plain, other_images={"t2": Volume(9.0 * bright.array, OTHER)})
    aligned = replace(exam, to_reference={"t2": lambda mm: mm + SHIFT_MM})
    cases = [Case(each, Lesion(mask=TUMOR)) for each in (plain, exam, aligned)]
    means = [c.get(Series(name="t2")).inside(c.get(OnSeries(name="t2"))).mean() for c in cases[1:]]
    assert means[0] < 5
    assert means[1] == 9
    assert fingerprint(cases[0]) != fingerprint(cases[1])


def test_a_series_that_the_exam_lacks_is_missing_with_its_reason(tmp_path):
    text = '[features.a]\nkind = "lesion_size"\nregion = { kind = "on_series", name = "t2" }'
    (tmp_path / "r.toml").write_text(text)
    row = lobule.extract(files.exam_of(files.signal()), tmp_path / "r.toml", mask=TUMOR)
    assert "no t2 series" in row.attrs["missing"]["r.volume_ml"]
