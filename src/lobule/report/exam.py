"""The report on one lesion."""

from collections import defaultdict
from functools import partial
from pathlib import Path

from PIL import Image

from lobule.report.charts import enhancement_chart, map_chart
from lobule.report.display import map_title
from lobule.report.page import picture_uri, write_page
from lobule.report.panels import Panel, habitat_panel, projection_panel, slice_panel
from lobule.report.raster import picture, strip
from lobule.report.saved import SavedExam
from lobule.report.vector import Drawing
from lobule.report.viewer import viewer_data
from lobule.results import store
from lobule.results.folder import LesionFolder
from lobule.results.scene import DIFFUSION

KEY_NUMBERS = {
    "summary.volume_ml": "Tumor volume",
    "summary.longest_diameter_mm": "Longest diameter",
    "summary.ftv_ml": "Functional volume",
    "summary.enhancement_first_percent": "First enhancement",
    "summary.ser_median": "Median SER",
    "summary.washout_fraction": "Wash-out share",
    "summary.adc_mean": "Mean ADC",
}


def write_exam_report(folder: Path) -> None:
    """Write report.html, and the picture for the review page, from a folder's saved results."""
    saved, own = SavedExam.load(folder), LesionFolder(folder)
    panels = {
        title if saved.exam["tumor_ml"] else title.removesuffix(", with the tumor"): panel
        for title, panel in _panels(saved).items()
    }
    pictures = {title: picture(panel) for title, panel in panels.items()}
    with store.atomic(own.thumbnail) as partial_file:
        strip(list(pictures.items())[:-1]).save(partial_file, "JPEG", quality=75)
    has_habitats = {"lesion/masks/habitats", "lesion/signal"} <= saved.arrays.keys()
    exam, reasons = saved.exam, defaultdict(list)
    for name, reason in (exam["not_written"] | exam["missing"]).items():
        reasons[reason].append(name)
    write_page(
        "exam.html",
        own.report,
        title=f"{exam['patient']}, exam {exam['exam']}",
        simulated=exam["simulated"],
        exam=exam,
        has_tumor=bool(exam["tumor_ml"]),
        key_numbers=KEY_NUMBERS,
        values=saved.merged("values"),
        units=saved.merged("units"),
        records=saved.records,
        reasons=reasons,
        slice_number=saved.arrays["lesion/numbers"][saved.arrays["lesion/center"]],
        overview=[(title, panel, _uri(pictures[title])) for title, panel in panels.items()],
        scenes=saved.scenes,
        single="lesion/image" in saved.arrays,
        enhancement=Drawing(enhancement_chart(saved)) if "curves/tumor" in saved.arrays else None,
        habitats=_uri(picture(habitat_panel(saved))) if has_habitats else None,
        map_charts={map_title(x): Drawing(map_chart(saved, x)) for x in exam["map_curves"]},
        viewer=viewer_data(saved),
    )


def _uri(image: Image.Image) -> str:
    return picture_uri(image, "JPEG", quality=92, subsampling=0)


def _panels(saved: SavedExam) -> dict[str, Panel]:
    """Return the pictures of the overview by title. The review page shows all but the last."""
    cut, maps = partial(slice_panel, saved), saved.under("lesion/maps/")
    if "lesion/image" in saved.arrays:
        return {
            "Whole slice": cut(scene="whole"),
            "With the outline": cut(),
            "Without it": cut(outlined=False),
        }
    if "projection" not in saved.arrays:
        weighted = "Highest b-value" if "lesion/weighted" in saved.arrays else "ADC"
        return {
            f"{weighted}, whole slice": cut(scene="whole", weighted=True),
            weighted: cut(weighted=True),
            "ADC, with the tumor": cut(),
            "ADC in the tumor": cut(map="adc" if "adc" in maps else ""),
        }
    panels = {
        "Projection of the subtraction": projection_panel(saved),
        "After contrast": cut(scene="whole"),
        "Subtraction, with the tumor": cut(subtract=True),
    }
    if f"{DIFFUSION}lesion" in saved.scenes:
        panels["ADC, with the tumor"] = cut(scene=f"{DIFFUSION}lesion")
    if "t2_lesion" in saved.scenes:
        panels["T2, with the tumor"] = cut(scene="t2_lesion")
    if "ser" in maps:
        return panels | {"SER (above 1 washes out)": cut(map="ser")}
    return panels | {"After contrast, with the tumor": cut()}
