"""One lesion's features in a new process, beside pictologics, whose first run takes minutes."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import compare, finish
from lesions import lobulated

SPACING_MM = (2.0, 1.0, 1.0)
NEW_PROCESS = """
import numpy as np
{imports}
image, mask = np.load("image.npy"), np.load("mask.npy")
print({call}[{name!r}])
"""
OUR_PROCESS = NEW_PROCESS.format(
    imports="import lobule",
    call=f"lobule.radiomics(image, mask, spacing_mm={SPACING_MM})",
    name="original_glszm_ZoneEntropy",
)
THEIR_PROCESS = NEW_PROCESS.format(
    imports="from peer_pictologics import pictologics_features",
    call=f"pictologics_features(image, mask, {SPACING_MM})",
    name="original_zone_size_entropy_GU8N",
)


def new_processes(folder):
    for name, array in zip(("image", "mask"), lobulated(30_000), strict=True):
        np.save(folder / name, array)
    caches = {"NUMBA_CACHE_DIR": str(folder / "numba"), "PYTHONPYCACHEPREFIX": str(folder / "pyc")}
    environment = os.environ | caches | {"PYTHONDONTWRITEBYTECODE": ""}

    def run(script, environment):
        done = subprocess.run(
            [sys.executable, "-c", script], cwd=folder, env=environment, capture_output=True
        )
        if done.returncode:
            raise RuntimeError(done.stderr.decode())
        return float(done.stdout.split()[-1])

    as_installed = {key: value for key, value in environment.items() if "WARMUP" not in key}
    for workload, their_environment, must, goal, repeats in (
        ("First run after installing, 851 features", as_installed, 10, 10, 0),
        ("New process, 851 features", environment, 2, 4, 5),
    ):
        compare(
            workload,
            ours=partial(run, OUR_PROCESS, environment),
            peer="pictologics",
            theirs=partial(run, THEIR_PROCESS, their_environment),
            check=np.testing.assert_allclose,
            must=must,
            goal=goal,
            repeats=repeats,
        )


if __name__ == "__main__":
    with tempfile.TemporaryDirectory() as scratch:
        new_processes(Path(scratch))
    finish()
