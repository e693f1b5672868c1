"""A simulated exam as the files that a scanner would export."""

import hashlib
from collections import Counter
from collections.abc import Iterator
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lobule.core import Dce, Dwi, Exam
from lobule.core.exam import SIMULATOR
from lobule.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset

_INJECTION = datetime(2000, 1, 1, 10)
_DIFFUSION_SERIES = 200

Headers = Iterator[tuple[str, dict[Any, Any]]]
"""For each volume, the name of its series and its own tags."""


def write_dicom(exam: Exam, folder: str | Path, *, one_series: bool = False) -> None:
    """Write a simulated exam as MR Image Storage files: a series per phase, or all in one.

    InstanceNumber follows the stored order. AcquisitionTime is the start of each phase, and the
    injection is at the start of the first phase after contrast. Diffusion is a further series.
    Equal exams give equal files.
    """
    from pydicom.uid import generate_uid

    scans = [scan for scan in (exam.dce, exam.dwi) if scan]
    timed = not exam.dce or exam.dce.times_s is not None
    if not (exam.simulated and timed and scans and all(s.array.dtype == np.uint16 for s in scans)):
        raise InputError("write_dicom takes an exam from lobule.phantom.simulate, and no other.")
    content = hashlib.sha256(scans[0].array[-1].tobytes() + exam.grid.affine.tobytes()).hexdigest()

    def uid(*parts: object) -> str:
        return generate_uid(entropy_srcs=[content, exam.patient_id, exam.exam_id, repr(parts)])

    for scan in scans:
        image = _shared_header(exam, scan)
        image.StudyInstanceUID = uid("study")
        image.FrameOfReferenceUID = exam.grid.frame_of_reference or uid("frame")
        headers = _phases(scan, one_series) if isinstance(scan, Dce) else _weightings(scan)
        counts: Counter[str] = Counter()
        for position, (volume, (name, tags)) in enumerate(zip(scan.array, headers, strict=True)):
            image.update(tags)
            image.SeriesInstanceUID = uid(name)
            image.SeriesDescription = f"SIMULATED {name.replace('_', ' ')}"
            series = Path(folder) / f"{image.SeriesNumber:03}_{name}"
            series.mkdir(parents=True, exist_ok=True)
            for index, pixels in enumerate(volume):
                counts[name] += 1
                image.InstanceNumber = counts[name]
                image.SOPInstanceUID = uid(name, position, index)
                image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
                image.ImagePositionPatient = _decimals(scan.grid.to_patient((index, 0, 0)))
                image.add_new("PixelData", "OW", pixels.astype("<u2").tobytes())
                image.save_as(series / f"{image.InstanceNumber:04}.dcm", enforce_file_format=True)


def _phases(dce: Dce, one_series: bool) -> Headers:
    times = dce.known_times_s()
    for phase, time in enumerate(times):
        start = f"{_INJECTION + timedelta(seconds=time - times[1]):%H%M%S.%f}"
        tags = {
            "SeriesNumber": 1 if one_series else phase + 1,
            "AcquisitionNumber": phase + 1,
            "TemporalPositionIdentifier": phase + 1,
            "NumberOfTemporalPositions": len(times),
            "AcquisitionTime": start,
            "ContentTime": start,
        }
        yield "dyn" if one_series else f"dyn_post{phase}" if phase else "dyn_pre", tags


def _weightings(dwi: Dwi) -> Headers:
    tags = {
        "SeriesNumber": _DIFFUSION_SERIES,
        "ImageType": ["ORIGINAL", "PRIMARY", "DIFFUSION"],
        "ScanningSequence": ["EP", "SE"],
        "SequenceVariant": "NONE",
        "MRAcquisitionType": "2D",
    }
    return (("dwi", tags | {"DiffusionBValue": b}) for b in dwi.b_values.tolist())


def _shared_header(exam: Exam, series: Dce | Dwi) -> "Dataset":
    from pydicom import Dataset, FileMetaDataset
    from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage

    grid, scan = series.grid, series.acquisition
    image = Dataset()
    image.file_meta = FileMetaDataset()
    image.file_meta.TransferSyntaxUID = ExplicitVRLittleEndian
    header: dict[Any, Any] = {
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
