"""A simulated diffusion study like Baysal's: three readers, four subtypes, many small lesions."""

import numpy as np
import pandas as pd

from lobule.imaging.segment.perturb import Contour
from lobule.io.images import write_volume
from lobule.phantom import simulate, write_dicom

# Each subtype's share, typical ADC (10^-6 mm2/s) and spread of log ADC within a tumor. The two
# luminal subtypes are alike on purpose.
SUBTYPES = {
    "luminal A": (0.35, 950, 0.08),
    "luminal B": (0.25, 950, 0.08),
    "HER2": (0.2, 950, 0.25),
    "triple negative": (0.2, 1250, 0.08),
}


def make_study(
    root,
    n_lesions,
    n_patients,
    *,
    subtypes=SUBTYPES,
    readers="ABC",
    spacing_mm=(4, 2, 2),
    random_state=0,
):
    """Write the exams, masks, manifest.csv and outcomes.csv.

    In the outcomes, `subtype` made the images; `unrelated` has the same classes, dealt at random.
    """
    rng, hands = np.random.default_rng(random_state).spawn(2)
    edges = np.cumsum([share for share, *_ in subtypes.values()]) * n_lesions
    dealt = np.array(list(subtypes))[np.searchsorted(edges, rng.permutation(n_lesions) + 0.5)]
    rows, outcomes = [], []
    for i, (subtype, unrelated) in enumerate(zip(dealt, rng.permutation(dealt), strict=True)):
        keys = {"patient": f"SIM-{i % n_patients:03}", "exam": "1", "lesion": 1 + i // n_patients}
        _, adc, spread = subtypes[subtype]
        phantom = simulate(
            random_state=int(rng.integers(2**31)),
            dce=False,
            b_values=(0, 800),
            tumor_adc=adc * rng.lognormal(0, 0.1),
            adc_spread=spread * rng.lognormal(0, 0.2),
            diameter_mm=float(np.clip(18 * rng.lognormal(0, 0.45), 8, 45)),
            aggressiveness=rng.uniform(0, 0.5),
            plane="axial",
            bilateral=False,
            spacing_mm=spacing_mm,
        )
        write_dicom(phantom.exam, root / f"exams/{i}")
        contour = Contour(phantom.tumor)
        for reader in readers:
            write_volume(contour.redrawn(hands), root / f"{i}{reader}.nii.gz")
            rows.append(
                keys | {"reader": reader, "path": f"exams/{i}", "mask": f"{i}{reader}.nii.gz"}
            )
        outcomes.append(keys | {"subtype": subtype, "unrelated": unrelated})
    pd.DataFrame(rows).to_csv(root / "manifest.csv", index=False)
    pd.DataFrame(outcomes).to_csv(root / "outcomes.csv", index=False)
    return root / "manifest.csv", root / "outcomes.csv"
