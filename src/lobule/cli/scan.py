"""`lobule scan`."""

import sys
from pathlib import Path

from lobule.cli.options import Boxes, Masks, Output
from lobule.cli.progress import progress_bars
from lobule.errors import InputError


def scan(*data: Path, output: Output, boxes: Boxes = None, masks: Masks = None) -> None:
    """Find the exams in folders and list them in a manifest. Your edits to it are kept.

    Parameters
    ----------
    data
        Folders of DICOM, NIfTI or NRRD, in any arrangement.
    """
    from lobule.workflows.scan import scan

    if not data:
        raise InputError("Give the folder to scan, as in `lobule scan DATA -o manifest.csv`.")
    with progress_bars() as progress:
        table = scan(data, output, boxes=boxes, masks=masks, progress=progress)
    troubled = table[table["problems"].fillna("") != ""]
    for row in troubled.head(5).itertuples():
        print(f"{row.patient}, exam {row.exam}: {row.problems}", file=sys.stderr)
    print(f"Rows: {len(table)}, {len(troubled)} of them with a problem.\nManifest: {output}")
