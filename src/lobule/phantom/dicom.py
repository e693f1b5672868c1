"""A simulated exam as the files that a scanner would export."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike, NDArray

from lobule.core import Acquisition, Dce, Dwi, Exam, Grid
from lobule.core.exam import SIMULATOR
from lobule.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset

_INJECTION = datetime(2000, 1, 1, 10)
_DIFFUSION_SERIES = 200

Tags = dict[Any, Any]


@dataclass(frozen=True, eq=False)
class Scan:
    """Volumes to write as the series `name`. Each has its tags; those of None are left out."""

    name: str
    volumes: NDArray[Any]
    grid: Grid
    acquisition: Acquisition
    tags: Sequence[Tags]


def write_dicom(exam: Exam, folder: str | Path, *, one_series: bool = False) -> None:
    """Write a simulated exam as DICOM files, as a scanner would export it.

    InstanceNumber follows the stored order. AcquisitionTime is the start of each phase, and the
    injection is at the start of the first phase after contrast. Equal exams give equal files.

    Parameters
    ----------
    exam
        The `exam` of a phantom.
    folder
        Gets a folder for each series. Diffusion is a series of its own.
    one_series
        Put all phases in one series, and not each in its own.

    Examples
    --------
    >>> import lobule.phantom
    >>> phantom = lobule.phantom.simulate(spacing_mm=(9, 4, 4))  # doctest: +SKIP
    >>> lobule.phantom.write_dicom(phantom.exam, "simulated")  # doctest: +SKIP
    """
    series = [each for each in (exam.dce, exam.dwi) if each]
    timed = not exam.dce or exam.dce.times_s is not None
    if not (
        exam.simulated and timed and series and all(s.array.dtype == np.uint16 for s in series)
    ):
        raise InputError("write_dicom takes an exam from lobule.phantom.simulate, and no other.")
    scans = phase_scans(exam.dce, one_series=one_series) if exam.dce else []
    write_scans(exam, scans + ([diffusion_scan(exam.dwi)] if exam.dwi else []), folder)


def write_scans(exam: Exam, scans: Sequence[Scan], folder: str | Path) -> None:
    """Write series of a simulated exam, each to a folder of its own."""
    from pydicom.uid import generate_uid

    from lobule.phantom.encoding import SliceEncoder

    main = exam.dce or exam.dwi
    assert main is not None
    content = hashlib.sha256(main.array[-1].tobytes() + exam.grid.affine.tobytes()).hexdigest()

    def uid(*parts: object) -> str:
        return generate_uid(entropy_srcs=[content, exam.patient_id, exam.exam_id, repr(parts)])

    for scan in scans:
        image = _shared_header(exam, scan)
        image.StudyInstanceUID, image.SeriesInstanceUID = uid("study"), uid(scan.name)
        image.FrameOfReferenceUID = exam.grid.frame_of_reference or uid("frame")
        image.SeriesDescription = f"SIMULATED {scan.name.replace('_', ' ')}"
        series = Path(folder) / f"{scan.tags[0]['SeriesNumber']:03}_{scan.name}"
        series.mkdir(parents=True, exist_ok=True)
        corners = [_decimals(scan.grid.to_patient((i, 0, 0))) for i in range(scan.grid.shape[0])]
        for position, (volume, tags) in enumerate(zip(scan.volumes, scan.tags, strict=True)):
            image.update({key: value for key, value in tags.items() if value is not None})
            for key in (key for key, value in tags.items() if value is None):
                image.pop(key, None)
            encoder = SliceEncoder(image)
            for index, pixels in enumerate(volume.astype("<u2", copy=False)):
                number, own = position * len(volume) + index + 1, uid(scan.name, position, index)
                file = encoder.file(own, number, corners[index], pixels.tobytes())
                (series / f"{number:04}.dcm").write_bytes(file)


def clock(seconds: float) -> str:
    """Return the time of day that long after the injection, as DICOM writes it."""
    return f"{_INJECTION + timedelta(seconds=seconds):%H%M%S.%f}"


def phase_scans(dce: Dce, *, one_series: bool) -> list[Scan]:
    times = dce.known_times_s()
    tags = [
        {
            "SeriesNumber": 1 if one_series else phase + 1,
            "AcquisitionNumber": phase + 1,
            "TemporalPositionIdentifier": phase + 1,
            "NumberOfTemporalPositions": len(times),
            "AcquisitionTime": clock(time - times[1]),
            "ContentTime": clock(time - times[1]),
        }
        for phase, time in enumerate(times)
    ]
    if one_series:
        return [Scan("dyn", dce.array, dce.grid, dce.acquisition, tags)]
    return [
        Scan(f"dyn_post{i}" if i else "dyn_pre", dce.array[[i]], dce.grid, dce.acquisition, [own])
        for i, own in enumerate(tags)
    ]


def diffusion_scan(dwi: Dwi) -> Scan:
    shared = {
        "SeriesNumber": _DIFFUSION_SERIES,
        "ImageType": ["ORIGINAL", "PRIMARY", "DIFFUSION"],
        "ScanningSequence": ["EP", "SE"],
        "SequenceVariant": "NONE",
        "MRAcquisitionType": "2D",
    }
    tags = [shared | {"DiffusionBValue": b} for b in dwi.b_values.tolist()]
    return Scan("dwi", dwi.array, dwi.grid, dwi.acquisition, tags)


def _shared_header(exam: Exam, series: Scan) -> "Dataset":
    from pydicom import Dataset
    from pydicom.uid import MRImageStorage

    grid, scan = series.grid, series.acquisition
    image = Dataset()
    header: Tags = {
        "SpecificCharacterSet": "ISO_IR 192",
        "ImageType": ["ORIGINAL", "PRIMARY", "OTHER"],
        "SOPClassUID": MRImageStorage,
        "Modality": "MR",
        "PatientName": "SIMULATED^EXAM",
        "PatientID": exam.patient_id,
        "PatientBirthDate": "",
        "PatientSex": "F",
        "PatientWeight": scan.patient_weight_kg,
        "PatientPosition": "HFP",
        "BodyPartExamined": "BREAST",
        "Laterality": "",
        "StudyDate": f"{_INJECTION:%Y%m%d}",
        "StudyTime": f"{_INJECTION - timedelta(minutes=30):%H%M%S}",
        "ContentDate": f"{_INJECTION:%Y%m%d}",
        "StudyID": exam.exam_id[:16],
        "StudyDescription": "SIMULATED breast MRI",
        "AccessionNumber": "",
        "ReferringPhysicianName": "",
        "PositionReferenceIndicator": "",
        "Manufacturer": SIMULATOR,
        "MagneticFieldStrength": scan.field_strength_t,
        "ScanningSequence": "GR",
        "SequenceVariant": "SP",
        "ScanOptions": "",
        "MRAcquisitionType": "3D",
        "RepetitionTime": scan.repetition_time_ms,
        "EchoTime": scan.echo_time_ms,
        "EchoTrainLength": 1,
        "FlipAngle": scan.flip_angle_deg,
        "ContrastBolusAgent": scan.contrast_agent,
        "ContrastBolusVolume": scan.contrast_volume_ml,
        "SliceThickness": _decimals(grid.spacing_mm)[0],
        "PixelSpacing": _decimals(grid.spacing_mm[1:]),
        "ImageOrientationPatient": _decimals(grid.directions.T[[2, 1]]),
        "Rows": grid.shape[1],
        "Columns": grid.shape[2],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": 0,
    }
    image.update(header)
    return image


def _decimals(values: ArrayLike) -> list[str]:
    """Format numbers within the 16 characters of a DICOM decimal string."""
    return [f"{value:.8f}" for value in np.ravel(values)]
