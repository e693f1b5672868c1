"""Small DICOM and NIfTI exams, written the ways that scanners and converters write them."""

from pathlib import Path

import numpy as np
import SimpleITK as sitk
from pydicom import Dataset, FileMetaDataset, uid
from scipy.spatial.transform import Rotation

from lobule.core import Dce, Exam, Grid

SHAPE = (6, 14, 12)
TUMOR = (slice(2, 5), slice(4, 9), slice(3, 8))
BOX = "rows=3:11,columns=2:10,slices=2:6"
STARTS_S = (36_000, 36_600, 36_690, 36_780)
TIMES_S = (-555, 45, 135, 225)
NAME, BIRTH = "Doe^Jane", "19570304"
NAMES = ("dyn pre", "dyn 1st pass", "dyn 2nd pass", "dyn 3rd pass")


def oblique_grid(shape=SHAPE):
    turn = Rotation.from_euler("xyz", (7, -11, 5), degrees=True).as_matrix()
    steps = np.array([(0, 0, 2.5), (0, 0.8, 0), (1.1, 0, 0)]) @ turn.T
    return Grid.from_axes(shape, (-40, 12, 7), steps)


GRID = oblique_grid()


def signal(seed=0, curve=(1, 2.4, 2.2, 2.0)):
    """Noisy tissue that enhances by a tenth, with a block that follows `curve`."""
    random = np.random.default_rng(seed)
    factors = np.full((len(curve), *SHAPE), 1.1)
    factors[0] = 1
    factors[(slice(None), *TUMOR)] = np.reshape(curve, (-1, 1, 1, 1))
    return (factors * random.uniform(280, 320, SHAPE) + random.normal(0, 2, factors.shape)).astype(
        np.uint16
    )


def tumor_array():
    array = np.zeros(SHAPE, np.uint8)
    array[TUMOR] = 1
    return array


def exam_of(array, times_s=None, grid=GRID):
    return Exam(dce=Dce(np.asarray(array), grid, times_s))


def clock(seconds):
    minutes, second = divmod(seconds % 86_400, 60)
    return f"{int(minutes // 60):02}{int(minutes % 60):02}{second:06.3f}"


def decimals(values):
    return [f"{value:.7f}" for value in np.ravel(values)]


def image(pixels, index, grid=GRID, *, series=1, patient="P1", study="1", **tags):
    """One MR image; a tag that is None is left out."""
    dataset = Dataset()
    dataset.file_meta = FileMetaDataset()
    dataset.file_meta.TransferSyntaxUID = uid.ExplicitVRLittleEndian
    header = {
        "SOPClassUID": uid.MRImageStorage,
        "SOPInstanceUID": uid.generate_uid(),
        "StudyInstanceUID": uid.generate_uid(entropy_srcs=[patient, study]),
        "SeriesInstanceUID": uid.generate_uid(entropy_srcs=[patient, study, f"/{series}"]),
        "FrameOfReferenceUID": uid.generate_uid(entropy_srcs=[patient, study, "frame"]),
        "PatientID": patient,
        "PatientName": NAME,
        "PatientBirthDate": BIRTH,
        "StudyDate": "20200102",
        "Modality": "MR",
        "Manufacturer": "SIEMENS",
        "ImageType": ["ORIGINAL", "PRIMARY", "M"],
        "SeriesNumber": series,
        "SeriesDescription": "dyn",
        "InstanceNumber": index + 1,
        "ScanningSequence": "GR",
        "RepetitionTime": 4.5,
        "EchoTime": 1.6,
        "FlipAngle": 12,
        "MagneticFieldStrength": 1.5,
        "SliceThickness": 9,  # wrong on purpose: positions decide
        "PixelSpacing": decimals(grid.spacing_mm[1:]),
        "ImageOrientationPatient": decimals(grid.directions.T[[2, 1]]),
        "ImagePositionPatient": decimals(grid.to_patient((index, 0, 0))),
        "Rows": pixels.shape[-2],
        "Columns": pixels.shape[-1],
        "SamplesPerPixel": 1,
        "PhotometricInterpretation": "MONOCHROME2",
        "BitsAllocated": 16,
        "BitsStored": 16,
        "HighBit": 15,
        "PixelRepresentation": int(pixels.dtype.kind == "i"),
    }
    dataset.update({key: value for key, value in (header | tags).items() if value is not None})
    dataset.add_new("PixelData", "OW", np.ascontiguousarray(pixels).tobytes())
    return dataset


def volume(array, grid=GRID, **tags):
    return [image(pixels, index, grid, **tags) for index, pixels in enumerate(array)]


def series_per_phase(array, grid=GRID, *, names=NAMES, starts_s=STARTS_S, first=2, **tags):
    """Siemens's way: series numbers with gaps."""
    return [
        dataset
        for phase, (each, name, start) in enumerate(zip(array, names, starts_s, strict=False))
        for dataset in volume(
            each,
            grid,
            **{"series": first + 3 * phase, "SeriesDescription": name}
            | {"AcquisitionTime": clock(start)}
            | tags,
        )
    ]


def one_series(array, tags_of, grid=GRID):
    """All phases in one series; `tags_of(phase, index)` gives what tells them apart."""
    return [
        image(pixels, i, grid, **{"InstanceNumber": phase * len(each) + i + 1} | tags_of(phase, i))
        for phase, each in enumerate(array)
        for i, pixels in enumerate(each)
    ]


def save(datasets, folder, suffix=".dcm"):
    """Write files under names that say nothing of their order."""
    folder.mkdir(parents=True, exist_ok=True)
    for dataset in datasets:
        path = folder / f"{dataset.SOPInstanceUID[-14:]}{suffix}"
        dataset.save_as(path, enforce_file_format=True)
        dataset.filename = path
    return folder


def save_image(array, path, grid=GRID):
    """Write a 3D or 4D file through SimpleITK, without lobule's own writer."""
    volumes = []
    for each in np.reshape(array, (-1, *grid.shape)):
        volumes.append(sitk.GetImageFromArray(each))
        volumes[-1].SetSpacing(grid.spacing_mm[::-1])
        volumes[-1].SetOrigin(grid.to_patient((0, 0, 0)).tolist())
        volumes[-1].SetDirection(grid.directions[:, ::-1].ravel().tolist())
    Path(path).parent.mkdir(parents=True, exist_ok=True)
    sitk.WriteImage(sitk.JoinSeries(volumes) if array.ndim == 4 else volumes[0], str(path))
    return path
