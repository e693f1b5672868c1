"""An exam from NIfTI or NRRD: a file for each phase, or one 4D file."""

from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.core import Dce, Exam, Grid
from lobule.errors import GridError
from lobule.io.images import read_image, volume_count
from lobule.io.limits import check_voxels
from lobule.io.phase_files import order_phases, stem
from lobule.io.phases import select_phases

_NO_TIMES = "These files hold no phase times, so they are unknown. Give them with --times."


def read_converted_exam(
    files: Sequence[Path], times_s: Sequence[float] | None, *, in_order: bool = False
) -> Exam:
    """Read phases from image files, which their names put in order unless they are `in_order`."""
    phases, reasons = (files, {}) if in_order or len(files) == 1 else order_phases(files)
    volumes, grid, mended = _stack(phases)
    names = [stem(file) for file in phases for _ in range(volume_count(file))]
    found = select_phases(volumes, names, times_s)
    used = {file: f"used, as DCE file {i} of {len(phases)}" for i, file in enumerate(phases, 1)}
    return Exam(
        dce=Dce(volumes[found.start :], grid, found.times_s),
        patient_id=phases[0].absolute().parent.name,
        series=tuple(f"{file.name}: {why}" for file, why in (used | reasons).items()),
        assumptions=(*(found.assumptions or [_NO_TIMES]), *mended),
        flags=found.flags,
    )


def _stack(files: Sequence[Path]) -> tuple[NDArray[Any], Grid, tuple[str, ...]]:
    """Join the files' volumes, as int16 where that holds them: it subtracts without wrapping."""
    arrays, grid = [], None
    for file in files:
        image = read_image(file)
        grid = grid or image.grid
        check_voxels((len(files), *grid.shape), "The exam")
        try:
            array = image.grid.view(image.arrays, grid)
        except GridError:
            raise GridError(
                f"{file.name} lies on another grid than {files[0].name}. "
                "Resample the phases to one grid, or move out the file if it is no phase."
            ) from None
        if array.dtype.kind != "f":
            short = array.max() < 2**15 and array.min() >= -(2**15)
            array = array.astype(np.int16 if short else np.float32, copy=False)
        arrays.append(array)
    assert grid is not None
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays), grid, image.notes
