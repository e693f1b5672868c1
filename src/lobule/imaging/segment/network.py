"""The network that tells air, fat, gland, implants and the chest apart in any T1-weighted volume.

`docs/network.md` is its model card, and `training/breast_network.py` trains it.
"""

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


def _shares(image: Image) -> Image:
    """Run the network. Its memory would outlive this in a kept session, or in its own output."""
    import onnxruntime

    onnxruntime.disable_telemetry_events()
    options = onnxruntime.SessionOptions()
    options.intra_op_num_threads = thread_count()
    options.add_session_config_entry("session.intra_op.allow_spinning", "0")
    session = onnxruntime.InferenceSession(WEIGHTS.read_bytes(), options, ["CPUExecutionProvider"])
    shares, arrays = np.empty((len(Part), *image.shape), np.float32), session.io_binding()
    arrays.bind_cpu_input("image", image)
    arrays.bind_ortvalue_output("shares", onnxruntime.OrtValue.ortvalue_from_numpy(shares))
    session.run_with_iobinding(arrays)
    return shares
