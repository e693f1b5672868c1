"""The exam report's pictures and charts, against geometry and against Matplotlib."""

import base64
import gzip
import re

import matplotlib
import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from hypothesis.extra.numpy import arrays
from matplotlib.figure import Figure
from numpy.testing import assert_allclose, assert_array_equal
from PIL import ImageColor

from lobule.report import exam_plots
from lobule.report.charts import Band, Chart, Line
from lobule.report.display import LABEL_COLORS, TUMOR_COLOR, map_colors
from lobule.report.panels import Panel, edges, habitat_panel, slice_panel
from lobule.report.raster import SIDE, picture
from lobule.report.saved import SavedExam
from lobule.report.vector import Axis, Drawing
from lobule.report.viewer import viewer_data


@pytest.fixture
def saved():
    """One slice whose tumor is a row of three voxels, with an SER of 0, 2 and none."""
    tumor, ser = np.zeros((1, 4, 6), np.uint8), np.ones((1, 4, 6), np.float32)
    tumor[0, 1, 2:5], ser[0, 1, 2:5] = 1, (0, 2, np.nan)
    scene = {
        "signal": np.full((2, 1, 4, 6), 100),
        "phases": np.arange(2),
        "spacing_mm": np.array([1.0, 2.0, 1.0]),
        "numbers": np.array([1]),
        "center": np.array(0),
        "masks/tumor": tumor,
        "masks/habitats": tumor * np.arange(6, dtype=np.uint8),
        "maps/ser": ser,
    }
    named = {f"{name}/{key}": x for name in ("whole", "lesion") for key, x in scene.items()}
    exam = {"times_s": None, "n_phases": 2, "map_curves": {"dhog": [None, 3]}}
    records = {"summary": {"layers": {"maps/ser": ""}}}
    return SavedExam(exam, records, named | {"sides": np.array(list("APRL"))})


@pytest.mark.parametrize(
    ("name", "theirs"), [("ser", "RdYlBu_r"), ("wavelet_detail", "RdBu_r"), ("ve", "viridis")]
)
def test_the_colour_scales_are_matplotlibs(name, theirs):
    expected = 255 * matplotlib.colormaps[theirs](np.arange(256))[:, :3]
    assert_allclose(map_colors(name, 256), expected, atol=5.5)


def test_maps_and_habitats_colour_only_the_tumors_defined_voxels(saved):
    expected = np.full((4, 6, 3), 255)
    expected[1, 2:4] = [ImageColor.getrgb(end) for end in ("#313695", "#a50026")]
    assert_array_equal(slice_panel(saved, map="ser").pixels, expected)
    expected[1, 2:5] = [ImageColor.getrgb(color) for color in LABEL_COLORS[1:4]]
    assert_array_equal(habitat_panel(saved).pixels, expected)


@given(arrays(bool, st.tuples(st.integers(1, 8), st.integers(1, 8))))
def test_a_pixel_is_in_the_mask_if_an_odd_number_of_edges_lie_before_it(mask):
    crossings = np.zeros((2, *np.add(mask.shape, 1)), int)
    for (x, y), (end_x, _) in edges(mask):
        crossings[int(x == end_x), y, x] += 1
    for axis in (0, 1):
        assert_array_equal(crossings[axis].cumsum(axis) % 2, np.pad(mask, (0, 1)))


def test_a_picture_is_in_true_proportions_with_its_outline_and_ruler_to_scale():
    mask = np.zeros((31, 31), bool)
    mask[10:20, 5:15] = True
    panel = Panel(np.full((31, 31, 3), 80, np.uint8), 1, 2, list("APRL"), True, edges(mask))
    pixels, per_mm = np.asarray(picture(panel)), SIDE / 62
    assert np.count_nonzero(pixels[:, SIDE // 4, 2] == 80) == pytest.approx(31 * per_mm, abs=4)
    rows, columns = np.nonzero((pixels == ImageColor.getrgb(TUMOR_COLOR)).all(axis=2))
    found_mm = np.array([rows.min(), rows.max(), columns.min(), columns.max()]) / per_mm
    assert_allclose(found_mm, [25.5, 35.5, 10, 30], atol=0.2)
    assert np.count_nonzero(pixels[-12, : SIDE // 3, 0]) == pytest.approx(10 * per_mm, abs=1)


def test_the_plots_on_axes_count_from_a_pixels_centre(saved):
    outlined, mapped, habitats, curve = Figure().subplots(4)
    exam_plots.plot_slice(saved, outlined)
    corners = outlined.lines[0].get_xydata()
    assert_array_equal([np.nanmin(corners, 0), np.nanmax(corners, 0)], [[1.5, 0.5], [4.5, 1.5]])
    exam_plots.plot_slice(saved, mapped, map="ser")
    assert mapped.child_axes[0].get_ylim() == (0, 2)
    exam_plots.plot_habitats(saved, habitats)
    assert habitats.get_aspect() == 2
    exam_plots.plot_map_curve(saved, curve, "dhog")
    assert_array_equal(curve.lines[0].get_xydata(), [[0, np.nan], [1, 3]])


def test_the_viewers_masks_are_exact(saved):
    for name, uri in viewer_data(saved)["scenes"]["whole"]["masks"].items():
        sent = gzip.decompress(base64.b64decode(uri.split(",")[1]))
        assert list(sent) == saved.arrays[f"whole/masks/{name}"].ravel().tolist()


@given(st.lists(st.floats(width=32), min_size=1, max_size=5))
def test_an_axis_holds_every_value_and_its_ticks_lie_where_their_labels_say(values):
    axis = Axis(values, 300, 0)
    assert all(0 < axis.place(value) < 300 for value in values if np.isfinite(value))
    assert 3 <= len({label for _, label in axis.ticks}) == len(axis.ticks) <= 9
    for place, label in axis.ticks:
        assert axis.place(float(label)) == pytest.approx(place, abs=0.5)


def test_lines_and_bands_break_where_a_value_is_undefined():
    values = np.array([0, 1, np.nan, 3, 4])
    line, band = Line(values, "red"), Band(values, np.arange(5.0) + 1, "red", "")
    drawing = Drawing(Chart(None, 5, "", [line], [band]))
    assert [label for _, label in drawing.x.ticks] == list("01234")
    for path, count in ((drawing.path(line), 2), (drawing.area(band), 4)):
        assert [len(re.findall(",", run)) for run in path.split("M")[1:]] == [count, count]
    across, down = np.transpose(drawing.points(line))
    assert np.corrcoef(across, down)[0, 1] == pytest.approx(-1)
