"""The outline stage: saving what the segmenter found, so that a later recipe need not run it."""

from dataclasses import asdict
from typing import Any
from uuid import uuid4

from lobule import settings
from lobule.core import Finding, Focus, Mask
from lobule.features.case import Case
from lobule.outline.finding import Outlining
from lobule.outline.outside import FromPython
from lobule.recipes import Recipe
from lobule.recipes.kinds import KINDS
from lobule.results import store
from lobule.results.folder import LesionFolder
from lobule.results.outlines import PackedMask
from lobule.stages.identity import fingerprint

CODE = ("core", "imaging", "kernels", "outline", "features/sources/motion.py", "stages/outline.py")


def outlining_key(recipe: Recipe) -> str:
    """Hash the settings by which a recipe aligns and outlines.

    A user's Python function may have changed unseen, so it gives a new hash every time.
    """
    unseen = isinstance(recipe.segmenter, FromPython) and uuid4().hex
    return store.digest(settings.dump([recipe.prepare, recipe.segmenter], KINDS), unseen)


def resume_outline(case: Case, recipe: Recipe, folder: LesionFolder) -> None:
    """Load the saved finding for these images into the case, or else compute and save it."""
    if case.lesion.mask or case.lesion.corrected or isinstance(recipe.segmenter, FromPython):
        return
    record = folder.record(outlining_key(recipe), "finding")
    key = store.digest(fingerprint(case), store.code(*CODE))
    aligned, source = case.get(recipe.prepare), Outlining(recipe.segmenter)

    def pack(mask: Mask | None) -> Any:
        return asdict(PackedMask.of(mask)) if mask and mask.count else None

    def unpack(packed: Any) -> Any:
        return packed and PackedMask(**packed).within(aligned.exam.grid)

    if kept := folder.recall(record, key):
        content = kept["finding"]
        content |= {name: unpack(content[name]) for name in ("breast", "fgt")}
        content["foci"] = tuple(Focus(unpack(mask), origin) for mask, origin in content["foci"])
        aligned.assume(source, Finding(**content))
    else:
        found = aligned.get(source)
        content = vars(found) | {"breast": pack(found.breast), "fgt": pack(found.fgt)}
        content["foci"] = [(pack(focus.mask), focus.origin) for focus in found.foci]
        folder.keep(record, key, {"finding": content})
