"""From a table with several readers to the features that are stable, and a report."""

import logging
import re
from collections.abc import Sequence
from dataclasses import replace
from os import PathLike
from pathlib import Path
from typing import Literal

import numpy as np
import pandas as pd

from lobule.errors import InputError
from lobule.io.tables import read_table
from lobule.modeling.basics.agreement import (
    MIN_LESIONS,
    SIZE_GROUPS_ML,
    compared_rows,
    n_read_twice,
    volume_column,
)
from lobule.modeling.basics.families import family
from lobule.modeling.basics.rows import Labels
from lobule.modeling.study.screening import Filters, screen
from lobule.modeling.tables import readers
from lobule.modeling.tables.answers import answers
from lobule.modeling.tables.conditions import parse_condition
from lobule.modeling.tables.inputs import Input, average_readers, encode
from lobule.modeling.tables.joining import feature_columns, join
from lobule.modeling.tables.keys import refuse_duplicates
from lobule.modeling.tables.question import Account, Question
from lobule.report.stability import Stability, write_stability_report
from lobule.results.agreement import CONSENSUS_DICE, DICE_COLUMNS
from lobule.results.store import claim, save_table
from lobule.schema import ROW_KEYS, SIMULATED_READER
from lobule.workflows.feature_tables import FeatureTable, TableLike, read_features

FILES = ("stability.csv", "survivors.csv", "stability.html", "figures")
_IMAGE = re.compile(r"(?:^|\.)(original|wavelet2?-[LH]+|log-sigma-[\d-]+mm-3D)_")

log = logging.getLogger(__name__)


def stability(
    features: TableLike,
    output: str | PathLike[str] | None = None,
    *,
    min_icc: float = 0.75,
    max_cov: float = 0.15,
    max_vif: float = 10.0,
    cov: Literal["readers", "lesions"] = "readers",
    vif: Literal["true", "pairwise"] = "pairwise",
    where: Sequence[str] = (),
    include: Sequence[str] = (),
    exclude: Sequence[str] = (),
    ids: Sequence[str] = (),
    review: "TableLike | None" = None,
) -> Stability:
    """Find which features agree between readers, are precise, and are not collinear.

    Three filters do that in turn, for all lesions and in each group of lesion size.

    Parameters
    ----------
    features
        A table with a row for each lesion and reader, or the folder that `run_cohort` wrote.
    output
        A folder for the report and the tables. Without it, nothing is written.
    min_icc, max_cov, max_vif
        The filters' limits on the intraclass correlation ICC(2,1), the coefficient of variation and
        the variance inflation factor.
    cov
        "readers" is a feature's precision. "lesions" is its spread between lesions, as published.
    vif
        "true" regresses a feature on all the others. "pairwise" takes one at a time, as published.
    where, include, exclude, ids, review
        As in `evaluate`.

    Returns
    -------
    Stability
        `stable()` names the features that pass every filter, and `table` has each feature's ICC,
        CoV and VIF. Give it to `evaluate` as `stable`.

    Examples
    --------
    >>> import lobule, pandas as pd
    >>> table = pd.DataFrame({"patient": list("aabbccddee"), "reader": ["Kim", "Lee"] * 5})
    >>> table["size"] = [10, 11, 20, 21, 30, 29, 40, 42, 50, 49]
    >>> table["noise"] = [3, 9, 8, 2, 5, 4, 1, 7, 6, 5]
    >>> lobule.stability(table).stable()
    ['size']
    """
    filters = Filters(min_icc=min_icc, max_cov=max_cov, max_vif=max_vif, cov=cov, vif=vif)
    where, include, exclude, ids = (
        (each,) if isinstance(each, str) else tuple(each) for each in (where, include, exclude, ids)
    )
    question, account = (
        Question(target="", where=where, include=include, exclude=exclude, ids=ids),
        Account(),
    )
    source = read_features(features, question.named_columns())
    table, keys, names = _rows(source, review, question, account)
    X = encode(table.loc[keys.index], [Input(name) for name in names])
    if (ratings := readers.ratings(keys, X)) is None:
        raise InputError(
            f"Stability needs {MIN_LESIONS} or more lesions with two readers each, told apart by a "
            "column called reader. With one reader, add simulated ones: "
            "`lobule extract MANIFEST -o DIR --perturb 4`."
        )
    means, groups = average_readers(keys, X)[1], {}
    for size, members in _size_groups(table, keys, account).items():
        if n_read_twice(ratings[members]) >= MIN_LESIONS:
            groups[size] = screen(ratings[members], means[members], filters)
        else:
            account.notes.append(
                f"Too few lesions {size} have two readers, so that group is left out."
            )
    if not ("all" in groups and groups["all"].features["measured"].any()):
        raise InputError(
            "No feature varies between the lesions that have two readers. Check the table."
        )
    result = Stability(
        filters=filters,
        labels=_labels(names, source),
        groups=groups,
        readers=readers.summary(keys, account),
        dice=_by_pair(_dice(source, keys)),
        notes=account.notes,
        simulated=source.simulated,
    )
    for note in account.warnings():
        log.warning(note)
    if output is not None:
        with claim(Path(output), FILES):
            save_table(result.table, Path(output, "stability.csv"))
            save_table(result.survivors, Path(output, "survivors.csv"))
            write_stability_report(result, Path(output))
    return result


def _rows(
    source: FeatureTable, review: "TableLike | None", question: Question, account: Account
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return the table, the keys of the rows to use, and the features' names."""
    question = replace(question, recipes=tuple(source.recipes))
    table, keys, columns = join(source.frame, None, source.decisions(review), question, account)
    for text in question.where:
        condition = parse_condition(text, table.columns)
        keys = account.keep(keys, readers.holds(condition, table, keys), str(condition))
    refuse_duplicates(
        keys, "feature table", "Remove the copies, or add a lesion, exam or reader column."
    )
    keys = account.keep(keys, readers.outlined(keys), "a real reader's outline is left")
    if left_out := len(table) - len(keys):
        account.notes.append(
            f"{left_out} of the table's {len(table)} rows are left out, by review or by --where."
        )
    columns = [column for column in columns if column not in source.acquisition]
    return table, keys.sort_values(list(keys)), feature_columns(table, columns, question, account)


def _size_groups(table: pd.DataFrame, keys: pd.DataFrame, account: Account) -> dict[str, Labels]:
    name, ml = volume_column(table.select_dtypes("number")) or ("", np.nan)
    sizes = encode(table.loc[keys.index], [Input(name)]) if name else np.ones((len(keys), 1))
    sizes = average_readers(keys, sizes)[1][:, 0]
    groups = {"all": np.ones(sizes.size, dtype=bool)}
    if not name:
        account.notes.append(
            "The table has no column of lesion volume, such as volume_ml, so sizes are not "
            "compared. The summary recipe gives one."
        )
        return groups
    if unknown := np.isnan(sizes).sum():
        account.notes.append(f"Lesions without a volume count only among all lesions: {unknown}.")
    return groups | {size: sizes > least / ml for size, least in SIZE_GROUPS_ML.items() if least}


def _labels(names: list[str], source: FeatureTable) -> pd.DataFrame:
    """Name each feature's image filter and family; with several recipes, its recipe first."""
    families = source.families()
    rows, recipes = [], {name.partition(".")[0] for name in names} & source.recipes.keys()
    for name in names:
        found, lead = _IMAGE.search(name), f"{name.partition('.')[0]} " * (len(recipes) > 1)
        kind = families.get(name) or family(name)
        rows.append((name, lead + found[1] if found else f"{lead}no filter", lead + kind))
    return pd.DataFrame(rows, columns=["feature", "image", "family"])


def _dice(source: FeatureTable, keys: pd.DataFrame) -> pd.DataFrame:
    """Return the pairs of compared readers from the dice.csv beside the table, if it has one."""
    path = source.folder.dice if source.folder and source.recipes else None
    if path and path.exists() and tuple(keys) == ROW_KEYS:
        pairs, used = read_table(path, text=True), keys[compared_rows(keys)].astype("str")
        if set(DICE_COLUMNS) <= set(pairs):
            for side in ("reader_a", "reader_b"):
                pairs = pairs.merge(used.rename(columns={"reader": side}))
            return pairs.assign(dice=pd.to_numeric(pairs["dice"], errors="coerce")).dropna(
                subset="dice"
            )
    return pd.DataFrame(columns=DICE_COLUMNS)


def _by_pair(pairs: pd.DataFrame) -> pd.DataFrame:
    """Summarize Dice for each two readers, with all the simulated ones as one."""
    sides = pairs[["reader_a", "reader_b"]].to_numpy().tolist()
    sides = [
        sorted("simulated" if x.startswith(SIMULATED_READER) else x for x in two) for two in sides
    ]
    people = np.array(["simulated" not in two for two in sides], dtype=bool)
    pairs = pairs.assign(
        readers=[" and ".join(two) for two in sides], low=(pairs["dice"] < CONSENSUS_DICE) & people
    )
    return pairs.groupby("readers", as_index=False).agg(
        pairs=("dice", "size"),
        mean=("dice", "mean"),
        sd=("dice", "std"),
        needs_consensus=("low", "sum"),
    )


def stable_features(stable: "Stability | str | PathLike[str]") -> tuple[str, ...]:
    """Name the features that passed every filter among all lesions, from a result or its folder."""
    if isinstance(stable, Stability):
        names = stable.stable()
    else:
        table = read_table(Path(stable, FILES[0]) if Path(stable).is_dir() else stable, text=True)
        if not {"feature", "size", "passes_vif"} <= set(table):
            raise InputError(f"{stable} is not what `lobule stability` writes. Give its folder.")
        names = table["feature"][(table["size"] == "all") & (answers(table["passes_vif"]) == "1")]
    if not len(names):
        raise InputError("No feature is stable. Run `lobule stability` with looser limits.")
    return tuple(names)
