"""Dice of the spectral contour, and of the outline that it starts from, on simulated tumors.

Its constants were chosen on seeds 0 to 23, and these are others. Every fourth is not a mass.
"""

import numpy as np
import pandas as pd

from lobule.core import Lesion
from lobule.errors import Undefined
from lobule.features.case import Case
from lobule.features.sources.outlines import SpectralContour
from lobule.features.sources.regions import Tumor
from lobule.phantom import simulate

SEEDS = range(7000, 7040)


def dice(case: Case, source: SpectralContour | Tumor, truth: np.ndarray) -> float:
    try:
        found = case.get(source).array
    except Undefined:
        return 0.0
    return 2 * (found & truth).sum() / (found.sum() + truth.sum())


if __name__ == "__main__":
    rows = []
    for seed in SEEDS:
        phantom = simulate(random_state=seed, tumor="non-mass" if seed % 4 == 3 else "mass")
        truth = phantom.tumor.array
        voxels = np.argwhere(truth & ~phantom.necrosis.array)
        middle = voxels[np.linalg.norm(voxels - voxels.mean(axis=0), axis=1).argmin()]
        hints = {
            "box": Lesion(box=phantom.box),
            "seed": Lesion(seed_mm=tuple(phantom.tumor.grid.to_patient(middle))),
        }
        for hint, lesion in hints.items():
            case = Case(phantom.exam, lesion)
            for name, source in (("start", Tumor()), ("contour", SpectralContour())):
                rows.append((hint, name, dice(case, source, truth)))
    scores = pd.DataFrame(rows, columns=["hint", "outline", "dice"]).groupby(["hint", "outline"])
    print(scores["dice"].describe(percentiles=[0.1, 0.5]).round(3).to_string())
