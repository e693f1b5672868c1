"""A simulated exam as the files that a scanner would export."""

import hashlib
from datetime import datetime, timedelta
from pathlib import Path
from typing import TYPE_CHECKING, Any

import numpy as np
from numpy.typing import ArrayLike

from lobule.core import Exam
from lobule.errors import InputError

if TYPE_CHECKING:
    from pydicom import Dataset

MANUFACTURER = "lobule simulator"

_INJECTION = datetime(2000, 1, 1, 10)


def write_dicom(exam: Exam, folder: str | Path, *, one_series: bool = False) -> None:
    """Write a simulated exam as MR Image Storage files: a series per phase, or all in one.

    InstanceNumber follows the stored order. AcquisitionTime is the start of each phase, and the
    injection is at the start of the first phase after contrast. Equal exams give equal files.
    """
    from pydicom.uid import generate_uid

    dce = exam.known_dce()
    if not exam.simulated or dce.times_s is None or dce.array.dtype != np.uint16:
        raise InputError("write_dicom takes an exam from lobule.phantom.simulate, and no other.")
    content = hashlib.sha256(dce.array[-1].tobytes() + dce.grid.affine.tobytes()).hexdigest()

    def uid(*parts: object) -> str:
        return generate_uid(entropy_srcs=[content, exam.patient_id, exam.exam_id, repr(parts)])

    image = _shared_header(exam)
    image.StudyInstanceUID = uid("study")
    image.FrameOfReferenceUID = dce.grid.frame_of_reference or uid("frame")
    for phase, volume in enumerate(dce.array):
        name = "dyn" if one_series else f"dyn_post{phase}" if phase else "dyn_pre"
        image.SeriesNumber = 1 if one_series else phase + 1
        image.SeriesInstanceUID = uid(name)
        image.SeriesDescription = f"SIMULATED {name.replace('_', ' ')}"
        image.AcquisitionNumber = image.TemporalPositionIdentifier = phase + 1
        start = _INJECTION + timedelta(seconds=dce.times_s[phase] - dce.times_s[1])
        image.AcquisitionTime = image.ContentTime = f"{start:%H%M%S.%f}"
        series = Path(folder) / f"{image.SeriesNumber:03}_{name}"
        series.mkdir(parents=True, exist_ok=True)
        for index, pixels in enumerate(volume):
            image.InstanceNumber = index + 1 + (phase * len(volume) if one_series else 0)
            image.SOPInstanceUID = uid(name, phase, index)
            image.file_meta.MediaStorageSOPInstanceUID = image.SOPInstanceUID
            image.ImagePositionPatient = _decimals(dce.grid.to_patient((index, 0, 0)))
            image.add_new("PixelData", "OW", pixels.astype("<u2").tobytes())
            image.save_as(series / f"{image.InstanceNumber:04}.dcm", enforce_file_format=True)


def _shared_header(exam: Exam) -> "Dataset":
    from pydicom import Dataset, FileMetaDataset
    from pydicom.uid import ExplicitVRLittleEndian, MRImageStorage

    grid, scan = exam.grid, exam.acquisition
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
        "Manufacturer": MANUFACTURER,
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
        "NumberOfTemporalPositions": len(exam.known_dce().array),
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
