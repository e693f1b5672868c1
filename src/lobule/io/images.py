"""NIfTI, NRRD and MetaImage files.

NIfTI goes through NiBabel, because ITK reads NaN voxels as 0.
"""

import math
import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.core import Grid, Volume
from lobule.core.itk import arrays_of, grid_of, single_volume
from lobule.errors import InputError
from lobule.io.limits import check_voxels

NIFTI = (".nii", ".nii.gz")
SUFFIXES = (*NIFTI, ".nrrd", ".nhdr", ".mha", ".mhd")

# NIfTI takes (column, row, slice) to RAS. Both changes are their own inverse.
_RAS = np.diag([-1.0, -1.0, 1.0, 1.0])
_REVERSE = [2, 1, 0, 3]
_MENDED = ("The file's axes were not quite at right angles, and were made so.",)
_MILLIMETRES = {1: 1000.0, 3: 0.001}  # NIfTI's codes for metres and microns


@dataclass(frozen=True, eq=False)
class ImageFile:
    """The content of one file: `arrays` is (volume, slice, row, column)."""

    arrays: NDArray[Any]
    grid: Grid
    fields: dict[str, str] = field(default_factory=dict)
    notes: tuple[str, ...] = ()
    flags: dict[str, str] = field(default_factory=dict)


def is_image_file(path: str | os.PathLike[str]) -> bool:
    return os.fspath(path).lower().endswith(SUFFIXES)


def stem(file: Path) -> str:
    return next(file.name[: -len(end)] for end in SUFFIXES if file.name.lower().endswith(end))


def read_image(path: str | os.PathLike[str]) -> ImageFile:
    path = Path(path)
    if not path.is_file():
        raise InputError(f"There is no file {path}. Check the path.")
    if not is_image_file(path):
        raise InputError(f"{path.name} is not an image file. Use one of {', '.join(SUFFIXES)}.")
    image = _read_nifti(path) if path.name.lower().endswith(NIFTI) else _read_itk(path)
    if image.arrays.dtype.kind not in "biuf":
        raise InputError(f"{path.name} holds colours or complex values. Export its magnitude.")
    return image


def read_volume(path: str | os.PathLike[str]) -> Volume:
    """Read a file that holds one 2D or 3D image."""
    image = read_image(path)
    return single_volume(image.arrays, image.grid)


def volume_count(path: Path) -> int:
    """Return how many 3D volumes a file holds, from its header alone."""
    return math.prod(_open(path)[1][3:])


def write_volume(
    volume: Volume, path: Path, *, on: Grid | None = None, description: str = ""
) -> None:
    """Write a compressed NIfTI file, padded if it is to be `on` a grid that holds the volume.

    Equal volumes give equal bytes.
    """
    import nibabel
    from isal import igzip

    grid = on or volume.grid
    reach = np.rint(grid.to_index(volume.grid.to_patient(volume.grid.corners()))[:, 0]).astype(int)
    held = range(reach.min(), reach.max() + 1)  # the other slices are blank, and take no memory
    slab = volume.padded(grid.crop((slice(held.start, held.stop), slice(None), slice(None)))).array
    slab = slab.view(np.uint8) if slab.dtype == bool else slab
    blank = np.full_like(slab[0], np.nan if slab.dtype.kind == "f" else 0)
    affine = (_RAS @ grid.affine)[:, _REVERSE]
    header = nibabel.Nifti1Header()
    header.set_data_dtype(slab.dtype)
    header.set_data_shape(grid.shape[::-1])
    header.set_slope_inter(1, 0)
    header.set_qform(affine, "scanner")
    header.set_sform(affine, "scanner")
    header.set_xyzt_units("mm")
    header["descrip"] = description
    with path.open("wb") as file, igzip.IGzipFile("", "wb", 1, file, mtime=0) as stream:
        header.write_to(stream)
        for index in range(grid.shape[0]):
            stream.write(np.ascontiguousarray(slab[index - held.start] if index in held else blank))


def _open(path: Path) -> tuple[Any, tuple[int, ...]]:
    """Read the header. Return the library's handle, and the shape from columns to volumes."""
    handle: Any
    with _reading(path):
        if path.name.lower().endswith(NIFTI):
            import nibabel

            handle = nibabel.load(path, mmap=False)
            shape = handle.shape
        else:
            import SimpleITK as sitk

            handle = sitk.ImageFileReader()
            handle.SetFileName(str(path))
            handle.ReadImageInformation()
            shape = (*handle.GetSize(), 1, handle.GetNumberOfComponents())
    check_voxels(shape, path.name)
    return handle, shape


def _read_nifti(path: Path) -> ImageFile:
    image, shape = _open(path)
    with _reading(path):
        array = np.asanyarray(image.dataobj)
    affine = (_RAS @ image.affine)[:, _REVERSE]
    affine[:3] *= _MILLIMETRES.get(int(image.header["xyzt_units"]) & 7, 1.0)
    stated = Grid((*shape, 1, 1)[2::-1], affine)
    left, _, right = np.linalg.svd(stated.directions)  # the nearest axes that are at right angles
    affine[:3, :3] = left @ right * stated.spacing_mm
    mended = np.abs(left @ right - stated.directions).max() > 1e-5
    grid = Grid(stated.shape, affine) if mended else stated
    arrays = array.T.reshape(-1, *grid.shape).astype(array.dtype.newbyteorder("="), copy=False)
    flags = _two_positions(image, stated, path.name)
    return ImageFile(arrays, grid, notes=_MENDED if mended else (), flags=flags)


def _two_positions(image: Any, grid: Grid, name: str) -> dict[str, str]:
    """NIfTI can hold two positions. NiBabel takes the sform, and ITK may take the qform."""
    with _reading(Path(name)):
        qform, _ = image.get_qform(coded=True)
    corners = np.c_[grid.corners()[:, ::-1], np.ones(8)].T
    if qform is None or np.abs((qform - image.affine) @ corners).max() < max(grid.spacing_mm) / 2:
        return {}
    return {
        "two positions": f"The qform and sform of {name} differ, and lobule takes the sform. A "
        "mask from a program that took the other lies in the wrong place: check the outline."
    }


def _read_itk(path: Path) -> ImageFile:
    reader, _ = _open(path)
    with _reading(path):
        image = reader.Execute()
    fields = {key: image.GetMetaData(key) for key in image.GetMetaDataKeys()}
    return ImageFile(arrays_of(image), grid_of(image), fields)


@contextmanager
def _reading(path: Path) -> Iterator[None]:
    try:
        yield
    except (PermissionError, MemoryError):
        raise
    except Exception as error:  # NiBabel, zlib and ITK each have their own, with no common base
        raise InputError(
            f"{path.name} is damaged or cut short. Copy or export it again."
        ) from error
