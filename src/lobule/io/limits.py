"""The largest inputs that lobule takes. Each is checked before the memory is taken."""

import math
from collections.abc import Sequence

from lobule.errors import InputError

MAX_VOXELS = 4_000_000_000  # all phases together; 1024 x 1024 x 400 x 8 is 3.4 billion
MAX_FILES = 10_000_000  # the largest public collections have about five million
MAX_TABLE_BYTES = 500_000_000
MAX_TABLE_CELLS = 50_000_000
MAX_SEGMENTS = 255


def check_voxels(shape: Sequence[int], what: str) -> None:
    if math.prod(map(int, shape)) > MAX_VOXELS:
        raise InputError(
            f"{what} claims {' x '.join(map(str, shape))} voxels, over the limit of "
            f"{MAX_VOXELS:,}. If the header is right, crop it; otherwise export it again."
        )
