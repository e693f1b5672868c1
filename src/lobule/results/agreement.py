"""How well each reader's outline agrees with the others and with a reference."""

from collections.abc import Mapping, Sequence
from itertools import combinations

import numpy as np
import pandas as pd

from lobule.core import Grid
from lobule.imaging.segment.overlap import dice, surface_distances_mm
from lobule.results.folder import LesionFolder, read
from lobule.results.outlines import PackedMask
from lobule.schema import ROW_KEYS, SIMULATED_READER

CONSENSUS_DICE = 0.5
DICE_COLUMNS = (*ROW_KEYS[:3], "reader_a", "reader_b", "dice", "simulated", "needs_consensus")
REFERENCE = "reference_mask"  # its name as a reader
_DISTANCES = ("surface_distance_mm", "hausdorff95_mm", "volume_error_percent")


def dice_table(folders: Mapping[tuple[str, ...], Sequence[LesionFolder]]) -> pd.DataFrame:
    """Compare each pair of a lesion's readers, and each real reader with the row's reference.

    `folders` holds each lesion's keys and its readers' folders.
    """
    rows = []
    for keys, own in folders.items():
        saved = [read(folder.outlines) for folder in own]
        readers = {
            name: x and PackedMask(**x) for each in saved for name, x in each["readers"].items()
        }
        for a, b in combinations(readers, 2):
            simulated = any(name.startswith(SIMULATED_READER) for name in (a, b))
            overlap, *distances = _agreement(readers[a], readers[b], distances=not simulated)
            disputed = overlap < CONSENSUS_DICE and not simulated
            rows.append((*keys, a, b, overlap, simulated, disputed, *distances))
        for each in (each for each in saved if each.get("reference")):
            name = next(x for x in each["readers"] if not x.startswith(SIMULATED_READER))
            overlap, *distances = _agreement(readers[name], PackedMask(**each["reference"]))
            rows.append((*keys, name, REFERENCE, overlap, False, False, *distances))
    return pd.DataFrame(rows, columns=[*DICE_COLUMNS, *_DISTANCES])


def accuracy_table(pairs: pd.DataFrame) -> pd.DataFrame:
    """Summarize the comparisons with a reference in a `dice_table`: a row for each measure."""
    values = pairs.loc[pairs["reader_b"] == REFERENCE, ["dice", *_DISTANCES]].astype(float)
    table = pd.DataFrame(
        {
            "n": values.count(),
            "mean": values.mean(),
            "median": values.median(),
            "lower_quartile": values.quantile(0.25),
            "upper_quartile": values.quantile(0.75),
        }
    )
    return table.rename_axis("measure").reset_index()[: None if len(values) else 0]


def _agreement(
    ours: PackedMask | None, theirs: PackedMask | None, *, distances: bool = True
) -> tuple[float, ...]:
    """Return Dice and the `_DISTANCES`; the volume's error is a share of `theirs`.

    Dice is 0 if one outlined nothing; NaN if neither did, or if their grids differ.
    """
    if not (ours and theirs):
        return 0.0 if ours or theirs else np.nan, np.nan, np.nan, -100.0 if theirs else np.nan
    if ours.grid != theirs.grid:
        return (np.nan,) * 4
    start, stop = np.minimum(ours.start, theirs.start), np.maximum(ours.stop, theirs.stop)
    grid = Grid.from_spacing((stop - start).tolist(), ours.spacing_mm or (1, 1, 1))
    first, second = ours.within(grid, start), theirs.within(grid, start)
    apart = surface_distances_mm(first, second) if distances and ours.spacing_mm else [np.nan]
    error = 100 * (first.count / second.count - 1)
    return dice(first, second), float(np.mean(apart)), float(np.percentile(apart, 95)), error
