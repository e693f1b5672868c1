"""Every mask of the Duke exam, beside one run of SimpleITK's N4 at shrink 4."""

import os
from pathlib import Path

import SimpleITK as sitk
from harness import compare, finish

from lobule import load_exam
from lobule.core import Lesion
from lobule.core.itk import to_sitk
from lobule.features.case import Case
from lobule.features.sources.regions import Necrosis, OtherCandidates, ThresholdTumor, Tumor
from lobule.features.sources.tissues import Breast, Fgt

MASKS = (
    Tumor(),
    OtherCandidates(),
    Breast(),
    Breast(wall="two_lines"),
    Fgt(),
    Fgt(method="post_contrast"),
    Fgt(method="t1"),
    ThresholdTumor(),
    Necrosis(tumor=ThresholdTumor()),
)

sitk.ProcessObject.SetGlobalDefaultNumberOfThreads(1)
exam = load_exam(Path(os.environ["LOBULE_REFERENCE_DATA"]) / "duke-breast-153/dicom")
image = sitk.Cast(to_sitk(exam.dce.phase(1)), sitk.sitkFloat32)


def all_masks():
    case = Case(exam, Lesion())
    return [case.get(source) for source in MASKS]


def n4():
    """The usual settings: an Otsu mask, and four levels of 50 iterations."""
    small = sitk.Shrink(image, [4] * 3)
    return sitk.N4BiasFieldCorrection(small, sitk.OtsuThreshold(small, 0, 1, 200))


def check(masks, _):
    """The two give different things, so only our side can be checked."""
    assert 3869 / 2 < masks[0].volume_mm3 < 3869 * 2
    assert all(mask.array.any() for mask in masks)


compare(
    "All nine masks of the Duke exam",
    ours=all_masks,
    peer="SimpleITK N4",
    theirs=n4,
    check=check,
    must=3,
    goal=3,
)
finish()
