"""Column names, whatever their letter case and spacing."""

import re

import pandas as pd

from lobule.errors import InputError
from lobule.schema import plain_name
from lobule.settings import suggest

_WHO = "patient|pat|pt|subject|subj|case|participant|record|study|exam|lesion|reader"
_IDENTIFIER = re.compile(rf"id|pid|mrn|key|({_WHO})(no|nr|num|number|code|key)?|.*({_WHO})u?id")


def is_identifier(name: object) -> bool:
    """Say whether a column names rows rather than measures them.

    >>> [is_identifier(name) for name in ("SUBJECTID", "TCIA ID", "original_glcm_Id", "race_id")]
    [True, True, False, False]
    """
    labelled = re.search(r"(?<!GLCM)[\s_-]U?ID$", str(name))
    return bool(labelled or _IDENTIFIER.fullmatch(plain_name(name)))


def find_column(frame: pd.DataFrame, name: str) -> str:
    """Return the column that `name` means: itself, or the only one that is spelled alike."""
    if name in frame.columns:
        return name
    alike = [column for column in frame.columns if plain_name(column) == plain_name(name)]
    if len(alike) > 1:
        raise InputError(f"{name!r} could be any of the columns {alike}. Spell it exactly.")
    if not alike:
        known = map(str, frame.columns)
        raise InputError(f"The table has no column {name!r}. {suggest(name, known)}")
    return str(alike[0])
