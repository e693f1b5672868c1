"""CSV that a spreadsheet shows as it is, and never runs."""

import csv
import re
from collections.abc import Iterable
from itertools import chain
from pathlib import Path
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    import pandas as pd

_CELLS_AT_ONCE = 1_000_000
# Matches text that a spreadsheet would run as a formula, also behind apostrophes. Such text gets
# one more apostrophe, so that removing one on reading always restores it.
_FORMULA = re.compile(r"'*[=+\-@\t\r]")


def write_rows(header: Iterable[Any], rows: Iterable[Iterable[Any]], path: Path) -> None:
    """Write UTF-8 CSV, in which None and NaN are empty.

    Formula-like text gets a leading apostrophe, which `read_table` removes.
    """
    with path.open("w", encoding="utf-8", newline="") as file:
        writer = csv.writer(file, lineterminator="\n")
        writer.writerows(map(_cell, row) for row in chain([header], rows))


def write_table(frame: "pd.DataFrame", path: Path) -> None:
    """Write a frame, without its index, as `write_rows` does."""
    step = _CELLS_AT_ONCE // (frame.shape[1] + 1) + 1
    parts = (frame.iloc[start : start + step] for start in range(0, len(frame), step))
    rows = (row for part in parts for row in part.to_numpy(object, na_value=None).tolist())
    write_rows(frame.columns, rows, path)


def unguard(text: str) -> str:
    return text[1:] if text.startswith("'") and _FORMULA.match(text) else text


def _cell(value: Any) -> Any:
    if isinstance(value, str):
        return f"'{value}" if _FORMULA.match(value) else value
    return value if value == value else None
