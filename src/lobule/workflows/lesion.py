"""One lesion: its row of features alone, or with its masks, maps and report."""

from collections.abc import Sequence
from pathlib import Path
from typing import TYPE_CHECKING, Any

from lobule.core import Box, Exam, Volume
from lobule.errors import InputError
from lobule.features.case import Case
from lobule.io.exam import PathLike
from lobule.io.images import read_volume
from lobule.outline.outside import SegmenterLike
from lobule.recipes import measuring_recipes
from lobule.results import store
from lobule.results.folder import LesionFolder, ResultFolder, merged, unpack_values
from lobule.results.layer_files import LayerFiles
from lobule.results.table import TableBuilder
from lobule.stages.given import ImageLike
from lobule.stages.maps import Extent
from lobule.stages.measure import measure
from lobule.stages.overwrite import corrected_in_place
from lobule.stages.read import Numbers, fitting_recipes, open_case, open_exam, row_keys
from lobule.stages.returned import recognized
from lobule.threads import serial_algebra

if TYPE_CHECKING:
    import pandas as pd

_NOT_IMAGES = ("segment", "box", "seed", "segmenter", "settings")  # options that name no input file


def analyze(
    exam: Exam | PathLike,
    output: PathLike,
    recipes: Any = None,
    *,
    mask: ImageLike = None,
    segment: str | None = None,
    box: Box | str | None = None,
    seed: Numbers | None = None,
    segmenter: SegmenterLike | None = None,
    settings: Sequence[str] = (),
    random_state: int = 0,
    dicom: bool = False,
    whole_maps: bool = False,
    **exam_options: Any,
) -> "pd.DataFrame":
    """Analyze one lesion into the folder `output`, and return its row of features.

    Parameters
    ----------
    exam
        An `Exam`, or what `load_exam` reads.
    output
        The folder for the features, masks, maps and report.
    recipes
        Names, TOML files, PyRadiomics parameter files or `Recipe` objects; the default is summary
        and radiomics. Of those, or of "all", the ones whose images the exam lacks are left out.
    mask, segment
        The tumor, as a file, a SimpleITK image or an array; and which of its segments to use.
    box, seed
        In place of a mask, "rows=47:82,columns=90:124,slices=83:100" or a point in LPS mm. With
        none of the three, the tumor is found automatically.
    segmenter
        In place of lobule's own outlining: the folder of a trained nnU-Net model, or a function
        that takes the `Exam` and returns its tumors as a `Mask`, an array or a `Finding`. A box or
        seed then picks among them.
    settings, random_state
        KEY=VALUE changes to the recipes, and the seed of those that draw random starts.
    dicom
        Also save the masks as DICOM SEG and the maps as Parametric Maps, in `output`/dicom-export.
    whole_maps
        Save every voxel of the enhancement maps. By default the subtraction is NaN outside the
        breasts, and percent enhancement and SER are also NaN in fat that does not enhance.
    exam_options
        `times_s`, `injection_delay_s`, `b_values`, `series`, `study_uid`, `dwi`, `adc`, `images`
        and `ultrafast_times_s`, as in `load_exam`;
        `breast_mask` and `fgt_mask`; and `t1_map`, a file of T1 before contrast in ms.

    Returns
    -------
    DataFrame
        One row: the keys `patient`, `exam`, `lesion` and `reader`, and a column for each feature.
        Its `attrs` hold `missing` (the reason for each NaN), `flags` and `assumptions`.

    Examples
    --------
    >>> import lobule
    >>> row = lobule.analyze("EXAM", "out", "summary", mask="tumor.nii.gz")  # doctest: +SKIP
    >>> print(row["summary.volume_ml"].item(), row.attrs["flags"])  # doctest: +SKIP
    """
    options: dict[str, Any] = {"mask": mask, "segment": segment, "box": box, "seed": seed}
    options |= {"segmenter": segmenter, "settings": settings, "random_state": random_state}
    return analyzed(
        exam, output, recipes, dicom=dicom, whole_maps=whole_maps, **options, **exam_options
    ).frame()


@serial_algebra()
def analyzed(
    exam: Exam | PathLike,
    output: PathLike,
    recipes: Any = None,
    *,
    dicom: bool = False,
    whole_maps: bool = False,
    **options: Any,
) -> TableBuilder:
    """Do the work of `analyze`. The command stops here, and so never loads pandas."""
    from lobule.stages.correct import correct
    from lobule.stages.draw import draw  # which `extract` need not load

    case, table = _opened(exam, recipes, **options)
    if dicom and not case.exam.dicom_files:
        raise InputError("DICOM masks and maps refer to DICOM images. Give the exam as DICOM.")
    folder, own = ResultFolder(output), LesionFolder(output)
    with folder.claim_for_lesion():
        folder.features.unlink(missing_ok=True)
        given = (exam, *(x for name, x in options.items() if name not in _NOT_IMAGES))
        files = LayerFiles(own, [each for each in given if isinstance(each, str | Path)])
        case = correct(case, table.recipes, files, resume=False)
        extent: Extent = "whole" if whole_maps else "tissue"
        records = measure(case, table.recipes, files, extent=extent, resume=False)
        _export(case, own, merged(records, "layers") if dicom else {})
        table.add(row_keys(case), unpack_values(records))
        table.annotate(case)
        del case  # the report is drawn from the files, and can have the exam's memory
        draw(own)
        table.save(folder)
    return table


@serial_algebra()
def extract(
    exam: Exam | PathLike,
    recipes: Any = None,
    *,
    mask: ImageLike = None,
    segment: str | None = None,
    box: Box | str | None = None,
    seed: Numbers | None = None,
    segmenter: SegmenterLike | None = None,
    settings: Sequence[str] = (),
    random_state: int = 0,
    **exam_options: Any,
) -> "pd.DataFrame":
    """Measure one lesion, and return its row of features without writing any file.

    Parameters
    ----------
    exam, recipes, mask, segment, box, seed, segmenter, settings, random_state, exam_options
        As in `analyze`.

    Returns
    -------
    DataFrame
        One row: the keys `patient`, `exam`, `lesion` and `reader`, and a column for each feature.
        Its `attrs` hold `missing` (the reason for each NaN), `flags` and `assumptions`.

    Examples
    --------
    >>> import lobule
    >>> row = lobule.extract("EXAM", "summary", mask="tumor.nii.gz")  # doctest: +SKIP
    >>> print(row["summary.ftv_ml"].item(), row.attrs["missing"])  # doctest: +SKIP
    """
    options: dict[str, Any] = {"mask": mask, "segment": segment, "box": box, "seed": seed}
    options |= {"segmenter": segmenter, "settings": settings, "random_state": random_state}
    case, table = _opened(exam, recipes, **options, **exam_options)
    table.add(row_keys(case), {k: x for r in table.recipes for k, x in r.measure(case).items()})
    table.annotate(case)
    return table.frame()


def _opened(
    exam: Exam | PathLike,
    recipes: Any,
    *,
    mask: ImageLike = None,
    segment: str | None = None,
    box: Box | str | None = None,
    seed: Numbers | None = None,
    segmenter: SegmenterLike | None = None,
    settings: Sequence[str] = (),
    random_state: int = 0,
    **exam_options: Any,
) -> tuple[Case, TableBuilder]:
    """Return the lesion's case, and an empty table of the recipes that its images allow."""
    loaded = measuring_recipes(recipes, settings, random_state, segmenter)
    opened = open_exam(exam, loaded, **exam_options)
    case = open_case(opened, loaded, mask=mask, segment=segment, box=box, seed=seed)
    case = case if isinstance(exam, Exam) else corrected_in_place(case, loaded)
    case = recognized(case, loaded, mask)
    fitting = fitting_recipes(case, loaded, recipes)
    return case, TableBuilder(fitting, 1, simulated=case.exam.simulated)


def _export(case: Case, folder: LesionFolder, units: dict[str, str]) -> None:
    """Save the layers in `units` as DICOM too, and remove those of an earlier run."""
    for pattern in ("masks-*.dcm", "maps-*.dcm"):
        for earlier in folder.export.glob(pattern):
            earlier.unlink()
    if not units:
        return
    from lobule.io.dicom.export import Exporter, Method

    exam, lesion = case.exam, case.lesion
    exporter = Exporter(exam)
    methods: dict[str, Method] = dict.fromkeys(("breast", "fgt"), "AUTOMATIC")
    methods |= dict.fromkeys([*exam.tissues, *["tumor"] * (lesion.mask is not None)], "MANUAL")
    for file, unit in units.items():
        kind, name = file.split("/")
        volume = read_volume(folder.volume(file))
        volume = Volume(volume.array, exam.grid) if volume.grid.matches(exam.grid) else volume
        if kind == "maps" or volume.array.any():
            method = methods.get(name, "SEMIAUTOMATIC" if lesion.is_located else "AUTOMATIC")
            if kind == "maps":
                made = exporter.map(volume, name, unit)
            else:
                made = exporter.mask(volume, name, method)
            with store.atomic(folder.export / f"{kind}-{name}.dcm") as partial:
                made.save_as(partial)
