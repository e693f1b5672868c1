"""Reading the 800 files of the Duke exam's DCE phases, beside SimpleITK."""

import os
from pathlib import Path

import numpy as np
import SimpleITK as sitk
from harness import compare, finish

import lobule

folders = sorted(Path(os.environ["LOBULE_REFERENCE_DATA"]).glob("duke-breast-153/dicom/*dyn*"))


def with_simpleitk():
    series = (sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)) for folder in folders)
    return [sitk.ReadImage(files) for files in series]


def same_voxels(exam, images):
    for ours, image in zip(exam.dce.array, images, strict=True):
        np.testing.assert_array_equal(ours[::-1], sitk.GetArrayViewFromImage(image))


compare(
    "Read the Duke exam's 800 files",
    ours=lambda: lobule.load_exam(folders),
    peer="SimpleITK",
    theirs=with_simpleitk,
    check=same_voxels,
    must=2,
    goal=3,
)
finish()
