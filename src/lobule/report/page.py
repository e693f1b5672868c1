"""What the pages share: templates that escape all text, and figures embedded in the page."""

import base64
import io
import math
import re
from collections.abc import Iterator
from contextlib import contextmanager
from functools import cache
from pathlib import Path
from typing import TYPE_CHECKING, Any

import jinja2

from lobule.results import store
from lobule.version import __version__

if TYPE_CHECKING:
    from matplotlib.figure import Figure
    from PIL.Image import Image

# Okabe and Ito's colours, which stay apart under every common kind of colour blindness.
COLORS = ("#0072B2", "#D55E00", "#009E73", "#CC79A7", "#E69F00", "#56B4E9", "#F0E442")
_STYLE = {
    "font.size": 10,
    "axes.spines.top": False,
    "axes.spines.right": False,
    "axes.edgecolor": "#6b7480",
    "axes.prop_cycle": f"cycler(color={list(COLORS)})",
    "legend.frameon": False,
    "svg.hashsalt": "lobule",
    "text.parse_math": False,
}


def write_page(template: str, path: Path, **context: Any) -> None:
    """Fill a template that extends base.html, which takes `title` and `simulated`."""
    with store.atomic(path) as partial:
        stream = _environment().get_template(template).stream(version=__version__, **context)
        stream.dump(str(partial), encoding="utf-8")


@contextmanager
def figure(width_in: float, height_in: float, **options: Any) -> Iterator["Figure"]:
    """Yield a figure in the house style, without touching pyplot's state."""
    import matplotlib
    from matplotlib.figure import Figure

    with matplotlib.rc_context(_STYLE):  # type: ignore[arg-type]
        yield Figure((width_in, height_in), **options)


def save_figure(drawing: "Figure", stem: Path) -> str:
    """Write a figure as PNG and SVG, for print. Return the SVG to embed in a page."""
    for form in ("png", "svg"):
        with store.atomic(stem.with_name(f"{stem.name}.{form}")) as partial:
            partial.write_bytes(content := _encoded(drawing, form, dpi=300))
    return data_uri(content, "image/svg+xml")


def svg_uri(drawing: "Figure") -> str:
    return data_uri(_encoded(drawing, "svg"), "image/svg+xml")


def _encoded(drawing: "Figure", form: str, **options: Any) -> bytes:
    """Leave out the date and the software, so that the same figure gives the same file."""
    file = io.BytesIO()
    metadata = {"Date": None, "Creator": None} if form == "svg" else {"Software": None}
    drawing.savefig(file, format=form, metadata=metadata, **options)
    return file.getvalue()


def picture_uri(picture: "Image", form: str, **options: Any) -> str:
    picture.save(file := io.BytesIO(), form, **options)
    return data_uri(file.getvalue(), f"image/{form.lower()}")


def data_uri(content: bytes, media_type: str) -> str:
    return f"data:{media_type};base64,{base64.b64encode(content).decode()}"


def pretty_unit(unit: str) -> str:
    """Raise the powers of a unit that tables hold as plain text.

    >>> pretty_unit("10^-6 mm2/s")
    '10⁻⁶ mm²/s'
    """
    raised = str.maketrans("-0123456789", "⁻⁰¹²³⁴⁵⁶⁷⁸⁹", "^")
    return re.sub(r"\^-?\d+|(?<=mm)[23]", lambda power: power[0].translate(raised), unit)


def number(value: float | None) -> str:
    """Three significant digits, and whole numbers in full.

    >>> [number(value) for value in (0.12345, 197.85, 41097, None)]
    ['0.123', '198', '41,097', 'missing']
    """
    if value is None or math.isnan(value):
        return "missing"
    return f"{value:,.0f}" if 100 <= abs(value) < 1e9 else f"{value:.3g}"


@cache
def _environment() -> jinja2.Environment:
    environment = jinja2.Environment(
        loader=jinja2.PackageLoader("lobule.report"),
        autoescape=True,
        undefined=jinja2.StrictUndefined,
        trim_blocks=True,
        lstrip_blocks=True,
    )
    environment.filters |= {"number": number, "unit": pretty_unit}
    return environment
