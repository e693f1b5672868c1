"""One lesion's features in a new process, beside pictologics."""

import os
import subprocess
import sys
import tempfile
from functools import partial
from pathlib import Path

import numpy as np
from harness import compare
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


def compare_processes(workload, *, first_run, **targets):
    """A `first_run` finds no compiled code, and pictologics warms up on import as it ships."""
    with tempfile.TemporaryDirectory() as folder:
        for name, array in zip(("image", "mask"), lobulated(30_000), strict=True):
            np.save(Path(folder, name), array)
        settings = {"PYTHONDONTWRITEBYTECODE": ""}  # as for a user
        if first_run:
            settings |= {"NUMBA_CACHE_DIR": f"{folder}/numba", "PICTOLOGICS_DISABLE_WARMUP": "0"}

        def run(script):
            command, environment = [sys.executable, "-c", script], os.environ | settings
            done = subprocess.run(command, cwd=folder, env=environment, capture_output=True)
            if done.returncode:
                raise RuntimeError(done.stderr.decode())
            return float(done.stdout.split()[-1])

        compare(
            workload,
            ours=partial(run, OUR_PROCESS),
            peer="pictologics",
            theirs=partial(run, THEIR_PROCESS),
            check=np.testing.assert_allclose,
            repeats=0 if first_run else 11,
            **targets,
        )
