"""The header of every image in a DICOM file, classic or enhanced, as one flat record.

Only the tags that `Frame` names are read, so a patient's name and birth date never are.
"""

import logging
import re
import struct
import warnings
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, fields
from functools import lru_cache
from mmap import ACCESS_READ, mmap
from typing import Any

from pydicom import uid
from pydicom.dataelem import RawDataElement, convert_raw_data_element
from pydicom.dataset import Dataset
from pydicom.errors import BytesLengthException, InvalidDicomError
from pydicom.filereader import read_partial
from pydicom.multival import MultiValue
from pydicom.tag import Tag

from lobule.errors import InputError
from lobule.io.limits import check_voxels

log = logging.getLogger(__name__)

# What pydicom raises on a damaged file.
DAMAGE = (
    *(InvalidDicomError, BytesLengthException, EOFError, OSError, struct.error, RuntimeError),
    *(ValueError, TypeError, LookupError, AttributeError, OverflowError),
)
_CLOCK = re.compile(r"(?:\d{8})?(\d\d):?(\d\d):?(\d\d(?:\.\d*)?)?(?:[+-]\d{4})?")
_NOT_MAGNITUDE = {"P", "PHASE", "R", "REAL", "I", "IMAGINARY"}
_LONGEST_T1_TR_MS = 450
_PIXELS, _SHARED, _PER_FRAME = 0x7FE00010, Tag(0x52009229), Tag(0x52009230)


def _items(value: Any) -> list[Any]:
    return list(value) if isinstance(value, MultiValue | list | tuple) else [value]


def _text(value: Any) -> str:
    return "\\".join(map(str, _items(value))).strip()


def _words(value: Any) -> tuple[str, ...]:
    return tuple(str(item).strip().upper() for item in _items(value))


def _numbers(value: Any) -> tuple[float, ...]:
    return tuple(map(float, _items(value)))


def _number(value: Any) -> float:
    return float(_items(value)[0])


def _concepts(items: Any) -> str:
    codes = (code for item in items for code in item.get("ConceptCodeSequence", []))
    return " ".join(code.get("CodeMeaning", "") for code in codes)


def _seconds(value: Any) -> float | None:
    """Return the time of day of a DICOM time or date-time."""
    match = _CLOCK.fullmatch(_text(value))
    return match and int(match[1]) * 3600 + int(match[2]) * 60 + float(match[3] or 0)


def _tag(convert: Callable[[Any], Any], *tags: int | str, default: Any = None, vr: str = "") -> Any:
    """A field read from any of `tags`. Private tags give their `vr`, which files may lack."""
    return field(default=default, metadata={"tags": tags, "convert": convert, "vr": vr})


@dataclass(slots=True, kw_only=True)
class Frame:
    """One 2D image. Clocks are seconds since midnight, and what a file lacks is None or empty."""

    file: str
    index: int = 0
    pixel_offset: int | None = None  # where plain little-endian pixels start in the file
    truncated: bool = False

    patient_id: str = _tag(_text, "PatientID", default="")
    study_uid: str = _tag(_text, "StudyInstanceUID", default="")
    study_date: str = _tag(_text, "StudyDate", default="")
    study_description: str = _tag(_text, "StudyDescription", default="")
    series_uid: str = _tag(_text, "SeriesInstanceUID", default="")
    series_number: int = _tag(int, "SeriesNumber", default=0)
    description: str = _tag(_text, "SeriesDescription", default="")
    modality: str = _tag(_text, "Modality", default="")
    sop_class: str = _tag(_text, "SOPClassUID", default="")
    sop_uid: str = _tag(_text, "SOPInstanceUID", default="")
    image_type: tuple[str, ...] = _tag(_words, "ImageType", "FrameType", default=())
    component: str = _tag(_text, "ComplexImageComponent", default="")
    ge_component: float | None = _tag(_number, 0x0043102F, vr="SS")

    rows: int = _tag(int, "Rows", default=0)
    columns: int = _tag(int, "Columns", default=0)
    n_frames: int = _tag(int, "NumberOfFrames", default=1)
    position: tuple[float, ...] = _tag(_numbers, "ImagePositionPatient", default=())
    orientation: tuple[float, ...] = _tag(_numbers, "ImageOrientationPatient", default=())
    pixel_spacing: tuple[float, ...] = _tag(_numbers, "PixelSpacing", default=())
    thickness_mm: float | None = _tag(_number, "SliceThickness")
    slice_spacing_mm: float | None = _tag(_number, "SpacingBetweenSlices")
    frame_of_reference: str | None = _tag(_text, "FrameOfReferenceUID")
    segment: int = _tag(int, "ReferencedSegmentNumber", default=1)

    samples: int = _tag(int, "SamplesPerPixel", default=1)
    bits_allocated: int = _tag(int, "BitsAllocated", default=16)
    bits_stored: int = _tag(int, "BitsStored", default=16)
    signed: int = _tag(int, "PixelRepresentation", default=0)
    slope: float = _tag(_number, "RescaleSlope", default=1.0)
    intercept: float = _tag(_number, "RescaleIntercept", default=0.0)
    philips_slope: float | None = _tag(_number, 0x2005100E, vr="FL")
    real_slope: float | None = _tag(_number, "RealWorldValueSlope")
    real_intercept: float = _tag(_number, "RealWorldValueIntercept", default=0.0)
    label: str = _tag(_text, "LUTLabel", default="")
    quantity: str = _tag(_concepts, "QuantityDefinitionSequence", default="")

    standard_b: float | None = _tag(_number, "DiffusionBValue")
    siemens_b: float | None = _tag(_number, 0x0019100C, vr="IS")
    philips_b: float | None = _tag(_number, 0x20011003, vr="FL")
    ge_b: float | None = _tag(_number, 0x00431039, vr="IS")
    directionality: str = _tag(_text, "DiffusionDirectionality", default="")
    philips_direction: str = _tag(_text, 0x20011004, default="", vr="CS")

    instance: int = _tag(int, "InstanceNumber", default=0)
    temporal_position: int = _tag(
        int, "TemporalPositionIdentifier", "TemporalPositionIndex", default=0
    )
    acquisition_number: int = _tag(int, "AcquisitionNumber", default=0)
    acquisition_s: float | None = _tag(
        _seconds, "AcquisitionDateTime", "AcquisitionTime", "FrameAcquisitionDateTime"
    )
    content_s: float | None = _tag(_seconds, "ContentTime")
    injection_s: float | None = _tag(_seconds, "ContrastBolusStartTime")
    trigger_ms: float | None = _tag(_number, "TriggerTime")
    duration_s: float | None = _tag(_number, "AcquisitionDuration")
    ge_duration_us: float | None = _tag(_number, 0x0019105A, vr="FL")

    sequence: tuple[str, ...] = _tag(_words, "ScanningSequence", default=())
    sequence_name: str = _tag(_text, "SequenceName", default="")
    options: tuple[str, ...] = _tag(_words, "ScanOptions", default=())
    manufacturer: str | None = _tag(_text, "Manufacturer")
    model: str | None = _tag(_text, "ManufacturerModelName")
    field_strength: float | None = _tag(_number, "MagneticFieldStrength")
    repetition_time_ms: float | None = _tag(_number, "RepetitionTime")
    echo_time_ms: float | None = _tag(_number, "EchoTime", "EffectiveEchoTime")
    flip_angle_deg: float | None = _tag(_number, "FlipAngle")
    contrast_agent: str | None = _tag(_text, "ContrastBolusAgent")
    contrast_volume_ml: float | None = _tag(_number, "ContrastBolusVolume")
    patient_weight_kg: float | None = _tag(_number, "PatientWeight")

    @property
    def is_placed(self) -> bool:
        """Whether the frame says where in the patient it lies."""
        return (len(self.position), len(self.orientation), len(self.pixel_spacing)) == (3, 6, 2)

    @property
    def is_mr_volume(self) -> bool:
        magnetic = self.modality in ("MR", "") or self.sop_class == uid.ParametricMapStorage
        return magnetic and self.is_placed and self.samples == 1

    @property
    def is_magnitude(self) -> bool:
        by_ge = self.ge_component in (1, 2, 3) and self.made_by("GE")
        return not (by_ge or _NOT_MAGNITUDE & {*self.image_type[2:], self.component})

    @property
    def is_t1_gradient_echo(self) -> bool:
        slow = (self.repetition_time_ms or 0) > _LONGEST_T1_TR_MS
        return not slow and not {"SE", "EP"} & set(self.sequence)

    @property
    def is_derived(self) -> bool:
        return self.image_type[:1] == ("DERIVED",) or self.is_trial_copy

    @property
    def is_trial_copy(self) -> bool:
        """Whether this is I-SPY2's analysis copy of a series, which has other clocks."""
        return "VOLSER" in self.description

    def made_by(self, vendor: str) -> bool:
        """Private tags mean something only on their vendor's files; a blank name may be any."""
        return not self.manufacturer or self.manufacturer.upper().startswith(vendor)


_FIELDS = {
    int(Tag(tag)): (each.name, each.metadata["convert"], each.metadata["vr"])
    for each in fields(Frame)
    for tag in each.metadata.get("tags", ())
}
_WANTED = [*map(Tag, _FIELDS), _SHARED, _PER_FRAME, Tag("RealWorldValueMappingSequence")]


@contextmanager
def quiet() -> Iterator[None]:
    """Silence pydicom's warnings about values that break the standard: they quote those values."""
    logger = logging.getLogger("pydicom")
    was_disabled, logger.disabled = logger.disabled, True
    try:
        with warnings.catch_warnings(action="ignore"):
            yield
    finally:
        logger.disabled = was_disabled


def read_frames(file: str) -> list[Frame]:
    """Return the frames of a DICOM file. An object without pixels gives one empty frame."""
    try:
        dataset, pixels = _read_header(file)
        values = _values(dataset)
        for mapping in dataset.get("RealWorldValueMappingSequence", [])[:1]:
            values |= _values(mapping)
        frame = Frame(file=file, **values)
        check_voxels((frame.n_frames, frame.rows, frame.columns), f"Series {frame.series_number}")
        frame.pixel_offset, frame.truncated = _pixel_layout(dataset, frame, pixels)
        if _PER_FRAME not in dataset:
            return [frame]
        values |= {"pixel_offset": frame.pixel_offset, "truncated": frame.truncated}
        for shared in dataset.get("SharedFunctionalGroupsSequence", []):
            values |= _group_values(shared)
        return [
            Frame(file=file, index=index, **values | _group_values(group))
            for index, group in enumerate(dataset.PerFrameFunctionalGroupsSequence)
        ]
    except InputError:
        raise
    except DAMAGE:
        return [Frame(file=file, truncated=True)]


def _read_header(file: str) -> tuple[Dataset, range | None]:
    """Return the wanted tags, and the bytes of the file that hold pixels."""
    pixels = None

    def at_pixels(tag: int, _vr: str | None, length: int) -> bool:
        nonlocal pixels
        if int(tag) == _PIXELS:
            pixels = range(view.tell(), min(view.tell() + length, len(view)))
        return pixels is not None

    # pydicom asks for its place at every element, which costs a mapped file no system call.
    with open(file, "rb", 0) as stream, mmap(stream.fileno(), 0, access=ACCESS_READ) as view:  # noqa: PTH123
        dataset = read_partial(view, at_pixels, force=True, specific_tags=_WANTED)  # type: ignore[arg-type]
    return dataset, pixels


def _values(dataset: Dataset) -> dict[str, Any]:
    values = {}
    encoding = tuple(_items(dataset.original_character_set or "iso8859"))
    for tag, element in dataset.items():
        if (known := _FIELDS.get(int(tag))) is None:
            continue
        if isinstance(element, RawDataElement) and element.value is not None:
            raw = element.value, element.is_implicit_VR, element.is_little_endian
            value = _decode(int(tag), known[2] or element.VR, *raw, encoding)
        else:
            value = _convert(known[1], dataset[tag].value)
        if value is not None:
            values[known[0]] = value
    return values


@lru_cache(maxsize=4096)
def _decode(
    tag: int, vr: str | None, data: bytes, implicit: bool, little: bool, encoding: tuple[str, ...]
) -> Any:
    """Most values repeat from file to file, and decoding them costs more than reading."""
    raw = RawDataElement(Tag(tag), vr, len(data), data, 0, implicit, little)
    try:
        value = convert_raw_data_element(raw, encoding=list(encoding)).value
    except DAMAGE:
        return None
    return _convert(_FIELDS[tag][1], value)


def _convert(convert: Callable[[Any], Any], value: Any) -> Any:
    try:
        return None if value is None or value == "" else convert(value)
    except (ValueError, TypeError):  # a wiped or malformed value is an absent one
        return None


def _group_values(group: Dataset) -> dict[str, Any]:
    """Flatten functional groups. Of Philips's private copy of the header, only its slope holds."""
    values: dict[str, Any] = {}
    for macro in group:
        if macro.VR == "SQ" and macro.value:
            found = _values(macro.value[0])
            values |= {
                k: v for k, v in found.items() if k == "philips_slope" or not macro.is_private
            }
    return values


def _pixel_layout(dataset: Dataset, frame: Frame, pixels: range | None) -> tuple[int | None, bool]:
    """Return where plain pixels start, if they are plain, and whether the file is cut short."""
    if pixels is None:
        return None, frame.sop_class.startswith(uid.MRImageStorage)
    syntax = dataset.file_meta.get("TransferSyntaxUID", uid.ImplicitVRLittleEndian)
    plain = syntax in (uid.ImplicitVRLittleEndian, uid.ExplicitVRLittleEndian)
    if not (plain and dataset.original_encoding[1]):
        return None, False
    needed = frame.n_frames * frame.rows * frame.columns * frame.bits_allocated // 8
    return pixels.start if frame.bits_allocated == 16 else None, len(pixels) < needed
