"""The measure stage: each recipe's features, masks and maps, saved in the lesion's folder."""

from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict
from functools import partial
from typing import Any

from lobule import settings
from lobule.core import Mask, Volume
from lobule.errors import Undefined
from lobule.features.case import Case, Source
from lobule.features.sources.diffusion import Adc, OnAdc
from lobule.features.sources.maps import VoxelMap
from lobule.features.sources.motion import require_matched
from lobule.features.sources.series import Series
from lobule.outline.anatomy import TracedBreasts
from lobule.outline.bed import Bed
from lobule.outline.finding import outline
from lobule.recipes import Recipe
from lobule.recipes.kinds import KINDS
from lobule.recipes.recipe import leading_recipe
from lobule.recipes.voxels import voxel_sizes
from lobule.results import store
from lobule.results.corrections import outline_fingerprint
from lobule.results.folder import FORMAT, Record, merged, pack_values, read
from lobule.results.layer_files import LayerFiles
from lobule.results.scene import DIFFUSION, Arrays, Scenes, curves_by_label
from lobule.schema import ROW_KEYS
from lobule.stages import outline as outlining
from lobule.stages.identity import fingerprint
from lobule.stages.maps import Extent, Saver
from lobule.stages.read import left_out, row_keys

CODE = (
    *outlining.CODE,
    "features",
    "recipes",
    "schema.py",
    "results",
    "stages/measure.py",
    "stages/maps.py",
)
_TOLD = ("layers", "by", "time", "automatic_ml", "corrected_ml", "dice")  # of a correction


def measure(
    case: Case, recipes: Sequence[Recipe], files: LayerFiles, *, extent: Extent, resume: bool
) -> list[Record]:
    """Measure a case from `correct` into its folder, and return each recipe's record.

    `extent` says how much of each map is saved. With `resume`, what an earlier run outlined or
    measured is used again if its inputs and code are unchanged.
    """
    folder, absent = files.folder, left_out(case.exam, recipes)
    lead = leading_recipe(case.exam, recipes)
    if absent and not case.exam.dce:
        case.flags["no DCE"] = case.exam.lacks("dce")
    # Every recipe's pictures are cropped around the first recipe's tumor, so all of their records
    # depend on that tumor's settings.
    inputs, cut_round = fingerprint(case), settings.dump(lead.tumor, KINDS)
    basis = store.digest(
        inputs, store.code(*CODE), outlining.outlining_key(lead), cut_round, extent
    )
    plans = _plans(recipes, absent)
    keys = {
        r.name: store.digest(basis, outlining.outlining_key(r), r.to_table(), list(plans[r.name]))
        for r in recipes
    }
    current = folder.prune(basis if resume else "", keys, files.remove)
    due = [recipe for recipe in recipes if recipe.name not in current]
    outlined = {outlining.outlining_key(r): r for r in (lead, *due) if r.name not in absent}
    for recipe in outlined.values() if resume else ():
        outlining.resume_outline(case, recipe, folder)

    shown = lead.prepared(case)
    try:
        tumor = shown.get(lead.tumor)
    except Undefined as reason:
        tumor = None
        if not outline(shown, lead.segmenter).gone:
            case.flags.setdefault("no tumor", f"No tumor was outlined: {reason}.")
    bed = shown.get(Bed()) if case.lesion.follows else None
    scenes = Scenes.around(tumor or bed, shown.exam.grid)
    store.save_arrays(_scenes(shown, scenes, tumor, recipes), folder.scenes)
    written: set[str] = set()
    for recipe in due:
        record = _measure(case, recipe, plans[recipe.name], files, scenes, extent, written)
        saved = [*map(folder.volume, record["layers"]), folder.pictures(recipe.name)]
        folder.keep(folder.record(recipe.name), keys[recipe.name], record | {"basis": basis}, saved)
    records = [read(folder.record(recipe.name)) for recipe in recipes]
    if edits := ", ".join(f"masks/{file.name}" for file in files.set_aside):
        case.flags["edited mask"] = (
            f"A mask that you changed is not measured, and is kept as {edits}. Either a later "
            "correction replaces it, or lobule computes it from the tumor, breast and FGT masks."
        )
    account = read(folder.corrected)
    told = {name: account[name] for name in _TOLD if name in account}
    provenance = {
        "corrected": told if account["layers"] else None,
        "side": _side(shown, tumor),
        "side_chosen": _chose_side(shown),
        "origin": next((focus.origin for focus in outline(shown, lead.segmenter).foci), None),
        "input_fingerprint": inputs,
        "versions": store.program(),
        "left_out": absent,
    }
    store.write_json(_summary(case, recipes, records) | _about(tumor) | provenance, folder.summary)
    return records


def _side(case: Case, tumor: Mask | None) -> str | None:
    """Return the side of the tumor, or of the only breast imaged, for the report to state."""
    with suppress(Undefined):
        if len(sides := (breasts := case.get(TracedBreasts())).sides) == 1:
            return sides[0]
        if tumor is not None:
            return "left" if breasts.holds_left(tumor) else "right"
    return None


def _chose_side(case: Case) -> bool:
    """Say whether it was left to a search to choose between the two breasts."""
    if not (case.lesion.is_located or case.lesion.side or case.lesion.baseline):
        with suppress(Undefined):
            return len(case.get(TracedBreasts()).sides) > 1
    return False


def _about(tumor: Mask | None) -> Record:
    return {
        "tumor_ml": tumor and tumor.volume_mm3 / 1000,
        "tumor_center_mm": tumor and tumor.points_mm().mean(axis=0).round(2),
        "tumor_fingerprint": outline_fingerprint(tumor),
    }


def _scenes(case: Case, scenes: Scenes, tumor: Mask | None, recipes: Sequence[Recipe]) -> Arrays:
    """Cut the images of the report. With DCE, diffusion is shown only if a recipe uses it."""
    exam = case.exam
    if exam.single and exam.lacks("diffusion"):
        return scenes.plain_images(exam.single)
    arrays = scenes.images(exam.dce, tumor) if exam.dce else {}
    arrays |= _t2_scenes(case, recipes)
    wanted = [recipe.maps["adc"] for recipe in recipes if "adc" in recipe.maps]
    if exam.lacks("diffusion") or (exam.dce and not wanted):
        return arrays
    source = wanted[0] if wanted else Adc()
    try:
        adc = case.get(source)
    except Undefined:
        adc = case.get(source := Adc())
    if not exam.dce:
        return scenes.diffusion_images(adc, exam.dwi)
    carried = None
    with suppress(Undefined):
        carried = case.get(OnAdc(region=recipes[0].tumor, adc=source))
    own = Scenes.around(carried, adc.grid)
    shown = own.diffusion_images(adc, exam.dwi) | (
        own.layer("masks/tumor", carried) if carried else {}
    )
    return arrays | {f"{DIFFUSION}{name}": array for name, array in shown.items()}


def _t2_scenes(case: Case, recipes: Sequence[Recipe]) -> Arrays:
    """Cut the T2 series round the tumor, with the masks that its recipe has on it."""
    masks = {}
    for recipe in (each for each in recipes if each.needs == "t2" and not case.exam.lacks("t2")):
        for name, source in recipe.masks.items():
            with suppress(Undefined):
                image = recipe.prepared(case).get(Series(name="t2", tumor=recipe.tumor))
                if (mask := recipe.prepared(case).get(source)).grid.matches(image.grid):
                    masks[name.removesuffix("_on_t2")] = mask
    if "tumor" not in masks:
        return {}
    own = Scenes.around(Mask(masks["tumor"].array, image.grid), image.grid)
    shown = own.plain_images(image)
    for name, mask in masks.items():
        shown |= own.layer(f"masks/{name}", mask)
    return {f"t2_{name}": array for name, array in shown.items()}


def _plans(
    recipes: Sequence[Recipe], absent: Collection[str]
) -> dict[str, dict[str, Source[Volume]]]:
    """Return the masks and maps that each recipe saves, by file name.

    If two recipes give one name to different sources, the later file gets its recipe's name too.
    """
    owners: dict[str, tuple[object, object]] = {}
    plans: dict[str, dict[str, Source[Volume]]] = {recipe.name: {} for recipe in recipes}
    for recipe in (each for each in recipes if each.name not in absent):
        masks: dict[str, Source[Volume]] = {"tumor": recipe.tumor, **recipe.masks}
        for kind, sources in (("masks", masks), ("maps", recipe.maps)):
            for name, source in sources.items():
                file, maker = f"{kind}/{name}", (recipe.prepare, source)
                if owners.setdefault(file.casefold(), maker) != maker:  # as on Windows and macOS
                    file = f"{file}_{recipe.name}"
                plans[recipe.name][file] = source
    return plans


def _measure(
    case: Case,
    recipe: Recipe,
    plan: Mapping[str, Source[Volume]],
    files: LayerFiles,
    scenes: Scenes,
    extent: Extent,
    written: set[str],
) -> Record:
    values = recipe.measure(case)
    prepared, absent, curves = recipe.prepared(case), {}, {}
    layers: dict[str, Any] = {}
    pictures: dict[str, Any] = {}
    for file, source in plan.items():
        try:
            if recipe.corrects_motion and file.startswith("maps/"):
                require_matched(source, prepared, recipe.tumor)
            if isinstance(source, VoxelMap):  # the rest of it is worked out as it is written
                volume, layers[file] = source.on(prepared, scenes.near_grid), source
            else:
                volume = layers[file] = prepared.get(source)
        except Undefined as reason:
            absent[file] = str(reason)
            continue
        pictures |= scenes.layer(file, volume)
        if hasattr(source, "curve"):  # a map that changes with time
            curves[file.removeprefix("maps/")] = source.curve(prepared)
        if file == "masks/habitats":
            pictures |= curves_by_label(prepared.dce, volume.padded(prepared.dce.grid), "habitat")
    masks = {file: layer for file, layer in layers.items() if file.startswith("masks")}
    saver = Saver(prepared, scenes, extent, masks)
    for file in [file for file in layers if file not in written]:
        files.write(file, partial(saver.save, layers[file], file in masks))
        written.add(file)
    store.save_arrays(pictures, files.folder.pictures(recipe.name))
    return pack_values(values) | {
        "units": {feature.name: feature.unit for feature in recipe.describe() if feature.unit},
        "layers": {file: getattr(plan[file], "unit", "") for file in layers},
        "absent": absent,
        "curves": curves,
        "motion_corrected": bool(prepared.exam.motion_undone),
        "scan": _seen_in_images(prepared),
        "assumptions": list(case.assumptions),
        "flags": dict(case.flags),
    }


def _seen_in_images(case: Case) -> Record:
    """Return what the recipes have already found out about how the exam was scanned."""
    breasts = case.known(TracedBreasts())
    return {"fat_suppressed": breasts.view.fat_suppressed} if breasts else {}


def _summary(case: Case, recipes: Sequence[Recipe], records: Sequence[Record]) -> Record:
    exam, lesion, dce, grid = case.exam, case.lesion, case.exam.dce, case.exam.grid
    noted = [*case.assumptions, *(line for record in records for line in record["assumptions"])]
    hints = {"mask": lesion.mask and not lesion.corrected, "box": lesion.box and str(lesion.box)}
    return {
        "format_version": FORMAT,
        **dict(zip(ROW_KEYS, row_keys(case), strict=True)),
        "simulated": exam.simulated,
        "series": exam.series,
        "n_phases": len(dce.array) if dce else 0,
        "times_s": dce and dce.times_s,
        "injection_assumed": dce and dce.injection_assumed,
        "b_values": exam.dwi and exam.dwi.b_values,
        "shape": grid.shape,
        "spacing_mm": grid.spacing_mm,
        "voxel_mm": voxel_sizes(exam),
        "motion_corrected": any(record.get("motion_corrected") for record in records),
        "plane": grid.plane,
        "acquisition": asdict(exam.acquisition) | merged(records, "scan"),
        "given": {k: v for k, v in (hints | {"seed_mm": lesion.seed_mm}).items() if v},
        "assumptions": list(dict.fromkeys(noted)),
        "flags": merged(records, "flags") | case.flags,
        "recipes": [recipe.name for recipe in recipes],
        "files": [f"{file}.nii.gz" for file in merged(records, "layers")],
        "not_written": merged(records, "absent"),
        "missing": merged(records, "missing"),
        "map_curves": merged(records, "curves"),
    }
