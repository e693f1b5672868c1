"""The network that tells air, fat, gland, implants and the chest apart in any T1-weighted volume.

`docs/network.md` is its model card, and `training/breast_network.py` trains it.
"""

from collections.abc import Iterator
from enum import IntEnum
from pathlib import Path

import numpy as np
from numpy.typing import ArrayLike

from lobule import kernels
from lobule.core import Grid
from lobule.imaging.coarse import Image
from lobule.threads import thread_count

WEIGHTS = Path(__file__).with_name("network.onnx")
VOXEL_MM = 2.5
STRIDE = 16
"""Each side of the network's input is a multiple of this many voxels."""


class Part(IntEnum):
    """The network's classes."""

    AIR = 0
    SUPPRESSED_FAT = 1  # with the skin and vessels
    BRIGHT_FAT = 2  # the same, in an image without fat suppression
    GLAND = 3  # with any mass
    IMPLANT = 4
    CHEST = 5  # the muscles and all behind them, and the arms


def normalized(image: Image) -> Image:
    """Return the logarithm of the signal, against a level that more or less air does not change."""
    image = np.maximum(image, 0)
    level = (image**1.5).sum(dtype=float) / max(np.sqrt(image).sum(dtype=float), 1e-30)
    return np.log(image / np.float32(max(level, 1e-30)) + 0.04) + 0.7


def classify(image: Image, grid: Grid) -> list[Image]:
    """Return, for each `Part`, its probability at each voxel.

    `grid` must be upright and axial, with voxels of 1.5 mm or more.
    """
    scales = np.divide(VOXEL_MM, grid.spacing_mm)
    shape = np.ceil((np.array(grid.shape) - 1) / scales + 1).astype(int)
    spare = -shape % STRIDE
    padded = np.pad(_stretched(image, shape, scales), np.c_[spare // 2, spare - spare // 2])
    shares = _shares(normalized(padded))
    return [_stretched(share, grid.shape, 1 / scales, spare // 2) for share in shares]


def _stretched(image: Image, shape: ArrayLike, steps: ArrayLike, first: ArrayLike = 0) -> Image:
    """Interpolate at `shape` places, which lie `steps` voxels apart from the voxel `first`."""
    places = (
        np.minimum(start + step * np.arange(count), size - 1).astype(np.float32)
        for count, step, start, size in np.broadcast(shape, steps, first, image.shape)
    )
    return kernels.smoothing.interpolate(np.ascontiguousarray(image, np.float32), *places)


def _shares(image: Image) -> Iterator[Image]:
    """Yield each part's probabilities on the voxels of a normalized image, all in one array."""
    odds = _odds(image).reshape(len(Part), 2, 2, 2, *np.floor_divide(image.shape, 2))
    total, share = odds.sum(axis=0), np.empty(image.shape, np.float32)
    for own in odds:
        for z, y, x in np.ndindex(2, 2, 2):
            np.divide(own[z, y, x], total[z, y, x], out=share[z::2, y::2, x::2])
        yield share


def _odds(image: Image) -> Image:
    """Run the network, which gives the odds of each part for the eight voxels of each block.

    Its memory would outlive this call in a kept session, or in an output of its own.
    """
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    for axis, size in zip("zyx", image.shape, strict=True):  # which lets steps share their memory
        options.add_free_dimension_override_by_name(axis, size)
    session = onnxruntime.InferenceSession(WEIGHTS.read_bytes(), options, ["CPUExecutionProvider"])
    odds = np.empty((8 * len(Part), *np.floor_divide(image.shape, 2)), np.float32)
    arrays = session.io_binding()
    arrays.bind_cpu_input("image", image)
    arrays.bind_ortvalue_output("odds", onnxruntime.OrtValue.ortvalue_from_numpy(odds))
    session.run_with_iobinding(arrays)
    return odds
