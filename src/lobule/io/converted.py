"""An exam from NIfTI or NRRD: a file for each phase, or one 4D file."""

import os
import re
from collections import defaultdict
from collections.abc import Sequence
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.core import Dce, Exam, Grid
from lobule.errors import GridError, InputError
from lobule.io.images import SUFFIXES, is_image_file, read_image, volume_count
from lobule.io.limits import check_voxels
from lobule.io.phase_names import post_number, says_post, says_pre, words
from lobule.io.phases import select_phases, signal_doubts

_MASK = r"masks?|seg\w*|labels?|roi|voi|gt|tumou?r|lesion|fgt|breast"
_OTHER = r"sub\w*|mip|ser|pe\d?|adc|dwi|diff\w*|t2w?|stir|tse|fse|loc\w*|scout|ktrans"
_PLACES = {"early": 1, "mid": 2, "late": 3, "delayed": 4}
_FIX = "Name them like pre, post1, post2 or dce_0, dce_1, dce_2, or join them in one 4D file."


def stem(file: Path) -> str:
    return next(file.name[: -len(end)] for end in SUFFIXES if file.name.lower().endswith(end))


def exam_name(path: Path) -> str:
    """Name an exam by its folder, or by its one file."""
    return stem(path) if is_image_file(path) else path.name


def masks_among(files: Sequence[Path]) -> list[Path]:
    return _named(files, _MASK)


def order_phases(files: Sequence[Path]) -> tuple[list[Path], dict[Path, str]]:
    """Return the files that are phases, in order, and why each other one is not."""
    reasons = dict.fromkeys(_named(files, _OTHER), "named as another kind of image")
    reasons |= dict.fromkeys(masks_among(files), "named as a mask")
    rest = [file for file in files if file not in reasons]
    if len({file.parent for file in rest}) > 1:
        raise InputError(
            "The images are in several folders. Give one exam's folder, or list them all with "
            "`lobule scan` and run `lobule extract`."
        )
    pre = sorted((file for file in rest if says_pre(stem(file))), key=_place)[-1:]
    rest = [file for file in rest if not says_pre(stem(file))]
    runs = defaultdict(list)
    for file in sorted(rest, key=_place):
        runs[_pattern(file)].append(file)
    whole = [file for file in rest if volume_count(file) > 1]
    candidates = [[file] for file in whole] or sorted(runs.values(), key=len, reverse=True)
    if len(candidates) > 1 and len(candidates[0]) == len(candidates[1]):
        names = ", ".join(file.name for run in candidates for file in run)
        raise InputError(
            f"Cannot tell which of these are the phases, in what order: {names}. {_FIX}"
        )
    phases = candidates[0] if candidates else []
    if len(phases) > 1:
        _check_run(phases, has_pre=bool(pre), has_strays=len(runs) > 1)
    phases = pre + phases
    if not phases:
        raise InputError(f"No file is named as a DCE phase. {_FIX}")
    strays = {file: "not named like the phases" for file in files if file not in phases}
    return phases, strays | reasons


def read_converted_exam(
    files: Sequence[Path], times_s: Sequence[float] | None, *, in_order: bool = False
) -> Exam:
    """Read phases from image files, which their names put in order unless they are `in_order`."""
    phases, reasons = (files, {}) if in_order or len(files) == 1 else order_phases(files)
    volumes, grid, mended = _stack(phases)
    start, times, notes = select_phases(volumes, times_s)
    if times is None:
        notes.append(
            "These files hold no phase times, so they are unknown. Give them with --times."
        )
    used = {file: f"used, as DCE file {i} of {len(phases)}" for i, file in enumerate(phases, 1)}
    return Exam(
        dce=Dce(volumes[start:], grid, times),
        patient_id=phases[0].absolute().parent.name,
        series=tuple(f"{file.name}: {why}" for file, why in (used | reasons).items()),
        assumptions=(*notes, *mended),
        flags=signal_doubts(volumes[start:]),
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


def _named(files: Sequence[Path], pattern: str) -> list[Path]:
    """Return the files with a telling word, unless it is part of the exam's own name."""
    word = re.compile(rf"(?<![a-z])({pattern})(?![a-z])")
    root = os.path.commonpath([file.absolute().parent for file in files])
    names = {file: str(file.absolute().relative_to(root)).lower() for file in files}
    found = {file: set(word.findall(name)) for file, name in names.items()}
    before = [file for file in files if says_pre(file.name) or _place(file)[-1:] == [0]]
    own = set.intersection(*(found[file] for file in before or files))
    return [file for file in files if found[file] - own]


def _pattern(file: Path) -> tuple[str, ...]:
    """The words of a name that do not count phases."""
    name = re.sub(r"(?i)(?<=\d)(st|nd|rd|th)(?![a-z])", "", stem(file))
    return tuple(w for w in words(name) if not (w.isdigit() or w in _PLACES or post_number(w)))


def _place(file: Path) -> list[int]:
    places = (w if w.isdigit() else _PLACES.get(w) or post_number(w) for w in words(stem(file)))
    return [int(place) for place in places if place is not None]


def _check_run(run: Sequence[Path], *, has_pre: bool, has_strays: bool) -> None:
    """Refuse numbered files that are repeated, lack one, or may not start before contrast."""
    names = ", ".join(file.name for file in run)
    places = [_place(file) for file in run]
    if any(places.count(place) > 1 for place in places):
        raise InputError(f"Several files claim to be the same phase: {names}. Keep one of each.")
    varying = [column for column in zip(*places, strict=False) if len(set(column)) > 1]
    numbers = varying[-1] if varying else (0,)
    counted = all(not set(words(stem(file))) & set(_PLACES) for file in run)
    if counted and numbers[0] <= 1 and numbers[-1] - numbers[0] == len(run):
        raise InputError(f"A phase is missing between these files: {names}. Add it to the folder.")
    if not has_pre and numbers[0] > 0 and (has_strays or not counted or says_post(stem(run[0]))):
        raise InputError(f"Cannot tell which file is before contrast, beside {names}. {_FIX}")
