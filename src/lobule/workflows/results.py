"""One lesion's result folder: masks, maps, exam.json and the report.

Each recipe leaves a record of its values and files in the hidden folder, under a hash of all that
decided them. A record is written after its files and removed before them, so one that exists is
whole, and can be used again.
"""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from lobule import settings, store
from lobule.core import Grid, Mask, Volume
from lobule.errors import Undefined
from lobule.features.case import Case, Source
from lobule.features.sources.diffusion import Adc, OnAdc
from lobule.io.images import write_volume
from lobule.recipes import Recipe
from lobule.recipes.kinds import KINDS
from lobule.report.exam import write_exam_report
from lobule.report.saved import DIFFUSION, EXAM_FORMAT, read_record, record_path
from lobule.report.scene import Arrays, Stage, enhancement_curves
from lobule.schema import RESULT_MARK, ROW_KEYS, Missing
from lobule.workflows.inputs import left_out

CASE_FILES = ("exam.json", "report.html", "masks", "maps")

Record = dict[str, Any]


def row_keys(case: Case) -> tuple[str, ...]:
    exam, lesion = case.exam, case.lesion
    return exam.patient_id or "1", exam.exam_id or "1", lesion.name, lesion.reader


def save_case(
    case: Case, recipes: Sequence[Recipe], folder: Path, *, whole_maps: bool, resume: bool
) -> dict[str, float]:
    """Measure a case, save its folder, and return its features.

    Without `whole_maps`, maps are saved only round the lesion. With `resume`, a recipe whose record
    still holds is not computed again.
    """
    absent = left_out(case.exam, recipes)
    hidden, lead = folder / RESULT_MARK, next(r for r in recipes if r.name not in absent)
    if absent and not case.exam.dce:
        case.flags["no DCE"] = case.exam.lacks("dce")
    for each in (folder, hidden, folder / "masks", folder / "maps"):
        store.remove_partial(each)
    fingerprint = _fingerprint(case)
    staging = settings.dump([lead.prepare, lead.tumor], KINDS)
    basis = store.digest(fingerprint, store.program(), staging, whole_maps)
    plans = _plans(recipes, absent)
    hashes = {r.name: store.digest(basis, r.to_table(), list(plans[r.name])) for r in recipes}
    records = _current_records(folder, basis if resume else "", hashes)

    shown = lead.prepared(case)
    try:
        tumor = shown.get(lead.tumor)
    except Undefined as reason:
        tumor = None
        case.flags.setdefault("no tumor", f"No tumor was outlined: {reason}.")
    stage = Stage.around(tumor, shown.exam.grid)
    _save_arrays(_scenes(shown, stage, tumor, recipes), hidden / "images.npz")
    written: set[str] = set()
    for recipe in recipes:
        if recipe.name not in records:
            record = _measure(case, recipe, plans[recipe.name], folder, stage, whole_maps, written)
            records[recipe.name] = record | {"basis": basis, "hash": hashes[recipe.name]}
            store.write_json(records[recipe.name], record_path(folder, recipe.name))
    ordered = [records[recipe.name] for recipe in recipes]
    outline = (tumor.array[tumor.window], str(tumor.window)) if tumor else ()
    provenance = {
        "tumor_ml": tumor and tumor.volume_mm3 / 1000,
        "tumor_fingerprint": store.digest(*outline),
        "input_fingerprint": fingerprint,
        "versions": store.program(),
        "left_out": absent,
    }
    store.write_json(_summary(case, recipes, ordered) | provenance, folder / "exam.json")
    write_exam_report(folder)
    return read_values(folder, recipes)


def read_values(folder: Path, recipes: Sequence[Recipe]) -> dict[str, float]:
    """Return the features that `save_case` recorded."""
    values: dict[str, float] = {}
    for recipe in recipes:
        record = read_record(folder, recipe.name)
        values |= record["values"] | {k: Missing(why) for k, why in record["missing"].items()}
    return values


@dataclass(frozen=True)
class _ImagesHash:
    """A source, so that an exam's voxels are hashed once for all its lesions."""

    def compute(self, case: Case) -> str:
        exam = case.exam
        images = {"dce": exam.dce, "dwi": exam.dwi, "adc": exam.adc, "t1": exam.t1}
        labels = exam.dce and exam.dce.times_s, exam.dwi and exam.dwi.b_values
        facts = [*labels, asdict(exam.acquisition), exam.lacks("diffusion")]
        return _hash(facts, images | {"t10": exam.t10_ms, **exam.tissues})


def _fingerprint(case: Case) -> str:
    """Hash the content of everything that was read, wherever it was read from."""
    lesion = case.lesion
    facts = [case.get(_ImagesHash()), str(lesion.box), lesion.seed_mm]
    return _hash(facts, {"mask": lesion.drawn or lesion.mask})


def _hash(facts: list[Any], images: Mapping[str, Any]) -> str:
    present = {name: each for name, each in images.items() if each is not None}
    arrays = (part for each in present.values() for part in (each.grid.affine, *each.array))
    return store.digest(facts, list(present), *arrays)


def _scenes(case: Case, stage: Stage, tumor: Mask | None, recipes: Sequence[Recipe]) -> Arrays:
    """Cut the images of the report. With DCE, diffusion is shown only if a recipe uses it."""
    exam = case.exam
    arrays = stage.images(exam.dce, tumor) if exam.dce else {}
    wanted = [recipe.maps["adc"] for recipe in recipes if "adc" in recipe.maps]
    if exam.lacks("diffusion") or (exam.dce and not wanted):
        return arrays
    source = wanted[0] if wanted else Adc()
    try:
        adc = case.get(source)
    except Undefined:
        adc = case.get(source := Adc())
    if not exam.dce:
        return stage.diffusion_images(adc, exam.dwi)
    carried = None
    with suppress(Undefined):
        carried = case.get(OnAdc(region=recipes[0].tumor, adc=source))
    own = Stage.around(carried, adc.grid)
    shown = own.diffusion_images(adc, exam.dwi) | (
        own.layer("masks/tumor", carried) if carried else {}
    )
    return arrays | {f"{DIFFUSION}{name}": array for name, array in shown.items()}


def _plans(
    recipes: Sequence[Recipe], absent: Collection[str]
) -> dict[str, dict[str, Source[Volume]]]:
    """Name each recipe's files. A name that another source has taken gets the recipe's added."""
    owners: dict[str, tuple[object, object]] = {}
    plans: dict[str, dict[str, Source[Volume]]] = {recipe.name: {} for recipe in recipes}
    for recipe in (each for each in recipes if each.name not in absent):
        masks: dict[str, Source[Volume]] = {"tumor": recipe.tumor, **recipe.masks}
        for kind, sources in (("masks", masks), ("maps", recipe.maps)):
            for name, source in sources.items():
                file, maker = f"{kind}/{name}", (recipe.prepare, source)
                if owners.setdefault(file, maker) != maker:
                    file = f"{file}_{recipe.name}"
                plans[recipe.name][file] = source
    return plans


def _current_records(folder: Path, basis: str, hashes: Mapping[str, str]) -> dict[str, Record]:
    """Return the records that still hold, after removing the others and their files."""
    current, outdated = {}, set()
    for path in sorted((folder / RESULT_MARK).glob("*.record.json")):
        name = path.name.removesuffix(".record.json")
        record = read_record(folder, name)
        whole = all((folder / f"{file}.nii.gz").exists() for file in record["layers"])
        if (
            whole
            and record["basis"] == basis
            and hashes.get(name, record["hash"]) == record["hash"]
        ):
            current[name] = record
        else:
            path.unlink()
            outdated |= set(record["layers"])
    for kind in ("masks", "maps"):
        for path in (folder / kind).glob("*.nii.gz"):
            file = f"{kind}/{path.name.removesuffix('.nii.gz')}"
            if file in outdated and not any(file in each["layers"] for each in current.values()):
                path.unlink()
    return current


def _measure(
    case: Case,
    recipe: Recipe,
    plan: Mapping[str, Source[Volume]],
    folder: Path,
    stage: Stage,
    whole_maps: bool,
    written: set[str],
) -> Record:
    values = recipe.measure(case)
    prepared, layers, absent, curves = recipe.prepared(case), {}, {}, {}
    pictures: dict[str, Any] = {}
    for file, source in plan.items():
        try:
            is_mask = file.startswith("masks")  # a whole map is too large to keep in the memo
            volume = prepared.get(source) if is_mask else source.compute(prepared)
        except Undefined as reason:
            absent[file] = str(reason)
            continue
        layers[file] = getattr(source, "unit", "")
        pictures |= stage.layer(file, volume)
        if hasattr(source, "curve"):  # a map that changes with time
            curves[file.removeprefix("maps/")] = source.curve(prepared)
        if file == "masks/habitats":
            pictures |= enhancement_curves(
                prepared.dce, volume.padded(prepared.dce.grid), "habitat"
            )
        if file not in written:
            grid = case.exam.grid if case.exam.grid.shares_voxels(volume.grid) else volume.grid
            if grid is case.exam.grid and not (whole_maps or is_mask):
                volume = stage.near(volume)
                grid = volume.grid
            _save_volume(volume, grid, folder / file, case)
            written.add(file)
    _save_arrays(pictures, folder / RESULT_MARK / f"{recipe.name}.layers.npz")
    return {
        "format_version": EXAM_FORMAT,
        "values": values,
        "missing": {name: x.reason for name, x in values.items() if isinstance(x, Missing)},
        "units": {feature.name: feature.unit for feature in recipe.describe() if feature.unit},
        "layers": layers,
        "absent": absent,
        "curves": curves,
        "assumptions": list(case.assumptions),
        "flags": dict(case.flags),
    }


def _save_volume(volume: Volume, grid: Grid, stem: Path, case: Case) -> None:
    if not isinstance(volume, Mask) and volume.array.dtype.kind == "f":
        volume = Volume(volume.array.astype(np.float32, copy=False), volume.grid)
    with store.atomic(stem.with_name(f"{stem.name}.nii.gz")) as partial:
        write_volume(
            volume, partial, on=grid, description="SIMULATED" if case.exam.simulated else ""
        )


def _save_arrays(arrays: Mapping[str, Any], path: Path) -> None:
    """Write what `np.savez_compressed` does, at a level that is several times quicker."""
    with (
        store.atomic(path) as partial,
        ZipFile(partial, "w", ZIP_DEFLATED, compresslevel=1) as file,
    ):
        for name, array in arrays.items():
            with file.open(f"{name}.npy", "w") as member:
                np.save(member, array)


def _summary(case: Case, recipes: Sequence[Recipe], records: Sequence[Record]) -> Record:
    def merged(key: str) -> Record:
        return {name: value for record in records for name, value in record[key].items()}

    exam, lesion, dce, grid = case.exam, case.lesion, case.exam.dce, case.exam.grid
    noted = [*case.assumptions, *(line for record in records for line in record["assumptions"])]
    hints = {"mask": lesion.mask and True, "box": lesion.box and str(lesion.box)}
    return {
        "format_version": EXAM_FORMAT,
        **dict(zip(ROW_KEYS, row_keys(case), strict=True)),
        "simulated": exam.simulated,
        "series": exam.series,
        "n_phases": len(dce.array) if dce else 0,
        "times_s": dce and dce.times_s,
        "b_values": exam.dwi and exam.dwi.b_values,
        "shape": grid.shape,
        "spacing_mm": grid.spacing_mm,
        "plane": grid.plane,
        "acquisition": asdict(exam.acquisition),
        "given": {k: v for k, v in (hints | {"seed_mm": lesion.seed_mm}).items() if v},
        "assumptions": list(dict.fromkeys(noted)),
        "flags": merged("flags") | case.flags,
        "recipes": [recipe.name for recipe in recipes],
        "files": [f"{file}.nii.gz" for file in merged("layers")],
        "not_written": merged("absent"),
        "missing": merged("missing"),
        "map_curves": merged("curves"),
    }
