"""An exam from DICOM files."""

import re
from collections import defaultdict
from collections.abc import Collection, Iterable, Sequence

from lobule.core import Acquisition, Dce, Exam, Volume
from lobule.errors import InputError
from lobule.io.dicom.choose import Choice, NoDce, choose_dce
from lobule.io.dicom.frames import Frame, quiet, read_frames
from lobule.io.dicom.pixels import read_signal
from lobule.io.dicom.stacks import stack_frames
from lobule.io.dicom.timing import Timing, phase_times
from lobule.io.phases import select_phases

SIMULATOR = "lobule simulator"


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
    files: Iterable[str], times_s: Sequence[float] | None, series: Collection[int], study_uid: str
) -> Exam:
    studies = [frames for (_, uid), frames in read_studies(files).items() if study_uid in ("", uid)]
    with quiet():
        choice = _only_choice(studies, series)
        signal = read_signal([frame for frames in choice.volumes for frame in frames])
        t1 = Volume(read_signal(choice.t1.volumes()[0]), choice.t1.grid()) if choice.t1 else None
    volumes = signal.reshape(-1, *choice.grid.shape)
    found = select_phases(volumes, choice.names, times_s)
    start, given = found.start, found.times_s
    timing = phase_times(choice.volumes[start:]) if given is None else Timing(given, ())
    last = choice.volumes[-1][0]  # only phases after contrast name the agent
    return Exam(
        dce=Dce(volumes[start:], choice.grid, timing.times_s, _acquisition(last)),
        t1=t1,
        patient_id=last.patient_id,
        exam_id=visit_name(last),
        series=choice.lines,
        assumptions=(*found.assumptions, *timing.assumptions),
        flags=choice.flags | found.flags,
        dicom_files=tuple(dict.fromkeys(frame.file for frame in choice.volumes[start + 1])),
        simulated=last.manufacturer == SIMULATOR,
    )


def visit_name(frame: Frame) -> str:
    """Return the trial visit that ends the study's description (T0 to T4), or else its date."""
    visit = re.search(r"(?i)(ispy|acrin).*[\W_](T[0-4])$", frame.study_description)
    return visit[2].upper() if visit else re.sub(r"^(\d{4})(\d\d)", r"\1-\2-", frame.study_date)


def _only_choice(studies: list[list[Frame]], series: Collection[int]) -> Choice:
    outcomes: list[Choice | InputError] = []
    for frames in sorted(studies, key=len, reverse=True):
        try:
            outcomes.append(choose_dce(stack_frames(frames), series))
        except InputError as error:
            outcomes.append(error)
    exams = [each for each in outcomes if not isinstance(each, NoDce)] or outcomes[:1]
    if len(exams) != 1:
        raise InputError(
            f"Expected the DICOM files of one exam; found {len(exams)} exams. Give one exam's "
            "folder, or list them all with `lobule scan` and run `lobule extract`."
        )
    if isinstance(exams[0], InputError):
        raise exams[0]
    return exams[0]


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
