"""Time and memory of the radiomics functions on lesions and settings unlike the benchmarks'.

python validation/radiomics_scale.py
"""

import sys
import time
import tracemalloc
from pathlib import Path

import numpy as np

import lobule

sys.path.append(str(Path(__file__).parent.parent / "tests"))
from lesions import lobulated, smooth_noise

SPACING_MM = (2.0, 0.8, 0.8)
FUNCTIONS = (lobule.radiomics, lobule.ibsi, lobule.texture_maps)


def in_exam(block, corner=(20, 20, 20)):
    array = np.zeros((160, 448, 448), block.dtype)
    array[tuple(slice(at, at + n) for at, n in zip(corner, block.shape, strict=True))] = block
    return array


def workloads():
    """Yield a name, an image, a mask, settings, and the functions that have those settings."""
    rng = np.random.default_rng(0)
    small, mass = lobulated(30_000)
    exam = in_exam(small) + rng.integers(0, 30, (160, 448, 448), np.int16)
    yield "Mass", exam, in_exam(mass), {}, FUNCTIONS
    yield "Very large mass", *lobulated(2_500_000), {}, FUNCTIONS
    yield "Diffuse", exam, in_exam(smooth_noise(rng, (120, 220, 220), 3) > 1.8), {}, FUNCTIONS
    focus = lobulated(1500, margin=0)[1]
    apart = in_exam(focus) | in_exam(focus, (130, 400, 400))
    yield "Two distant foci", exam, apart, {}, FUNCTIONS
    yield "One slice", exam, in_exam(np.ones((1, 160, 160), bool)), {}, FUNCTIONS
    dithered = small + rng.random(small.shape)
    for levels in (120, 640):
        image = dithered * (25 * levels / np.ptp(dithered[mass]))
        yield f"Mass, {levels} levels 25 wide", image, mass, {"bin_width": 25}, FUNCTIONS
    yield "Mass, 256 bins", dithered, mass, {"bin_count": 256}, FUNCTIONS
    for name, settings, functions in (
        ("resampled to 1 mm", {"resample_mm": 1}, FUNCTIONS[:2]),
        ("normalized", {"normalize_scale": 100}, FUNCTIONS[:2]),
        ("Laplacians at 1, 3 and 5 mm", {"log_sigmas_mm": (1, 3, 5)}, FUNCTIONS[:1]),
        ("radius 5", {"radius": 5}, FUNCTIONS[2:]),
    ):
        yield f"Mass, {name}", exam, in_exam(mass), settings, functions


def cost(function, image, mask, settings):
    tracemalloc.start()
    function(image, mask, spacing_mm=SPACING_MM, **settings)
    _, peak = tracemalloc.get_traced_memory()
    tracemalloc.stop()
    start = time.process_time()
    function(image, mask, spacing_mm=SPACING_MM, **settings)
    return f"{time.process_time() - start:.2f} s, {peak / 1e6:.0f} MB"


if __name__ == "__main__":
    for function in FUNCTIONS:  # so that no compiler's memory counts
        for voxels in (100, 5000):
            function(*lobulated(voxels), spacing_mm=SPACING_MM)
    print("| Lesion | Voxels |", " | ".join(f"`{each.__name__}`" for each in FUNCTIONS), "|")
    print("|---" * 5 + "|")
    for name, image, mask, settings, able in workloads():
        cells = [cost(each, image, mask, settings) if each in able else "" for each in FUNCTIONS]
        print(f"| {name} | {np.count_nonzero(mask):,} |", " | ".join(cells), "|", flush=True)
