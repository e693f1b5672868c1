"""`lobule analyze`."""

import sys
from pathlib import Path

from lobule.cli.exams import OneExam, given_with_exam
from lobule.cli.options import Output, RandomState, Recipes, Segmenter, Settings
from lobule.startup import postpone_imports


def analyze(
    exam: Path,
    /,
    *,
    output: Output,
    about: OneExam | None = None,
    segmenter: Segmenter = None,
    recipes: Recipes = None,
    settings: Settings = None,
    dicom: bool = False,
    whole_maps: bool = False,
    random_state: RandomState = 0,
) -> None:
    """Make one exam's masks, maps, features and report.

    With no mask, box or seed, the tumor is found automatically.

    Parameters
    ----------
    exam
        A folder of DICOM, a folder of NIfTI or NRRD files, one 4D file, or a single image.
    dicom
        Also save the masks as DICOM SEG and the maps as Parametric Maps.
    whole_maps
        Save the enhancement maps in the air, chest and fat too. That can take 200 MB.
    """
    arguments = given_with_exam(locals())
    postpone_imports()
    from lobule.report.exam import KEY_NUMBERS
    from lobule.report.page import number
    from lobule.workflows.lesion import analyzed

    table = analyzed(**arguments)
    for name, sentence in table.notes["flags"].items():
        print(f"Flag, {name}: {sentence}", file=sys.stderr)
    row = table.row(0)
    for name in KEY_NUMBERS:
        if name in row and name not in table.notes["missing"]:
            print(f"{name:<36}{number(row[name])}")
    print(f"Features: {output / 'features.csv'}\nReport: {output / 'report.html'}")
