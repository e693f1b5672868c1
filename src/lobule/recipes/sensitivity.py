"""How far each built-in feature moves when the tumor stays the same."""

import csv
import gzip
from collections import defaultdict
from collections.abc import Mapping
from pathlib import Path

TABLE = Path(__file__).with_name("sensitivity.csv.gz")  # validation/sensitivity.py measures it


def read_sensitivity() -> tuple[list[str], Mapping[str, list[float]]]:
    """Return the names of the columns, and their values by feature; NaN where none was measured.

    They are the typical change in percent under motion, noise, voxel size and timing.
    """
    with gzip.open(TABLE, "rt", encoding="utf-8", newline="") as file:
        (_, *columns), *rows = csv.reader(file)
    known = {name: [float(cell or "nan") for cell in cells] for name, *cells in rows}
    return columns, defaultdict(lambda: [float("nan")] * len(columns), known)
