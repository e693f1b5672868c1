"""Choosing the one voxel size at which a cohort's texture is measured."""

import logging
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from typing import Any

import numpy as np

from lobule.cohort.row import Row
from lobule.cohort.workers import Crew, Lost
from lobule.features.extraction import CHOOSE
from lobule.recipes import Recipe
from lobule.recipes.binding import nodes, rewrite_fields
from lobule.recipes.voxels import Sizes, series_kind, voxel_sizes
from lobule.results import store
from lobule.results.folder import FORMAT, ResultFolder, read
from lobule.stages.job import open_row, own_files, peak_bytes, survey_exam

log = logging.getLogger(__name__)

_SAMPLE = 12  # exams
_ALIKE = 1.02  # a ratio of sizes
_ROUND_MM = np.array([0.4, 0.5, 0.6, 0.8, 1, 1.2, 1.5, 2, 2.5, 3, 4, 5, 6, 8])


def at_one_voxel_size(
    recipes: Sequence[Recipe],
    rows: Sequence[Row],
    folder: ResultFolder,
    crew: Crew,
    timeout_s: float,
) -> list[Recipe]:
    """Return the recipes with a size in place of each `cohort_mm = "choose"`.

    The choice is kept in the folder, so exams that are added later change no earlier value.
    """
    exams = list({row.source: row for row in rows}.values())
    wanted = {series_kind(recipe) for recipe in recipes if _chooses(recipe)}
    chosen: Sizes = read(folder.voxel_sizes)["mm"] if folder.voxel_sizes.exists() else {}
    if wanted - chosen.keys() and len(exams) > 1:
        order = np.random.default_rng(0).permutation(len(exams))[:_SAMPLE]
        sample, files_of = [exams[i] for i in order], own_files(rows)
        tasks = [(row, files_of(row), recipes) for row in sample]
        needed = peak_bytes(survey_exam(row, files)[1] for row, files, _ in tasks)
        with closing(crew.run(_sizes, tasks, bytes_each=needed, timeout_s=timeout_s)) as results:
            found = [sizes for _, sizes in results if not isinstance(sizes, Lost)]
        for kind in sorted(wanted - chosen.keys()):
            if sizes := [each[kind] for each in found if kind in each]:
                chosen[kind] = common_size(sizes)
                log.info(
                    "Texture is measured on slices of %g mm and pixels of %g mm.", *chosen[kind]
                )
        store.write_json({"format_version": FORMAT, "mm": chosen}, folder.voxel_sizes)
    return [_with_size(recipe, chosen.get(series_kind(recipe))) for recipe in recipes]


def common_size(sizes: Sequence[Sequence[float]]) -> list[float]:
    """Return a (slice, pixel) size that is no finer than that of three in four exams.

    Resampling can remove detail but cannot add it, so the choice leans to the coarse side. If the
    sizes vary, it is rounded up, so that similar cohorts get the same one.

    >>> common_size([(2, 0.7), (2, 0.7), (2, 1.4)])
    [2.0, 1.5]
    """
    common = []
    for each in np.transpose(sizes):
        size = np.quantile(each, 0.75, method="higher")
        if each.max() > _ALIKE * each.min() and size <= _ROUND_MM[-1]:
            size = _ROUND_MM[np.searchsorted(_ROUND_MM * _ALIKE, size)]
        common.append(round(float(size), 3))
    return common


def _sizes(task: tuple[Row, Sequence[str] | None, Sequence[Recipe]]) -> Sizes:
    """Return the voxel size of each kind of series. Errors are left for the measuring to report."""
    with suppress(Exception):
        return voxel_sizes(open_row(*task))
    return {}


def _is_open(node: Any) -> bool:
    return getattr(node, "cohort_mm", None) == CHOOSE and node.resample_mm is None


def _chooses(recipe: Recipe) -> bool:
    return any(map(_is_open, nodes(recipe.features)))


def _with_size(recipe: Recipe, size: list[float] | None) -> Recipe:
    if size is None:
        return recipe
    return rewrite_fields(recipe, lambda x: replace(x, cohort_mm=(*size,)) if _is_open(x) else None)
