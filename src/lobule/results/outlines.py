"""Readers' outlines, kept small."""

import base64
import zlib
from collections.abc import Mapping
from dataclasses import asdict, dataclass
from typing import Self

import numpy as np
from numpy.typing import ArrayLike

from lobule.core import Grid, Mask
from lobule.results import store
from lobule.results.folder import LesionFolder


@dataclass(frozen=True)
class PackedMask:
    """A hash of a mask's grid, the corners of its bounding box, and the voxels there as text."""

    grid: str
    start: list[int]
    stop: list[int]
    bits: str
    spacing_mm: list[float] | None = None  # which the first release did not keep

    @classmethod
    def of(cls, mask: Mask) -> Self:
        packed = zlib.compress(np.packbits(mask.array[mask.window]).tobytes(), 1)
        return cls(
            store.digest(mask.grid.shape, mask.grid.affine.round(2) + 0),
            [part.start for part in mask.window],
            [part.stop for part in mask.window],
            base64.b64encode(packed).decode(),
            list(mask.grid.spacing_mm),
        )

    def within(self, grid: Grid, start: ArrayLike = 0) -> Mask:
        """Return the mask on its grid, or on a block of it that begins at `start`."""
        shape = np.subtract(self.stop, self.start)
        packed = np.frombuffer(zlib.decompress(base64.b64decode(self.bits)), np.uint8)
        block = np.unpackbits(packed, count=shape.prod()).reshape(shape).view(bool)
        low, high = np.subtract([self.start, self.stop], start).tolist()
        return Mask.from_block(block, tuple(map(slice, low, high)), grid)


def save_outlines(
    outlines: Mapping[str, PackedMask | None], reference: PackedMask | None, folder: LesionFolder
) -> None:
    """Record outlines by reader. None stands for a reader who outlined nothing."""
    readers = {name: outline and asdict(outline) for name, outline in outlines.items()}
    record = {"readers": readers, "reference": reference and asdict(reference)}
    folder.keep(folder.outlines, "", record)
