"""The DICOM files of one volume, whose shared header is encoded once.

pydicom takes a millisecond to encode a header, and only four of its elements differ between
slices. Those are packed here, in explicit VR little endian.
"""

import struct

from pydicom import Dataset, FileMetaDataset
from pydicom.dataset import validate_file_meta
from pydicom.filebase import DicomBytesIO
from pydicom.filewriter import write_data_element
from pydicom.uid import UID, ExplicitVRLittleEndian

_PREAMBLE = bytes(128) + b"DICM"
_META_LENGTH, _META_UID = 0x0002_0000, 0x0002_0003
_UID, _NUMBER, _POSITION, _PIXELS = 0x0008_0018, 0x0020_0013, 0x0020_0032, 0x7FE0_0010


class SliceEncoder:
    """Gives the bytes that pydicom would save for `header` with one slice's own elements."""

    def __init__(self, header: Dataset) -> None:
        meta = FileMetaDataset()
        meta.TransferSyntaxUID = ExplicitVRLittleEndian
        meta.MediaStorageSOPClassUID = header.SOPClassUID
        meta.MediaStorageSOPInstanceUID = UID("0")  # each slice has its own
        validate_file_meta(meta)  # which adds the version and the implementation
        self._meta, self._header = _encoded(meta), _encoded(header)

    def file(self, uid: str, number: int, position: list[str], pixels: bytes) -> bytes:
        meta = _joined(self._meta | {_META_UID: _text(_META_UID, b"UI", uid)})
        own = {
            _UID: _text(_UID, b"UI", uid),
            _NUMBER: _text(_NUMBER, b"IS", str(number)),
            _POSITION: _text(_POSITION, b"DS", "\\".join(position)),
            _PIXELS: _start(_PIXELS, b"OW") + struct.pack("<2xI", len(pixels)) + pixels,
        }
        length = _start(_META_LENGTH, b"UL") + struct.pack("<HI", 4, len(meta))
        return _PREAMBLE + length + meta + _joined(self._header | own)


def _encoded(dataset: Dataset) -> dict[int, bytes]:
    elements = {}
    for element in dataset:
        buffer = DicomBytesIO()
        buffer.is_little_endian, buffer.is_implicit_VR = True, False
        write_data_element(buffer, element, dataset.get("SpecificCharacterSet"))
        elements[int(element.tag)] = buffer.getvalue()
    return elements


def _joined(elements: dict[int, bytes]) -> bytes:
    return b"".join([elements[tag] for tag in sorted(elements)])


def _text(tag: int, vr: bytes, text: str) -> bytes:
    """Encode an element of ASCII text, padded to an even length."""
    value = text.encode("ascii") + (b"\0" if vr == b"UI" else b" ") * (len(text) % 2)
    return _start(tag, vr) + struct.pack("<H", len(value)) + value


def _start(tag: int, vr: bytes) -> bytes:
    return struct.pack("<HH2s", *divmod(tag, 0x10000), vr)
