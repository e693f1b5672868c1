"""What identifies the images and hints that were read, so that a later run can recognize them."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

import numpy as np
from xxhash import xxh3_128

from lobule.core import Exam
from lobule.features.case import Case
from lobule.results import store
from lobule.results.corrections import outline_fingerprint

_SAMPLES = np.linspace(0.2, 0.8, 4)  # where `signal_samples` looks, as shares of each axis
_LABELS = ("times_s", "injection_assumed", "b_values")  # what tells a series' volumes apart


def fingerprint(case: Case) -> str:
    """Hash the content of everything that was read, wherever it was read from."""
    lesion = case.lesion
    facts: list[Any] = [case.get(_ImagesHash()), str(lesion.box), lesion.seed_mm]
    facts += [lesion.side] if lesion.side else []
    facts += map(outline_fingerprint, lesion.neighbors)
    if lesion.corrected:
        facts.append([outline_fingerprint(focus) for focus in (lesion.erased, *lesion.others)])
    if lesion.gone or lesion.baseline:
        facts += [lesion.gone, lesion.baseline and lesion.baseline.key]
    return _hash(facts, {"mask": lesion.drawn or lesion.mask})


@dataclass(frozen=True)
class _ImagesHash:
    """A source, so that an exam's voxels are hashed once for all its lesions."""

    def compute(self, case: Case) -> str:
        return _hash([as_read(case.exam)["hash"]], dict(case.exam.tissues))


def as_read(exam: Exam) -> Mapping[str, Any]:
    """Return the `hash` of an exam's images and their `signal_samples`, from before any change."""
    if exam.as_read:
        return exam.as_read
    labels = [[getattr(x, name, None) for x in exam.images.values()] for name in _LABELS]
    facts = [labels, repr(exam.acquisition), exam.lacks("diffusion")]
    return {"hash": _hash(facts, exam.images), "signal": signal_samples(exam)}


def signal_samples(exam: Exam) -> list[float]:
    """Return a few voxels of the first image, scaled so that the scanner's gain drops out."""
    if exam.as_read:
        return list(exam.as_read["signal"])
    image, upright = next(iter(exam.images.values())), exam.grid.upright("axial")
    array = exam.grid.view(image.array if image.array.ndim == 3 else image.array[0], upright)
    places = np.ix_(*((_SAMPLES * size).astype(int) for size in upright.shape))
    values = np.nan_to_num(array[places].astype(float), posinf=0, neginf=0).ravel()
    return (values / (np.linalg.norm(values) or 1)).round(3).tolist()


def _hash(facts: list[Any], images: dict[str, Any]) -> str:
    present = {name: each for name, each in images.items() if each is not None}
    voxels = xxh3_128()  # ten times as quick as the digest's own hash
    for each in present.values():
        facts = [*facts, str(each.array.dtype), each.array.shape, each.grid.affine.tolist()]
        for part in each.array:
            voxels.update(np.ascontiguousarray(part).data)
    return store.digest(facts, list(present), voxels.hexdigest())
