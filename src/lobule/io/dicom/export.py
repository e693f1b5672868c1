"""Masks and maps as DICOM objects that a viewer shows on the source images."""

from itertools import count
from typing import Any

import highdicom
import numpy as np
import pydicom
from pydicom.sr.codedict import codes
from pydicom.sr.coding import Code

from lobule.core import Exam, Volume
from lobule.core.diffusion import ADC_UNIT
from lobule.io.dicom.frames import quiet
from lobule.version import __version__

_FIRST_SERIES = 9001
_TISSUES = {"breast": codes.SCT.Breast, "fgt": codes.SCT.Tissue}
_UCUM = {"": "1", "a.u.": "[arb'U]", "1/min": "/min", ADC_UNIT: "um2/s"}
_BLANKED = ("PatientName", "PatientBirthDate", "AccessionNumber", "ReferringPhysicianName")


class Exporter:
    """Makes series in the study of one exam. Of the patient, they hold the ID alone."""

    def __init__(self, exam: Exam) -> None:
        self._simulated = exam.simulated
        self._numbers = count(_FIRST_SERIES)
        with quiet():
            self._sources = [_anonymous(file) for file in exam.dicom_files]

    def mask(self, labels: Volume, name: str) -> pydicom.Dataset:
        """Return a binary segmentation, with one segment for each label."""
        n_labels = int(labels.array.max())
        method = highdicom.AlgorithmIdentificationSequence(
            "lobule", codes.DCM.ArtificialIntelligence, __version__
        )
        segments = [
            highdicom.seg.SegmentDescription(
                number,
                name if n_labels == 1 else f"{name[:58]} {number}",
                codes.SCT.Tissue
                if name in _TISSUES
                else codes.SCT.MorphologicallyAbnormalStructure,
                _TISSUES.get(name, codes.SCT.Lesion),
                "SEMIAUTOMATIC",
                method,
            )
            for number in range(1, n_labels + 1)
        ]
        with quiet():
            return highdicom.seg.Segmentation(
                self._sources,
                self._placed(labels, np.uint8),
                "BINARY",
                segments,
                **self._series(name),
            )

    def map(self, volume: Volume, name: str, unit: str) -> pydicom.Dataset:
        """Return a parametric map of 32-bit floats; undefined voxels stay NaN."""
        known = volume.array[np.isfinite(volume.array)]
        known = known if known.size else np.zeros(1)
        low, high = np.percentile(known[:: 1 + known.size // 100_000], (1, 99)).tolist()
        meaning = highdicom.pm.RealWorldValueMapping(
            name[:16],
            name,
            Code(_UCUM.get(unit, unit), "UCUM", unit or "no units"),
            (float(known.min()), float(known.max())),
            slope=1.0,
            intercept=0.0,
            quantity_definition=codes.DCM.ApparentDiffusionCoefficient
            if unit == ADC_UNIT
            else None,
        )
        window = highdicom.VOILUTTransformation((low + high) / 2, max(high - low, 1.0))
        with quiet():
            return highdicom.pm.ParametricMap(
                self._sources,
                self._placed(volume, np.float32),
                contains_recognizable_visual_features=False,
                real_world_value_mappings=[meaning],
                voi_lut_transformations=[window],
                **self._series(name),
            )

    def _placed(self, volume: Volume, dtype: Any) -> highdicom.Volume:
        frame = self._sources[0].FrameOfReferenceUID
        return highdicom.Volume(volume.array.astype(dtype), volume.grid.affine, "PATIENT", frame)

    def _series(self, name: str) -> dict[str, Any]:
        return {
            "series_instance_uid": highdicom.UID(),
            "series_number": next(self._numbers),
            "series_description": f"{'SIMULATED ' * self._simulated}lobule {name}"[:64],
            "sop_instance_uid": highdicom.UID(),
            "instance_number": 1,
            "manufacturer": "lobule",
            "manufacturer_model_name": "lobule",
            "software_versions": __version__,
            "device_serial_number": "0",
        }


def _anonymous(file: str) -> pydicom.Dataset:
    """Read a header, without the patient's details and with what de-identification often drops."""
    dataset = pydicom.dcmread(file, stop_before_pixels=True, force=True)
    patient_id = dataset.get("PatientID", "")
    del dataset[0x00100000:0x00110000]
    dataset.PatientID = patient_id
    for keyword in (*_BLANKED, "PatientSex"):
        setattr(dataset, keyword, "")
    for keyword in ("StudyID", "StudyDate", "StudyTime", "PositionReferenceIndicator"):
        dataset.setdefault(keyword, "")
    dataset.setdefault("FrameOfReferenceUID", dataset.StudyInstanceUID)
    return dataset
