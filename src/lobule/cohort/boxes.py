"""A table of tumor boxes, such as the Duke collection's Annotation_Boxes."""

import os
from collections import defaultdict

import pandas as pd

from lobule.columns import find_column, is_identifier
from lobule.core import Box
from lobule.errors import InputError
from lobule.io.tables import read_table
from lobule.schema import plain_name

_ENDS = [f"{end} {axis}" for axis in ("Row", "Column", "Slice") for end in ("Start", "End")]


def read_boxes(path: str | os.PathLike[str]) -> dict[str, list[str]]:
    """Return each patient's boxes, by `plain_name`.

    The table has a patient ID, and either a box column or Start Row, End Row and so on.
    """
    table = read_table(path, wanted=["box", *_ENDS], text=True)
    key = next(filter(is_identifier, table), None)
    if key is None:
        raise InputError("The table of boxes has no patient column. Name one Patient ID.")
    typed = "box" in map(plain_name, table)
    columns = [find_column(table, name) for name in (["box"] if typed else _ENDS)]
    boxes = defaultdict(list)
    for line, patient, *cells in table.dropna(subset=columns, how="all")[
        [key, *columns]
    ].itertuples():
        ends = ["" if pd.isna(cell) else cell.removesuffix(".0") for cell in cells]
        text = ends[0] if typed else "rows={}:{},columns={}:{},slices={}:{}".format(*ends)
        try:
            boxes[plain_name(patient)].append(str(Box.parse(text)))
        except InputError as error:
            raise InputError(f"Line {line} of the table of boxes: {error}") from None
    return dict(boxes)
