"""Finding the columns that identify rows, and joining two tables by them."""

import re
from collections.abc import Iterable, Sequence
from dataclasses import dataclass

import numpy as np
import pandas as pd

from lobule.errors import InputError
from lobule.modeling.agreement import lesion_numbers, simulated_rows
from lobule.modeling.conditions import find, folded, spelled
from lobule.schema import ROW_KEYS

_SUFFIX = r"(s?id|no|nr|num|number|code|key|identifier)"
_PATIENT = re.compile(
    rf".*(patient|subject|participant){_SUFFIX}|(patient|subject|participant)|mrn"
)
_CASE = re.compile(rf"(case|pat|pt|subj|record|sample|study|p)?{_SUFFIX}|case|pat|subj")
_PARTS = {
    "exam": re.compile(rf"(exam|visit|timepoint|session){_SUFFIX}?"),
    "lesion": re.compile(rf"(lesion|roi){_SUFFIX}?"),
    "reader": re.compile(rf"(reader|rater|observer){_SUFFIX}?"),
}
_SERIAL = re.compile(
    rf"|unnamed\d*|column\d+|index|level0|row|(row|accession|series){_SUFFIX}?|folds?"
)
_PERSONAL = re.compile(r"(patients?|first|last|sur|full)?name|dob|.*birthdate|dateofbirth.*")
_LAST_WORD = re.compile(r"(^|[\W_])(id|uid|uuid)$|[a-z](ID|UID)$|(^|[\W_])(ID|UID|UUID)$|[ -]Id$")


def _letters(name: str) -> str:
    return re.sub(r"[\W_]", "", name.casefold())


def is_identifier(name: str) -> bool:
    """Tell whether a column's name marks it as a key, an identifier or a row number.

    >>> [is_identifier(name) for name in ("SUBJECTID", "scan_id", "Unnamed: 0", "original_glcm_Id")]
    [True, True, True, False]
    """
    patterns = (_PATIENT, _CASE, _SERIAL, _PERSONAL, *_PARTS.values())
    by_word = _LAST_WORD.search(name) and "glcm" not in name.casefold()
    return bool(by_word or any(pattern.fullmatch(_letters(name)) for pattern in patterns))


def serial_columns(table: pd.DataFrame) -> list[str]:
    """Return the columns that number the rows, whatever they are called.

    They hold distinct whole numbers with no gap; or, in the first column, in rising order.
    """
    numeric = table.select_dtypes("number")
    values = numeric.to_numpy(float)
    if len(values) < 20:
        return []
    with np.errstate(invalid="ignore"):
        whole = np.flatnonzero((values == np.round(values)).all(axis=0))
        steps = np.diff(np.sort(values[:, whole], axis=0), axis=0)
        rising = (np.diff(values[:, whole], axis=0) > 0).all(axis=0)
    first = numeric.columns[whole] == table.columns[0]
    return list(numeric.columns[whole][(steps == 1).all(axis=0) | (first & rising)])


def is_personal(name: str) -> bool:
    """Tell whether a column holds names or birth dates, which must reach no output unasked."""
    return bool(_PERSONAL.fullmatch(_letters(name)))


def listed(items: Iterable[str], limit: int = 10) -> str:
    """Join `items` for a message, counting those beyond `limit`."""
    items = list(items)
    more = f" and {len(items) - limit} more" if items[limit:] else ""
    return ", ".join(items[:limit]) + more


def patient_columns(
    table: pd.DataFrame, named: Sequence[str] = (), *, personal: bool = False
) -> list[str]:
    """Return the columns that may identify patients, likeliest first; names only if `personal`."""
    if given := [column for name in named if (column := find(name, table.columns))]:
        return given
    found = [c for p in (_PATIENT, _CASE) for c in table.columns if p.fullmatch(_letters(c))]
    parts = part_columns(table).values()
    found += [c for c in table.columns if _LAST_WORD.search(c) and is_identifier(c)]
    for first in table.columns[:1]:
        words = not pd.api.types.is_numeric_dtype(table[first])
        if words and table[first].nunique() > 10 and (personal or not is_personal(first)):
            found.append(first)
    return [column for column in dict.fromkeys(found) if column not in parts]


def part_columns(table: pd.DataFrame) -> dict[str, str]:
    """Return the columns that tell apart one patient's exams, lesions and readers."""
    found = {
        key: [column for column in table.columns if pattern.fullmatch(_letters(column))]
        for key, pattern in _PARTS.items()
    }
    return {key: columns[0] for key, columns in found.items() if columns}


def row_keys(table: pd.DataFrame, patient: str | None) -> pd.DataFrame:
    """Return the table's keys as text, under lobule's names. With no patient, rows are numbered."""
    keys = {key: table[column].map(spelled) for key, column in part_columns(table).items()}
    numbered = [f"row {number + 1}" for number in range(len(table))]
    keys["patient"] = table[patient].map(spelled) if patient else pd.Series(numbered, table.index)
    return pd.DataFrame({key: keys[key] for key in ROW_KEYS if key in keys}, dtype=object)


def loose(identifier: str) -> str:
    """Drop what spreadsheets and typing change: case, spaces, a number's leading zeros and .0."""
    return re.sub(r"^0*(\d+?)([.,]0+)?$", r"\1", "".join(folded(identifier).split()))


def refuse_duplicates(keys: pd.DataFrame, table: str, fix: str) -> None:
    repeated = keys[keys.duplicated()].drop_duplicates()
    if len(repeated):
        names = listed("/".join(filter(None, row)) for row in repeated.to_numpy())
        raise InputError(f"The {table} has duplicate IDs: {names}. {fix}")


@dataclass(frozen=True, eq=False)
class Match:
    """For each feature row, its keys and the position of its outcome row (-1 for none)."""

    keys: pd.DataFrame
    positions: pd.Series
    without_outcome: list[str]
    without_features: list[str]
    key_columns: tuple[str, str]


def match(features: pd.DataFrame, outcomes: pd.DataFrame, named: Sequence[str] = ()) -> Match:
    """Pair rows by patient, and also by exam or lesion where a patient has several outcomes."""
    left, right = _key_pair(features, outcomes, named)
    keys, theirs = row_keys(features, left), row_keys(outcomes, right).reset_index(drop=True)
    theirs = theirs[theirs.patient != ""]
    ours, others = comparable(keys, theirs)
    on = ["patient"]
    for part in ("lesion", "exam", "reader"):
        if part in ours and part in others and ours[part].any():
            splits = others.duplicated([*on, part]).sum() < others.duplicated(on).sum()
            shared = part == "lesion" and others[part].all() and set(ours[part]) & set(others[part])
            on += [part] if splits or shared else []
    refuse_duplicates(
        theirs.loc[others.patient.isin(ours.patient), on],
        "outcome table",
        "Keep one row for each, or tell them apart by a lesion or exam column in both tables.",
    )
    others = others[on].drop_duplicates()
    if "reader" in on:  # a simulated reader has the outcome of the lesion's first real one
        simulated = simulated_rows(keys)
        real = ours.reader.mask(simulated).groupby(lesion_numbers(keys)).transform("first")
        ours = ours.assign(reader=ours.reader.mask(simulated, real.fillna("")))
    found = ours[on].merge(others.reset_index(names="position"), on=on, how="left").position
    positions = found.fillna(-1).astype(int).set_axis(keys.index)
    unmatched = keys.loc[(positions < 0) & (keys.patient != ""), on].drop_duplicates().to_numpy()
    unused = theirs.patient[others.index[~others.patient.isin(ours.patient)]].unique()
    return Match(keys, positions, ["/".join(row) for row in unmatched], list(unused), (left, right))


def rejected(keys: pd.DataFrame, review: pd.DataFrame) -> tuple[pd.Series, int]:
    """Mark the rows that a review rejects, and count its rejections that match no row.

    A key that the review leaves empty matches any value.
    """
    patient, column = next(iter(patient_columns(review)), None), find("decision", review.columns)
    if patient is None or column is None:
        raise InputError("A review needs the columns patient and decision. Export it again.")
    decisions = review[column].map(spelled).astype(object).str.casefold().str.removesuffix("ed")
    if unknown := sorted(set(decisions) - {"accept", "reject", ""}):
        raise InputError(f"The review has the decision {unknown[0]!r}. Write accept or reject.")
    ours, theirs = comparable(keys, row_keys(review, patient)[decisions == "reject"])
    marked, unmatched = pd.Series(False, keys.index), 0
    by_patient = ours.groupby("patient").groups
    for _, entry in theirs[theirs.columns.intersection(ours.columns)].iterrows():
        given, own = entry[entry != ""], ours.loc[by_patient.get(entry.patient, [])]
        hits = own.index[(own[given.index] == given).all(axis=1)]
        marked[hits], unmatched = True, unmatched + hits.empty
    return marked, unmatched


def comparable(ours: pd.DataFrame, theirs: pd.DataFrame) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Loosen both tables' keys, except those that would then collide within a table."""
    ours, theirs = ours.copy(), theirs.copy()
    for key in ours.columns.intersection(theirs.columns):
        distinct = [pd.Series(table[key].unique()).map(loose) for table in (ours, theirs)]
        colliding = {name for names in distinct for name in names[names.duplicated()]}
        for table in (ours, theirs):
            table[key] = [name if loose(name) in colliding else loose(name) for name in table[key]]
    return ours, theirs


def _key_pair(
    features: pd.DataFrame, outcomes: pd.DataFrame, named: Sequence[str]
) -> tuple[str, str]:
    """Return the likeliest patient column of each table that share any value."""

    def candidates(table: pd.DataFrame, other: pd.DataFrame) -> dict[str, set[str]]:
        names = patient_columns(table, named)
        names += [c for c in table.columns[:1] if find(c, other.columns[:1]) and not is_personal(c)]
        return {name: set(table[name].map(spelled).map(loose)) - {""} for name in names}

    ours, theirs = candidates(features, outcomes), candidates(outcomes, features)
    for table, found in (("feature", ours), ("outcome", theirs)):
        if not found:
            raise InputError(
                f"The {table} table has no column of patient IDs. Call it patient, or name it "
                "with --id."
            )
    for left in ours:
        right = max(theirs, key=lambda name: len(ours[left] & theirs[name]))
        if ours[left] & theirs[right]:
            return left, right
    left, right = next(iter(ours)), next(iter(theirs))
    raise InputError(
        f"No patient is in both tables. The features' {left!r} has "
        f"{listed(features[left].map(spelled).unique(), 3)}; the outcomes' {right!r} has "
        f"{listed(outcomes[right].map(spelled).unique(), 3)}. Spell the IDs alike, or name the "
        "right columns with --id."
    )
