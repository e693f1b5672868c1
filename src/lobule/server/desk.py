"""One lesion that is open for review: its images, its masks as they stand, and each correction."""

from collections.abc import Sequence
from contextlib import suppress
from dataclasses import replace
from pathlib import Path
from threading import RLock
from typing import Any

import numpy as np
from numpy.typing import NDArray

from lobule.core import Exam, Lesion, Mask
from lobule.core.grid import covering
from lobule.errors import InputError, Undefined
from lobule.features.burden import Ftv
from lobule.features.case import Case, Memo
from lobule.features.sources.tissues import Breast, Fgt
from lobule.imaging.regions import combined, piece_at, pieces
from lobule.outline.anatomy import RankedCandidates
from lobule.outline.built_in import BuiltIn
from lobule.outline.finding import outline
from lobule.recipes import Recipe
from lobule.results.corrections import LAYERS, History, State, mask_on_grid, outline_fingerprint
from lobule.results.folder import LesionFolder, merged, read
from lobule.results.layer_files import LayerFiles
from lobule.server import tools
from lobule.server.images import Images, slab
from lobule.server.messages import Click, Cut, Drag, Edit, Pick, Stroke, Threshold
from lobule.stages import correct
from lobule.stages.correct import Automatic

_MOST_CANDIDATES = 8
_COMPUTING = RLock()  # cases share memos, and Numba's kernels cannot run in two threads at once

Changes = dict[str, Mask | None]


class Desk:
    """One lesion that is open for review.

    `measured` is the folder that `extract` wrote for it. Corrections are saved in `own`, which is
    the same folder unless the reader is blind.
    """

    def __init__(
        self,
        exam: Exam,
        keys: Sequence[str],
        recipes: Sequence[Recipe],
        measured: LesionFolder,
        own: LesionFolder,
        inputs: Sequence[Path],
    ) -> None:
        self.exam, self.grid, self.keys, self.folder = exam, exam.grid, list(keys), own
        self.history, self._inputs = History(own), inputs
        self.blind, self._recipes, self._memo = own.path != measured.path, recipes, Memo()
        self._lock, self._tissues = RLock(), dict[str, Mask]()
        self._measured, self.state, self._masks = measured, State(), dict[str, Mask]()
        self.refresh()
        self.images = Images(exam, covering([self._start.window] if self._start.count else []))

    def refresh(self) -> None:
        """Load whatever another tab, server or program, such as `extract`, has saved meanwhile."""
        with self._lock:
            if not correct.same_images(self.exam, read(self._measured.automatic)["basis"]):
                raise InputError("The images have changed. Run `lobule extract` again.")
            automatic = Automatic.load(self._measured, self.grid)
            self._start = automatic.masks["tumor"]
            if self.blind:
                blank = dict.fromkeys(automatic.masks, Mask.empty(self.grid))
                self.automatic, saved = (
                    replace(automatic, masks=blank, box=None),
                    self.history.latest(),
                )
            else:
                files = LayerFiles(self.folder, self._inputs)
                self.automatic, saved = automatic, correct.adopt_edits(files, automatic, self.keys)
            self._show(saved)

    def mask(self, layer: str) -> Mask:
        masks = self.automatic.masks | self._masks
        return masks[layer] if layer in masks else self._tissue(layer)

    def labels(self, layers: Sequence[str], axis: int, index: int | None) -> NDArray[np.uint8]:
        """Return a slice with one bit for each layer. With no `index`, project along `axis`."""
        bits = np.zeros(np.delete(self.grid.shape, axis), np.uint8)
        for layer in layers:
            if (mask := self.mask(layer)).count:
                window = mask.window if index is None else slab(self.grid, axis, index)
                flat = mask.array[window].any(axis=axis).view(np.uint8)
                bits[window[:axis] + window[axis + 1 :]] |= flat << LAYERS.index(layer)
        return bits

    def status(self) -> dict[str, Any]:
        """Return what the page shows of the masks."""
        with self._lock:
            tumor, state = self.mask("tumor"), self.state
            threshold = state.threshold
            if tumor.count and not threshold:
                brightness = self.images.brightness(tools.surroundings(tumor))
                threshold = tools.threshold_of(tumor, brightness)
            return {
                "version": state.number,
                "outline": outline_fingerprint(tumor),
                "tumor_ml": tumor.volume_mm3 / 1000,
                "others_ml": self.mask("others").volume_mm3 / 1000,
                "automatic_ml": self.automatic.masks["tumor"].volume_mm3 / 1000,
                "corrected": [*state.masks],
                "by": state.by,
                "threshold": threshold or None,
                "can_undo": state.undo is not None,
                "can_redo": bool(state.redo),
                **_place(tumor if tumor.count or not self.blind else self._start),
            }

    def ftv_ml(self) -> float | None:
        """Return the FTV that the run's recipes measured, or will measure on this outline."""
        families = [
            (recipe, group)
            for recipe in self._recipes
            for group in recipe.features.values()
            if isinstance(group.family, Ftv) and not self.exam.lacks(recipe.needs)
        ]
        if not families or not self.mask("tumor").count:
            return None
        recipe, group = families[0]
        if "tumor" in self.state.masks:
            with _COMPUTING:
                case = correct.with_masks(self._case(Lesion()), self._foci(), self.automatic)
                value = group.measure(case.get(recipe.prepare))[f"{group.prefix}ftv_ml"]
            return None if np.isnan(value) else value
        if "tumor" in read(self.folder.corrected)["layers"]:
            return None  # the outline was restored, and only `extract` knows the row's own box
        values = merged([read(self.folder.record(recipe.name))], "values")
        return values[f"{recipe.name}.{group.prefix}ftv_ml"]

    def candidates(self) -> list[dict[str, Any]]:
        """Return the lesions that lobule's search ranks first."""
        with _COMPUTING, suppress(Undefined):
            found = [] if self.blind else self._aligned(Lesion()).get(RankedCandidates())
            return [
                {
                    "ml": each.volume_mm3 / 1000,
                    "percent": 100 * each.enhancement,
                    "center": self.grid.to_index(each.point_mm).tolist(),
                }
                for each in found[:_MOST_CANDIDATES]
            ]
        return []

    def apply(self, edit: Edit) -> None:
        """Make a correction and save it. If it cannot be made or saved, nothing changes."""
        with self._lock:
            self.history.require(edit.version)
            self._show(self.history.step(edit.version))
            state, changes = self.state, Changes()
            if edit.action in ("undo", "redo"):
                step = self._revisit(edit.action)
            else:
                changes = self._settled(self._changes(edit))
                step = correct.changed(self.history, state, changes, self.automatic, edit.action)
                if isinstance(edit, Threshold):  # one undo takes back every move of the slider
                    undo = state.undo if state.threshold else step.undo
                    step = replace(step, threshold=round(edit.percent), undo=undo)
            step = replace(step, keys=self.keys, blind=self.blind, by=edit.by)
            self._show(self.history.append(step, after=edit.version), changes)

    def _show(self, saved: State, known: Changes | None = None) -> None:
        """Make a step the current one. Its masks are read only if not loaded or `known` already."""
        state = correct.holding(saved, self.automatic.basis)
        at_hand = {
            x: self._masks[x] for x, file in self.state.masks.items() if state.masks.get(x) == file
        }
        at_hand |= {name: mask for name, mask in (known or {}).items() if mask}
        self._masks = {
            name: at_hand.get(name) or self.history.mask(file, self.grid)
            for name, file in state.masks.items()
        }
        self.state = state

    def _revisit(self, action: str) -> State:
        """Undo or redo by returning a copy of an earlier step, so that the history only grows."""
        state = self.state
        number = state.undo if action == "undo" else next(iter(state.redo), None)
        if number is None:
            raise InputError(f"There is nothing to {action}.")
        step = correct.holding(self.history.step(number), self.automatic.basis)
        automatic = outline_fingerprint(self.automatic.masks["tumor"])
        return replace(
            step,
            action=action,
            threshold=None,
            made_on=outline_fingerprint(self.mask("tumor")),
            outline=step.outline if "tumor" in step.masks else automatic,
            seen=state.seen,
            redo=[state.number, *state.redo] if action == "undo" else state.redo[1:],
        )

    def _changes(self, edit: Edit) -> Changes:
        grid, foci = self.grid, ("tumor", "others")
        layers = foci if edit.layer in foci else (edit.layer,)
        match edit:
            case Stroke():
                line = tools.stroke(grid, edit.points, edit.axis, edit.radius_mm, ball=edit.ball)
                if edit.action == "erase":
                    return self._without(layers, line)
                painted = combined(grid, [self.mask(edit.layer), line])
                return self._without(layers, line) | {edit.layer: painted}
            case Cut():
                return self._without(layers, tools.loop(grid, edit.points, edit.axis))
            case Click(action="remove"):
                voxel = tools.voxel_at(edit.point, grid)
                for layer in layers:
                    if piece := piece_at(self.mask(layer), voxel):
                        return self._without([layer], piece)
                raise InputError("There is no outline there. Click inside the part to remove.")
            case Click():
                found = self._seeded(edit.point)
                if edit.action == "seed":
                    return self._as_tumor(found)
                others = combined(grid, [self.mask("others"), found], [self.mask("tumor")])
                return {"others": others}
            case Drag():
                box = tools.box(grid, edit.points, edit.axis)
                return self._as_tumor(self._outline(Lesion(box=box)))
            case Pick():
                return self._as_tumor(self._candidate(edit.rank))
            case Threshold():
                return self._as_tumor(self._thresholded(edit.percent))
        return dict.fromkeys(layers, None if edit.action == "restore" else Mask.empty(grid))

    def _settled(self, changes: Changes) -> Changes:
        """Return the changes as they are saved, with the tumor and the other foci together.

        If the tumor has been removed, the largest other focus becomes the tumor.
        """
        for name, mask in changes.items():
            if name in ("breast", "fgt") and mask and not mask.count:
                raise InputError(f"That would leave no {name} mask. Restore it, or remove less.")
        if not (changes.get("tumor") or changes.get("others")):
            return changes
        foci = self._foci() | {name: mask for name, mask in changes.items() if mask}
        if not foci["tumor"].count and foci["others"].count:
            tumor = pieces(foci["others"], 2)[0]
            return {"tumor": tumor, "others": combined(self.grid, [foci["others"]], [tumor])}
        return dict(foci)

    def _foci(self) -> dict[str, Mask]:
        return {name: self.mask(name) for name in ("tumor", "others")}

    def _without(self, layers: Sequence[str], region: Mask) -> Changes:
        return {name: combined(self.grid, [self.mask(name)], [region]) for name in layers}

    def _as_tumor(self, tumor: Mask) -> Changes:
        return {"tumor": tumor, "others": correct.apart(self.mask("others"), tumor)}

    def _thresholded(self, percent: float) -> Mask:
        """Apply a threshold to the outline as it was before the slider first moved.

        Moving the slider back then restores that outline.
        """
        tumor, state = self.mask("tumor"), self.state
        if state.threshold:
            before = correct.holding(self.history.step(state.undo or 0), self.automatic.basis)
            file = before.masks.get("tumor")
            tumor = self.history.mask(file, self.grid) if file else self.automatic.masks["tumor"]
        if not tumor.count:
            raise InputError("A threshold needs an outline to start from. Click a seed first.")
        brightness = self.images.brightness(tools.surroundings(tumor))
        moved = tools.thresholded(tumor, brightness, percent)
        return combined(self.grid, [moved], [self.mask("others")])

    def _candidate(self, rank: int) -> Mask:
        if rank >= len(found := self.candidates()):
            raise InputError(f"The exam has {len(found)} candidates. Click a seed instead.")
        return self._seeded(found[rank]["center"])

    def _seeded(self, point: Sequence[float]) -> Mask:
        x, y, z = self.grid.to_patient(tools.voxel_at(point, self.grid)).tolist()
        return self._outline(Lesion(seed_mm=(x, y, z)))

    def _outline(self, hint: Lesion) -> Mask:
        with _COMPUTING:
            finding = outline(self._aligned(hint), BuiltIn(expect_tumor=True))
        if not finding.foci:
            raise InputError(f"Nothing was outlined: {finding.why_none}. Try a box, or the brush.")
        return finding.foci[0].mask

    def _case(self, hint: Lesion) -> Case:
        return Case(self.exam, hint, self._memo)

    def _aligned(self, hint: Lesion) -> Case:
        return self._case(hint).get(self._recipes[0].prepare)

    def _tissue(self, layer: str) -> Mask:
        """Return the breast or FGT mask before any correction: as it was saved, or else anew."""
        if layer not in self._tissues:
            file = self.folder.volume(f"masks/{layer}")
            touched = {*self.state.seen, *self._measured_layers()}
            if file.exists() and layer not in touched:
                self._tissues[layer] = mask_on_grid(file, self.grid)
            else:
                case = correct.with_masks(self._case(Lesion()), self._foci(), self.automatic)
                try:
                    with _COMPUTING:
                        self._tissues[layer] = case.get(Breast() if layer == "breast" else Fgt())
                except Undefined:
                    self._tissues[layer] = Mask.empty(self.grid)
        return self._tissues[layer]

    def _measured_layers(self) -> list[str]:
        return read(self.folder.corrected)["layers"] if self.folder.corrected.exists() else []


def _place(tumor: Mask) -> dict[str, Any]:
    """Return the voxel of the tumor that is nearest its centre, and the tumor's size."""
    grid = tumor.grid
    if not tumor.count:
        return {"center": [n // 2 for n in grid.shape], "size_mm": None}
    voxels = tumor.indices()
    apart = np.linalg.norm((voxels - voxels.mean(axis=0)) * grid.spacing_mm, axis=1)
    size_mm = float((np.ptp(voxels, axis=0) * grid.spacing_mm).max())
    return {"center": voxels[apart.argmin()].tolist(), "size_mm": size_mm}
