"""The report on one lesion."""

import io
from collections import defaultdict
from collections.abc import Callable
from functools import partial
from pathlib import Path

from PIL import Image

from lobule import store
from lobule.report import exam_plots as plots
from lobule.report.page import data_uri, figure, svg_uri, write_page
from lobule.report.saved import SavedExam
from lobule.report.viewer import viewer_data
from lobule.schema import RESULT_MARK

THUMBNAIL = f"{RESULT_MARK}/thumbnail.jpg"
KEY_NUMBERS = {
    "summary.volume_ml": "Tumor volume",
    "summary.longest_diameter_mm": "Longest diameter",
    "summary.ftv_ml": "Functional volume",
    "summary.enhancement_first_percent": "First enhancement",
    "summary.ser_median": "Median SER",
    "summary.washout_fraction": "Wash-out share",
}


def write_exam_report(folder: Path) -> None:
    """Write report.html, and the picture for the review page, from a folder's saved results."""
    saved = SavedExam.load(folder)
    overview = _overview(saved)
    with store.atomic(folder / THUMBNAIL) as thumbnail:
        wide, high = overview.size
        overview.crop((0, 0, int(wide * 0.708), high)).reduce(2).save(thumbnail, "JPEG", quality=75)
    buffer = io.BytesIO()
    overview.save(buffer, "JPEG", quality=92, subsampling=0)
    exam, reasons = saved.exam, defaultdict(list)
    for name, reason in (exam["not_written"] | exam["missing"]).items():
        reasons[reason].append(name)
    write_page(
        "exam.html",
        folder / "report.html",
        title=f"{exam['patient']}, exam {exam['exam']}",
        simulated=exam["simulated"],
        exam=exam,
        has_tumor="curves/tumor" in saved.arrays,
        key_numbers=KEY_NUMBERS,
        values=saved.merged("values"),
        units=saved.merged("units"),
        records=saved.records,
        reasons=reasons,
        slice_number=saved.arrays["lesion/numbers"][saved.arrays["lesion/center"]],
        overview=data_uri(buffer.getvalue(), "image/jpeg"),
        curves=_curves(saved),
        viewer=viewer_data(saved),
    )


def _curves(saved: SavedExam) -> list[tuple[str, str]]:
    """Return the small figures, each with its description."""
    wanted: dict[str, Callable[..., None]] = {"Enhancement over time": plots.plot_curves}
    if "lesion/masks/habitats" in saved.arrays:
        wanted["Habitats, in the colours of their curves"] = plots.plot_habitats
    for name in saved.exam["map_curves"]:
        wanted[f"{plots.map_title(name)} over time"] = partial(plots.plot_map_curve, name=name)
    figures = []
    for description, plot in wanted.items():
        with figure(5.4, 3.5) as drawing:
            plot(saved, drawing.add_axes((0.13, 0.14, 0.84, 0.73)))
            figures.append((description, svg_uri(drawing)))
    return figures


def _overview(saved: SavedExam) -> Image.Image:
    from matplotlib.backends.backend_agg import FigureCanvasAgg

    with figure(12.5, 3.3, dpi=128) as drawing:
        projection, whole, lesion, ser = (
            drawing.add_axes((0.002 + 0.236 * i, 0.025, 0.23, 0.871)) for i in range(4)
        )
        plots.plot_projection(saved, projection)
        plots.plot_slice(saved, whole, scene="whole")
        plots.plot_slice(saved, lesion, subtract=True)
        name = "ser" if "lesion/maps/ser" in saved.arrays else ""
        plots.plot_slice(saved, ser, map=name)
        projection.set_title("Projection of the subtraction", y=1)
        whole.set_title("After contrast", y=1)
        lesion.set_title("Subtraction, with the tumor", y=1)
        ser.set_title("SER (above 1 washes out)" if name else "After contrast", y=1)
        canvas = FigureCanvasAgg(drawing)
        canvas.draw()
    return Image.frombuffer("RGBA", canvas.get_width_height(), canvas.buffer_rgba()).convert("RGB")
