"""The Duke exam with every recipe, mask, map and report, beside the tools that users glue."""

import logging
import os
import resource
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from harness import compare, finish
from radiomics.featureextractor import RadiomicsFeatureExtractor

import lobule

EXAM = Path(os.environ["LOBULE_REFERENCE_DATA"]) / "duke-breast-153/dicom"
logging.getLogger("radiomics").setLevel(logging.ERROR)
scratch = tempfile.TemporaryDirectory()
out = Path(scratch.name)


def glued():
    """Read the phases, run one N4 at shrink 4, and take PyRadiomics' 851 in lobule's mask."""
    reader = sitk.ImageSeriesReader
    folders = sorted(EXAM.glob("*dyn*"))
    first = [sitk.ReadImage(reader.GetGDCMSeriesFileNames(str(each))) for each in folders][1]
    small = sitk.Shrink(sitk.Cast(first, sitk.sitkFloat32), [4] * 3)
    sitk.N4BiasFieldCorrection(small, sitk.OtsuThreshold(small, 0, 1, 200))
    mask = sitk.ReadImage(out / "masks/tumor.nii.gz")
    mask = sitk.Resample(mask, first, interpolator=sitk.sitkNearestNeighbor)
    extractor = RadiomicsFeatureExtractor(additionalInfo=False)
    extractor.enableImageTypeByName("Wavelet")
    return extractor.execute(first, mask)


def same_tumor_signal(row, theirs):
    name = "original_firstorder_Mean"
    np.testing.assert_allclose(row[f"radiomics.{name}"].item(), theirs[name], rtol=1e-5)


lobule.analyze(EXAM, out, "all")  # so that the memory below is not the compiler's
command = [sys.executable, "-m", "lobule", "analyze", EXAM, "-o", out, "--recipe", "all"]
subprocess.run(command, check=True, stdout=subprocess.DEVNULL)
usage = resource.getrusage(resource.RUSAGE_CHILDREN)
print(
    f"The command takes {usage.ru_utime + usage.ru_stime:.1f} s and {usage.ru_maxrss / 1e6:.2f} GB."
)
compare(
    "Duke exam: every recipe, masks, maps and report",
    ours=lambda: lobule.analyze(EXAM, out, "all"),
    peer="ITK, PyRadiomics",
    theirs=glued,
    check=same_tumor_signal,
    must=2,
    goal=5,
)
finish()
