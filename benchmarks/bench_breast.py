"""The breast mask of the Duke exam, with the network loaded anew, beside a bare read of it."""

import SimpleITK as sitk
from harness import duke_exam, finish, median_s, report

import lobule
from lobule.core import Lesion
from lobule.features.case import Case
from lobule.features.sources.tissues import Breast

folders = sorted(duke_exam().glob("*dyn*"))
exam = lobule.load_exam(folders)


def read():
    series = (sitk.ImageSeriesReader.GetGDCMSeriesFileNames(str(folder)) for folder in folders)
    return [sitk.ReadImage(files) for files in series]


def breast():
    return Case(exam, Lesion()).get(Breast())


assert 3e6 < breast().volume_mm3 < 6e6  # a read and a mask have no common answer
ours_s, read_s = median_s(breast, read)
report("Breast mask of the Duke exam", ours_s, "SimpleITK's read", read_s, 1, 2)
finish()
