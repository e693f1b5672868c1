"""An exam from DICOM files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence
from typing import Any

from numpy.typing import NDArray

from lobule.core import Acquisition, Dce, Grid, Volume
from lobule.core.exam import SIMULATOR
from lobule.errors import InputError
from lobule.io.dicom.choose import Choice
from lobule.io.dicom.frames import Frame, quiet, read_frames
from lobule.io.dicom.mosaic import read_mosaics
from lobule.io.dicom.pixels import read_signal
from lobule.io.dicom.stacks import Stack, in_stored_order, stack_frames
from lobule.io.dicom.study import Study, choose_series
from lobule.io.dicom.timing import Timing, phase_times
from lobule.io.dicom.weighted import Weighted, choose_diffusion
from lobule.io.diffusion import adc_map, brightness, listed, weighted_series
from lobule.io.parts import Parts, or_no_diffusion
from lobule.io.phases import select_phases


def read_studies(files: Iterable[str]) -> dict[tuple[str, str], list[Frame]]:
    """Return the frames of DICOM files by patient and study."""
    studies = defaultdict(list)
    with quiet():
        for file in files:
            for frame in read_frames(file):
                if frame.series_uid:
                    studies[frame.patient_id, frame.study_uid].append(frame)
    return studies


def read_dicom_exam(
    files: Iterable[str],
    times_s: Sequence[float] | None,
    b_values: Sequence[float] | None,
    series: Collection[int],
    study_uid: str,
) -> Parts:
    studies = [frames for (_, uid), frames in read_studies(files).items() if study_uid in ("", uid)]
    with quiet():
        study = _only_study(studies, series, b_values)
        dce = _read_dce(study.dce, times_s) if study.dce else Parts(no_dce=study.no_dce)
        diffusion = _read_diffusion(study.diffusion, strict=bool(b_values))
    return dce | diffusion | Parts(series=study.lines)


def read_dicom_adc(files: Iterable[str]) -> Parts:
    """Read the ADC map among the files, or their one volume whatever it is called."""
    frames = [frame for study in read_studies(files).values() for frame in study]
    stacks = stack_frames(frame for frame in frames if frame.is_mr_volume)
    stack = stacks[0] if len(stacks) == 1 else choose_diffusion(stacks, (), None).adc
    if stack is None or stack.n_volumes > 1:
        raise InputError("These DICOM files hold no ADC map. Give the folder of that series alone.")
    with quiet():
        return _read_adc(stack) | Parts(series=(f"{stack.label}: used, as the ADC map",))


def visit_name(frame: Frame) -> str:
    """Return the trial visit that ends the study's description (T0 to T4), or else its date."""
    visit = re.search(r"(?i)(ispy|acrin).*[\W_](T[0-4])$", frame.study_description)
    return visit[2].upper() if visit else re.sub(r"^(\d{4})(\d\d)", r"\1-\2-", frame.study_date)


def _only_study(
    studies: list[list[Frame]], series: Collection[int], b_values: Sequence[float] | None
) -> Study:
    """Return the one study that has DCE, or else the one that has diffusion."""
    outcomes: list[Study | InputError] = []
    for frames in sorted(studies, key=len, reverse=True):
        try:
            outcomes.append(choose_series(frames, series, b_values))
        except InputError as error:
            outcomes.append(error)
    exams = (
        [each for each in outcomes if isinstance(each, InputError) or each.dce]
        or [each for each in outcomes if isinstance(each, Study) and each.has_diffusion]
        or outcomes[:1]
    )
    if len(exams) != 1:
        raise InputError(
            f"Expected the DICOM files of one exam; found {len(exams)} exams. Give one exam's "
            "folder, or list them all with `lobule scan` and run `lobule extract`."
        )
    if isinstance(exams[0], InputError):
        raise exams[0]
    return exams[0]


def _read_dce(choice: Choice, times_s: Sequence[float] | None) -> Parts:
    volumes = _read_volumes(choice.volumes)
    t1 = Volume(read_signal(choice.t1.volumes()[0]), choice.t1.grid()) if choice.t1 else None
    found = select_phases(volumes, choice.names, times_s)
    start, given = found.start, found.times_s
    timing = phase_times(choice.volumes[start:]) if given is None else Timing(given, ())
    last = choice.volumes[-1][0]  # only phases after contrast name the agent
    return _identity(last, choice.volumes[start + 1]) | Parts(
        dce=Dce(volumes[start:], choice.grid, timing.times_s, _acquisition(last)),
        t1=t1,
        assumptions=(*found.assumptions, *timing.assumptions),
        flags=choice.flags | found.flags,
    )


def _read_diffusion(chosen: Weighted, *, strict: bool) -> Parts:
    """Read the series and the map. Unless `strict`, a fault in either does not stop the exam."""
    parts = Parts()
    if chosen.volumes:
        parts |= _read_dwi(chosen) if strict else or_no_diffusion(_read_dwi, chosen)
    if chosen.adc:
        parts |= or_no_diffusion(_read_adc, chosen.adc)
    return parts | Parts(no_diffusion=chosen.lacking, flags=chosen.flags)


def _read_dwi(chosen: Weighted) -> Parts:
    volumes, grid = _placed(chosen.volumes, chosen.stacks[0])
    frame = chosen.volumes[0][0]
    if not chosen.b_values:
        levels = listed(brightness(volumes))
        hint = f" Their signals are {levels} % of the brightest, which has the lowest b."
        return Parts(no_diffusion=chosen.lacking + (hint if len(volumes) > 1 else ""))
    series = weighted_series(volumes, grid, chosen.b_values, _acquisition(frame))
    return series | _identity(frame, chosen.volumes[0])


def _read_adc(stack: Stack) -> Parts:
    frames = stack.volumes()[0]
    (values,), grid = _placed([frames], stack, physical=True)
    return adc_map(Volume(values, grid), stack.label) | _identity(stack.first, frames)


def _placed(
    volumes: list[list[Frame]], stack: Stack, *, physical: bool = False
) -> tuple[NDArray[Any], Grid]:
    if "MOSAIC" in stack.first.image_type:
        return read_mosaics([frames[0] for frames in volumes])
    volumes, grid = in_stored_order(volumes, stack.grid())
    return _read_volumes(volumes, physical=physical), grid


def _read_volumes(volumes: list[list[Frame]], *, physical: bool = False) -> NDArray[Any]:
    signal = read_signal([frame for frames in volumes for frame in frames], physical=physical)
    return signal.reshape(len(volumes), -1, *signal.shape[1:])


def _identity(frame: Frame, shown: Sequence[Frame]) -> Parts:
    return Parts(
        patient_id=frame.patient_id,
        exam_id=visit_name(frame),
        dicom_files=tuple(dict.fromkeys(each.file for each in shown)),
        simulated=frame.manufacturer == SIMULATOR,
    )


def _acquisition(frame: Frame) -> Acquisition:
    strength = frame.field_strength
    agent = frame.contrast_agent
    return Acquisition(
        manufacturer=frame.manufacturer,
        model=frame.model,
        field_strength_t=strength / 10_000 if strength and strength > 100 else strength,  # gauss
        repetition_time_ms=frame.repetition_time_ms or None,
        echo_time_ms=frame.echo_time_ms or None,
        flip_angle_deg=frame.flip_angle_deg or None,
        contrast_agent=None if (agent or "").upper() in ("NONE", "NO") else agent,
        contrast_volume_ml=frame.contrast_volume_ml or None,
        patient_weight_kg=frame.patient_weight_kg or None,
    )
