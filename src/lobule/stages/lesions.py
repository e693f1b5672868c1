"""Which of one reader's lesions is which of another's, where the manifest does not name them."""

from collections import Counter, defaultdict
from collections.abc import Sequence
from contextlib import closing, suppress
from dataclasses import replace
from itertools import count

from lobule.cohort.row import HINT_COLUMNS, LESION_COLUMNS, Row
from lobule.cohort.workers import Crew, Lost
from lobule.core import Mask
from lobule.errors import InputError
from lobule.features.case import Memo
from lobule.imaging.segment.overlap import dice
from lobule.outline.built_in import BuiltIn
from lobule.outline.finding import outline
from lobule.recipes import Recipe
from lobule.stages.job import open_row, own_files, peak_bytes, survey_exam
from lobule.stages.read import open_case


def named_by_place(
    rows: Sequence[Row], recipes: Sequence[Recipe], crew: Crew, timeout_s: float
) -> list[Row]:
    """Give an unnamed lesion the name of the other reader's lesion that it overlaps.

    Only exams with several readers, of whom one has several lesions, are read for this.
    """
    exams = defaultdict(list)
    for row in rows:
        exams[row.keys[:2]].append(row)
    files_of = own_files(rows)
    tasks = [(own, files_of(own[0]), recipes) for own in exams.values() if _is_unclear(own)]
    named = {row.position: row for row in rows}
    needed = peak_bytes(survey_exam(own[0], files)[1] for own, files, _ in tasks)
    with closing(crew.run(_names, tasks, bytes_each=needed, timeout_s=timeout_s)) as results:
        for position, names in results:
            own = tasks[position][0]
            for row, name in zip(own, () if isinstance(names, Lost) else names, strict=False):
                named[row.position] = replace(row, keys=(*row.keys[:2], name, row.keys[3]))
    return list(named.values())


def _is_unclear(rows: Sequence[Row]) -> bool:
    readers = Counter(row.keys[3] for row in rows)
    hinted = any(row.options(HINT_COLUMNS) for row in rows)
    return hinted and 1 < len(readers) < len(rows) and not all(row.names_lesion for row in rows)


def _names(task: tuple[Sequence[Row], Sequence[str] | None, Sequence[Recipe]]) -> list[str]:
    """Outline one exam's rows, and name them. Faults are told later, on measuring."""
    rows, files, recipes = task
    masks: list[Mask | None] = [None] * len(rows)
    with suppress(Exception):
        exam, shared = open_row(rows[0], files, ()), Memo()
        for i, row in enumerate(rows):
            with suppress(InputError):
                case = open_case(exam, recipes, **row.options(LESION_COLUMNS))
                case.shared = shared
                foci = outline(case, BuiltIn(expect_tumor=True)).foci
                masks[i] = foci[0].mask if foci else None
    return match_readers(rows, masks) if any(masks) else []


def match_readers(rows: Sequence[Row], masks: Sequence[Mask | None]) -> list[str]:
    """Return each row's lesion. Pairs are made from the highest Dice down.

    A reader has each name once, and a lesion that overlaps nobody else's gets a new number.
    """
    names = {i: row.keys[2] for i, row in enumerate(rows) if row.names_lesion}
    numbers = (str(n) for n in count(1) if str(n) not in names.values())
    for reader in dict.fromkeys(row.keys[3] for row in rows):
        own = [i for i, row in enumerate(rows) if row.keys[3] == reader]
        pairs = [
            (dice(a, b), i, j) for i in own if (a := masks[i]) for j in names if (b := masks[j])
        ]
        for overlap, i, j in sorted(pairs, key=lambda pair: -pair[0]):
            if overlap and i not in names and names[j] not in map(names.get, own):
                names[i] = names[j]
        names |= {i: next(numbers) for i in own if i not in names}
    return [names[i] for i in range(len(rows))]
