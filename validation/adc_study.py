"""A simulated study the size of Baysal's, from DICOM to the reports, with the adc recipe.

    python validation/adc_study.py FOLDER [JOBS]

It has 224 lesions in 221 patients, three readers and four subtypes. HER2 and triple negative
differ from the others in the images, and must be found. The same subtypes dealt out at random must
not be. The readers' masks are redrawn from the true tumor, so their Dice says nothing of people.
"""

import sys
import time
from pathlib import Path

import lobule

sys.path.insert(0, str(Path(__file__).parents[1] / "tests"))
from adc_cohort import make_study


def show(title, evaluation):
    print(f"\n{title}")
    for each in evaluation.results["classes"]:
        low, high = each["auc_ci"]
        print(f"  {each['target']:32} AUC {each['auc']:.2f} ({low:.2f} to {high:.2f})", flush=True)
    return {each["target"].partition("== ")[2]: each for each in evaluation.results["classes"]}


def main(root, jobs):
    manifest, outcomes, out = root / "manifest.csv", root / "outcomes.csv", root / "study"
    began = time.monotonic()
    if not outcomes.exists():
        root.mkdir(parents=True, exist_ok=True)
        make_study(root, 224, 221)
    cohort = lobule.run_cohort(manifest, out, "adc", jobs=jobs)
    print(f"{len(cohort.features)} rows and {len(cohort.failures)} failures.")
    stability = lobule.stability(out, out)
    print(stability, stability.counts(), sep="\n", flush=True)
    options = {"outcomes": outcomes, "recipe": "adc", "jobs": jobs}
    planted = show("Planted", lobule.evaluate(out, "subtype", output=out, **options))
    options |= {"output": root / "unrelated", "settings": ["analyses=features"]}
    unrelated = show("Unrelated", lobule.evaluate(out, "unrelated", **options))
    print(f"\n{time.monotonic() - began:.0f} s. The reports are in {out}.")
    assert cohort.failures.empty
    assert all(planted[name]["auc_ci"][0] > 0.7 for name in ("HER2", "triple negative"))
    assert all(each["auc_ci"][0] < 0.5 for each in unrelated.values())


if __name__ == "__main__":
    main(Path(sys.argv[1]), int(sys.argv[2]) if sys.argv[2:] else 1)
