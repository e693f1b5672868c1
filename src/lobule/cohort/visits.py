"""Change from baseline, for patients with several visits."""

import re
from collections.abc import Collection

import pandas as pd

from lobule.errors import InputError
from lobule.schema import ROW_KEYS

_NAMED = re.compile(r"[A-Za-z _]*(\d{1,2})")
_DATE_FORMATS = (
    *("%Y-%m-%d", "%Y/%m/%d", "%d.%m.%Y", "%d.%m.%y", "%d %b %Y", "%d-%b-%y"),
    *("%d/%m/%Y", "%m/%d/%Y", "%d/%m/%y", "%m/%d/%y", "%d-%m-%Y", "%m-%d-%Y"),
)
_SERIES = ["patient", "lesion", "reader"]


def visit_labels(keys: pd.DataFrame) -> pd.Series:
    """Label every row of a manifest's keys with its visit, as an ordered category.

    Names such as T0 and T1 are kept, so that a skipped visit leaves a gap. Otherwise each patient's
    exams are numbered: by date if all are dates, and else in the order of the manifest.
    """
    exams = keys["exam"]
    if exams.str.fullmatch(_NAMED).all():
        order = sorted(exams.unique(), key=lambda name: int(re.sub(r"\D", "", name)))
        return exams.astype(pd.CategoricalDtype(order, ordered=True))
    visits = keys[["patient", "exam"]].drop_duplicates()
    visits["number"] = _chronological(visits)
    numbers = keys.merge(visits, how="left")["number"]
    names = [f"visit{n}" for n in range(1, numbers.max() + 1)]
    return pd.Series(pd.Categorical.from_codes(numbers - 1, names, ordered=True), keys.index)


def _chronological(visits: pd.DataFrame) -> pd.Series:
    """Number each patient's exams. A spreadsheet may have respelled the dates that scan wrote."""
    names = visits["exam"].str.replace(r"^(\d{4}-\d\d-\d\d)-\d+$", r"\1", regex=True)
    readings = [pd.to_datetime(names, format=each, errors="coerce") for each in _DATE_FORMATS]
    orders = [
        dates.groupby(visits["patient"]).rank("first").astype(int)
        for dates in (*readings, pd.to_numeric(names, errors="coerce"))
        if dates.notna().all()
    ]
    for other in orders[1:]:
        if not other.equals(orders[0]):
            raise InputError(
                f"The exam {names[other != orders[0]].iloc[0]} may be day first or month first, "
                "which changes the order of visits. Write the manifest's dates like 2020-01-31."
            )
    return orders[0] if orders else visits.groupby("patient").cumcount() + 1


def change_from_baseline(
    features: pd.DataFrame, keys: pd.DataFrame, sizes: Collection[str]
) -> pd.DataFrame:
    """Return one row for each lesion and reader: its baseline, and each later visit's change.

    `keys` are those of every manifest row, so that a failed exam keeps its place among the visits.
    Columns in `sizes` also get their change in percent.
    """
    labelled = keys.assign(visit=visit_labels(keys)).merge(features, how="left")
    first, *later = labelled["visit"].cat.categories
    at = {name: labelled[labelled["visit"] == name].set_index(_SERIES) for name in (first, *later)}
    columns = features.columns.drop(list(ROW_KEYS))
    baseline = at[first][columns]
    parts = [at[first][["exam"]], baseline]
    for name in later:
        change = at[name][columns].reindex(baseline.index) - baseline
        size = baseline[[column for column in columns if column in sizes]]
        percent = 100 * change[size.columns] / size.where(size > 0)
        parts += [change.add_suffix(f".change_{name}"), percent.add_suffix(f".percent_{name}")]
    table = pd.concat(parts, axis=1).copy().reset_index()
    return table[[*ROW_KEYS, *table.columns.drop(list(ROW_KEYS))]]
