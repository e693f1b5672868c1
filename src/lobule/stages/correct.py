"""The correct stage: replacing the automatic masks with those that a person has corrected.

Corrections come from the review server, or from a file in masks/ that was edited in another
program. Such a file is *adopted*: it is saved as a step of the lesion's `History`, like any other
correction.

A correction holds only for the images and the mask, box or seed that it was made on. Their
description is called its *basis*.
"""

from collections.abc import Mapping, Sequence
from contextlib import suppress
from dataclasses import asdict, dataclass, replace
from pathlib import Path
from typing import Self

import numpy as np

from lobule.core import Box, Exam, Grid, Lesion, Mask
from lobule.core.grid import covering
from lobule.errors import InputError, Undefined
from lobule.features.case import Case
from lobule.imaging.regions import combined, pieces
from lobule.imaging.segment.overlap import dice
from lobule.outline.finding import outline
from lobule.recipes import Recipe
from lobule.recipes.recipe import leading_recipe
from lobule.results import store
from lobule.results.corrections import History, State, mask_on_grid, outline_fingerprint
from lobule.results.folder import LesionFolder, Record, read
from lobule.results.layer_files import LayerFiles
from lobule.results.outlines import PackedMask
from lobule.stages.identity import signal_samples
from lobule.stages.outline import resume_outline
from lobule.stages.read import row_keys

_MOST_FOCI = 30
_SAME_SIGNAL, _SAME_PLACE_MM = 0.15, 0.1

Masks = dict[str, Mask]


@dataclass(frozen=True, eq=False)
class Automatic:
    """The tumor and the other foci before any correction, and the `basis` of their outlines.

    `supplied` says whether the tumor was the user's mask. `box` is the user's box, if there was
    one.
    """

    masks: Masks
    basis: Record
    supplied: bool
    box: str | None

    @classmethod
    def load(cls, folder: LesionFolder, grid: Grid) -> Self:
        record = read(folder.automatic)
        saved = record["masks"].items()
        masks = {name: PackedMask(**x).within(grid) if x else Mask.empty(grid) for name, x in saved}
        return cls(masks, record["basis"], record["supplied"], record["box"])

    def save(self, folder: LesionFolder) -> None:
        masks = {name: x.count and asdict(PackedMask.of(x)) for name, x in self.masks.items()}
        folder.keep(folder.automatic, "", vars(self) | {"masks": masks})


def correct(case: Case, recipes: Sequence[Recipe], files: LayerFiles, *, resume: bool) -> Case:
    """Return the case with its corrections, after adopting any mask that was edited in place."""
    folder, exam, history = files.folder, case.exam, History(files.folder)
    lead, notes = leading_recipe(exam, recipes), (list(case.assumptions), dict(case.flags))
    blind = history.latest().blind
    inputs = [file.name for file in folder.masks.glob("*") if files.is_spared(file)]
    masks = dict.fromkeys(("tumor", "others"), Mask.empty(exam.grid))
    masks = masks if blind else _outlined(case, lead, folder, resume)
    box = str(case.lesion.box) if case.lesion.box else None
    automatic = Automatic(masks, basis(case), case.lesion.mask is not None, box)
    earlier = read(folder.automatic)["basis"] if folder.automatic.exists() else automatic.basis
    saved = adopt_edits(files, replace(automatic, basis=earlier), row_keys(case))
    automatic.save(folder)
    state = holding(saved, automatic.basis)
    files.spare_adopted(state)
    if state.masks:
        masks = {name: history.mask(file, exam.grid) for name, file in state.masks.items()}
        case = with_masks(case, masks, automatic).noting(*notes)
    if state.masks != saved.masks:
        case.flags["lapsed correction"] = (
            "A correction is not used, because the images or the lesion's mask, box or seed have "
            "changed since it was made. It is kept in corrections/, and holds again if they return."
        )
    # The lesion no longer counts as measured, since its corrections may have changed.
    folder.measured.unlink(missing_ok=True)
    folder.keep(folder.corrected, "", _account(saved, state, automatic, masks) | {"inputs": inputs})
    return case


def with_masks(case: Case, masks: Mapping[str, Mask], automatic: Automatic) -> Case:
    """Return a case in which `masks` replace the layers of the same names. Its notes are empty."""
    exam, lesion = case.exam, case.lesion
    if tissues := {name: masks[name] for name in ("breast", "fgt") if name in masks}:
        exam = replace(exam, tissues={**exam.tissues, **tissues})
    if "tumor" in masks:
        lesion = Lesion(
            name=lesion.name,
            reader=lesion.reader,
            baseline=lesion.baseline,
            neighbors=lesion.neighbors,
            corrected=True,
        )
    if (tumor := masks.get("tumor")) and tumor.count:
        lesion = replace(lesion, mask=tumor, others=tuple(pieces(masks["others"], _MOST_FOCI)))
        if not automatic.supplied:
            erased = combined(exam.grid, [automatic.masks["tumor"]], [tumor, masks["others"]])
            lesion = replace(lesion, erased=erased, box=_box(automatic.box, tumor))
    return Case(exam, lesion, case.shared)


def _box(given: str | None, tumor: Mask) -> Box | None:
    """Keep the manifest's box, widened to hold the tumor, unless the tumor is now elsewhere."""
    window = Box.parse(given).window(tumor.grid) if given else None
    if window is None or not tumor.array[window].any():
        return None
    return Box.around(covering([window, tumor.window]))


def adopt_edits(files: LayerFiles, automatic: Automatic, keys: Sequence[str]) -> State:
    """Save each mask that was edited in place as a correction, and return the latest step."""
    history = History(files.folder)
    state = history.latest()
    for name, content in files.new_edits(state).items():
        file, held = files.folder.volume(f"masks/{name}"), holding(state, automatic.basis)
        try:
            changes = _edits(file, name, history, held, automatic)
        except InputError as error:
            raise InputError(
                f"{file} was changed, and cannot be used. {error} "
                "Save it again, or delete it to go on without it."
            ) from None
        step = changed(history, held, changes, automatic, f"edited {file.name}")
        adopted = {**step.adopted, name: content} if name in step.masks else step.adopted
        step = replace(step, keys=list(keys), adopted=adopted, seen={**state.seen, name: content})
        state = history.append(step, after=state.number)
        files.disown(name)
    return state


def _edits(
    file: Path, name: str, history: History, state: State, automatic: Automatic
) -> Mapping[str, Mask | None]:
    """Return the layers that an edited file changes."""
    grid = automatic.masks["tumor"].grid
    if not _same_images(automatic.basis, automatic.basis | {"corners": _corners(grid)}):
        # The file was drawn on an exam that this folder held earlier. It is set aside, and not
        # adopted.
        return {}
    mask = mask_on_grid(file, grid)
    if name == "breast" and not mask.count:
        raise InputError("It is empty.")
    if name != "tumor":
        return {name: mask}
    if outline_fingerprint(mask) == outline_fingerprint(automatic.masks["tumor"]):
        # The file equals the automatic outline, so undo any correction.
        return {"tumor": None, "others": None}
    kept = state.masks.get("others")
    others = automatic.masks["others"] if kept is None else history.mask(kept, grid)
    return {"tumor": mask, "others": apart(others, mask)}


def apart(others: Mask, tumor: Mask) -> Mask:
    """Drop the foci that a new outline of the tumor has taken in, whole or in part."""
    kept = [x for x in pieces(others, _MOST_FOCI) if not tumor.inside(x).any()]
    return combined(others.grid, kept if tumor.count else [])


def changed(
    history: History,
    state: State,
    changes: Mapping[str, Mask | None],
    automatic: Automatic,
    action: str,
) -> State:
    """Save the masks in `changes`, and return the step that follows `state`.

    A layer whose change is None goes back to its automatic mask.
    """
    masks = {name: file for name, file in state.masks.items() if name not in changes}
    masks |= {name: history.save_mask(x) for name, x in changes.items() if x is not None}
    before = state.outline if "tumor" in state.masks else None
    step = replace(
        state,
        by="",
        action=action,
        threshold=None,
        masks=masks,
        made_on=before or outline_fingerprint(automatic.masks["tumor"]),
        basis=automatic.basis,
        adopted={name: x for name, x in state.adopted.items() if name not in changes},
        undo=state.number,
        redo=[],
    )
    if "tumor" not in changes:
        return replace(step, outline=step.made_on)
    tumor = changes["tumor"] or automatic.masks["tumor"]
    return replace(step, outline=outline_fingerprint(tumor), tumor_ml=tumor.volume_mm3 / 1000)


def holding(state: State, now: Record) -> State:
    """Return `state` without the corrections that no longer hold for the basis `now`.

    Other images void all of them. Another mask, box or seed voids only those of the tumor and the
    foci.
    """
    if not state.masks:
        return state
    names = set(state.masks) if _same_images(state.basis, now) else set()
    if state.basis["hint"] != now["hint"] and not state.blind:
        names -= {"tumor", "others"}
    return replace(
        state,
        masks={name: x for name, x in state.masks.items() if name in names},
        adopted={name: x for name, x in state.adopted.items() if name in names},
    )


def basis(case: Case) -> Record:
    """Describe the images and the user's mask, box or seed, so that they can be recognized later.

    The images are described by their corners and a few normalized voxels. A hash would not do: it
    changes if an upgrade rescales the voxels slightly, and every correction would then lapse.
    """
    lesion, grid = case.lesion, case.exam.grid
    given = lesion.mask and lesion.mask.on(grid.upright("axial"))
    return {
        "corners": _corners(grid),
        "signal": signal_samples(case.exam),
        "hint": store.digest(outline_fingerprint(given), str(lesion.box), lesion.seed_mm),
    }


def same_images(exam: Exam, described: Record) -> bool:
    return _same_images(described, {"corners": _corners(exam.grid), "signal": signal_samples(exam)})


def _same_images(first: Record, second: Record) -> bool:
    if not np.allclose(first["corners"], second["corners"], rtol=0, atol=_SAME_PLACE_MM):
        return False
    apart = np.subtract(first["signal"], second["signal"])
    return bool(np.linalg.norm(apart) < _SAME_SIGNAL)


def _corners(grid: Grid) -> list[list[float]]:
    upright = grid.upright("axial")
    return upright.to_patient(upright.corners()[[0, -1]]).round(2).tolist()


def _outlined(case: Case, lead: Recipe, folder: LesionFolder, resume: bool) -> Masks:
    if resume:
        resume_outline(case, lead, folder)
    prepared, grid = lead.prepared(case), case.exam.grid
    tumor = Mask.empty(grid)
    with suppress(Undefined):
        tumor = prepared.get(lead.tumor).padded(grid)
    others = [focus.mask for focus in outline(prepared, lead.segmenter).foci[1:]]
    return {"tumor": tumor, "others": combined(grid, others, [tumor])}


def _account(saved: State, state: State, automatic: Automatic, masks: Masks) -> Record:
    """Say which corrections are measured, and how far the tumor is from the automatic one."""
    account: Record = {"saved": saved.masks, "layers": [*state.masks], "blind": state.blind}
    if "tumor" in state.masks and not state.blind:
        before, after = automatic.masks["tumor"], masks["tumor"]
        account |= {
            "automatic_ml": before.volume_mm3 / 1000,
            "corrected_ml": after.volume_mm3 / 1000,
            "dice": dice(before, after) if before.count or after.count else 1.0,
        }
    return account | {"by": state.by, "time": state.time}


def is_pending(folder: LesionFolder, account: Record) -> bool:
    """Say whether a lesion has corrections that are not yet measured.

    `account` is what `correct` recorded at the last run. Both the review page and an edited file
    count.
    """
    state = History(folder).latest()
    files = LayerFiles(folder, [folder.masks / name for name in account["inputs"]])
    return state.masks != account["saved"] or bool(files.new_edits(state))
