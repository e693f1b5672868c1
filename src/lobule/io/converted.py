"""An exam from NIfTI or NRRD: a file for each volume, or 4D files."""

import json
from collections.abc import Sequence
from contextlib import suppress
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.core import Acquisition, Dce, Grid
from lobule.core.itk import single_volume
from lobule.errors import GridError
from lobule.io.diffusion import adc_map, weighted_series
from lobule.io.diffusion_files import DiffusionFiles
from lobule.io.images import read_image, stem, volume_count
from lobule.io.limits import check_voxels
from lobule.io.parts import Parts
from lobule.io.phases import select_phases

_NO_TIMES = "These files hold no phase times, so they are unknown. Give them with --times."


def read_phases(files: Sequence[Path], times_s: Sequence[float] | None) -> Parts:
    """Read the DCE series from its files, which are in order."""
    volumes, grid, notes = _stack(files)
    names = [stem(file) for file in files for _ in range(volume_count(file))]
    found = select_phases(volumes, names, times_s)
    read = Parts(
        dce=Dce(volumes[found.start :], grid, found.times_s),
        assumptions=found.assumptions or (_NO_TIMES,),
        flags=found.flags,
    )
    return read | notes


def read_dwi(files: DiffusionFiles, given: Sequence[float] | None) -> Parts:
    """Read the diffusion series, or say that its b-values are unknown."""
    if not (b_values := given or files.b_values()):
        return Parts(no_diffusion=files.question)
    volumes, grid, notes = _stack(files.dwi)
    return weighted_series(volumes, grid, b_values, Acquisition()) | notes


def read_adc(file: Path) -> Parts:
    volumes, grid, notes = _stack([file])
    return adc_map(single_volume(volumes * _display_scale(file), grid), file.name) | notes


def _display_scale(file: Path) -> float:
    """dcm2niix undoes Philips's scaling, which suits signal but takes ADC out of its unit."""
    sidecar = file.with_name(f"{stem(file)}.json")
    with suppress(OSError, ValueError, KeyError, TypeError):
        facts = json.loads(sidecar.read_bytes())
        if facts["UsePhilipsFloatNotDisplayScaling"]:
            return float(facts["PhilipsRescaleSlope"] * facts["PhilipsScaleSlope"])
    return 1.0


def _stack(files: Sequence[Path]) -> tuple[NDArray[Any], Grid, Parts]:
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
                "Resample them to one grid, or move out the file if it is not of that series."
            ) from None
        if array.dtype.kind != "f":
            short = array.max() < 2**15 and array.min() >= -(2**15)
            array = array.astype(np.int16 if short else np.float32, copy=False)
        arrays.append(array)
    assert grid is not None
    notes = Parts(assumptions=image.notes, flags=image.flags)
    return arrays[0] if len(arrays) == 1 else np.concatenate(arrays), grid, notes
