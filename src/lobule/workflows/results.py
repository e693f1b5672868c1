"""One lesion's result folder: masks, maps, exam.json and the report.

Each recipe leaves a record of its values and files in the hidden folder, under a hash of all that
decided them. A record is written after its files and removed before them, so one that exists is
whole, and can be used again.
"""

from collections.abc import Mapping, Sequence
from dataclasses import asdict
from pathlib import Path
from typing import Any
from zipfile import ZIP_DEFLATED, ZipFile

import numpy as np

from lobule import settings, store
from lobule.core import Mask, Volume
from lobule.errors import Undefined
from lobule.features.case import Case, Source
from lobule.io.images import write_volume
from lobule.recipes import Recipe
from lobule.recipes.kinds import KINDS
from lobule.report.exam import write_exam_report
from lobule.report.saved import EXAM_FORMAT, read_record, record_path
from lobule.report.scene import Stage, enhancement_curves
from lobule.schema import RESULT_MARK, ROW_KEYS, Missing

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
    hidden, lead = folder / RESULT_MARK, recipes[0]
    for each in (folder, hidden, folder / "masks", folder / "maps"):
        store.remove_partial(each)
    fingerprint = _fingerprint(case)
    staging = settings.dump([lead.prepare, lead.tumor], KINDS)
    basis = store.digest(fingerprint, store.program(), staging, whole_maps)
    plans = _plans(recipes)
    hashes = {r.name: store.digest(basis, r.to_table(), list(plans[r.name])) for r in recipes}
    records = _current_records(folder, basis if resume else "", hashes)

    shown = lead.prepared(case)
    try:
        tumor = shown.get(lead.tumor)
    except Undefined as reason:
        tumor = None
        case.flags.setdefault("no tumor", f"No tumor was outlined: {reason}.")
    stage = Stage.around(tumor, shown.dce.grid)
    _save_arrays(stage.images(shown.dce, tumor), hidden / "images.npz")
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


def _fingerprint(case: Case) -> str:
    """Hash the content of everything that was read, wherever it was read from."""
    exam, lesion, dce = case.exam, case.lesion, case.dce
    volumes = {"t1": exam.t1, "t10": exam.t10_ms, "mask": lesion.mask, **exam.tissues}
    present = {name: volume for name, volume in volumes.items() if volume is not None}
    return store.digest(
        *dce.array,
        dce.grid.affine,
        [dce.times_s, asdict(dce.acquisition), str(lesion.box), lesion.seed_mm, list(present)],
        *(array for volume in present.values() for array in (volume.array, volume.grid.affine)),
    )


def _plans(recipes: Sequence[Recipe]) -> dict[str, dict[str, Source[Volume]]]:
    """Name each recipe's files. A name that another source has taken gets the recipe's added."""
    owners: dict[str, tuple[object, object]] = {}
    plans: dict[str, dict[str, Source[Volume]]] = {recipe.name: {} for recipe in recipes}
    for recipe in recipes:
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
            volume = volume.padded(case.dce.grid)
        except Undefined as reason:
            absent[file] = str(reason)
            continue
        layers[file] = getattr(source, "unit", "")
        pictures |= stage.layer(file, volume)
        if hasattr(source, "curve"):  # a map that changes with time
            curves[file.removeprefix("maps/")] = source.curve(prepared)
        if file == "masks/habitats":
            pictures |= enhancement_curves(prepared.dce, volume, "habitat")
        if file not in written:
            _save_volume(
                volume if whole_maps or is_mask else stage.near(volume), folder / file, case
            )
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


def _save_volume(volume: Volume, stem: Path, case: Case) -> None:
    if not isinstance(volume, Mask) and volume.array.dtype.kind == "f":
        volume = Volume(volume.array.astype(np.float32, copy=False), volume.grid)
    with store.atomic(stem.with_name(f"{stem.name}.nii.gz")) as partial:
        write_volume(volume, partial, description="SIMULATED" if case.exam.simulated else "")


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

    exam, lesion, dce = case.exam, case.lesion, case.dce
    noted = [*case.assumptions, *(line for record in records for line in record["assumptions"])]
    hints = {"mask": lesion.mask and True, "box": lesion.box and str(lesion.box)}
    return {
        "format_version": EXAM_FORMAT,
        **dict(zip(ROW_KEYS, row_keys(case), strict=True)),
        "simulated": exam.simulated,
        "series": exam.series,
        "n_phases": len(dce.array),
        "times_s": dce.times_s,
        "shape": dce.grid.shape,
        "spacing_mm": dce.grid.spacing_mm,
        "plane": dce.grid.plane,
        "acquisition": asdict(dce.acquisition),
        "given": {k: v for k, v in (hints | {"seed_mm": lesion.seed_mm}).items() if v},
        "assumptions": list(dict.fromkeys(noted)),
        "flags": merged("flags") | case.flags,
        "recipes": [recipe.name for recipe in recipes],
        "files": [f"{file}.nii.gz" for file in merged("layers")],
        "not_written": merged("absent"),
        "missing": merged("missing"),
        "map_curves": merged("curves"),
    }
