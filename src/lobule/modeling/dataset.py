"""From a feature table and an outcome table to labelled rows, with an account of what was left."""

import re
from dataclasses import dataclass, field

import numpy as np
import pandas as pd
from scipy.sparse import coo_array
from scipy.sparse.csgraph import connected_components

from lobule.errors import InputError
from lobule.modeling import keys as identify
from lobule.modeling.conditions import (
    Condition,
    classes_of,
    find,
    named_columns,
    parse_target,
    require,
    spelled,
)
from lobule.modeling.copies import refuse_copies
from lobule.modeling.inputs import (
    Input,
    average_readers,
    clinical_inputs,
    encode,
    is_text,
    matching,
)
from lobule.modeling.keys import listed
from lobule.modeling.rows import Floats, Labels, Rows
from lobule.schema import plain_name

MAX_ROWS = 50_000
MAX_COLUMNS = 50_000
MAX_CELLS = 50_000_000

_OF_PATIENTS = re.compile(r"age(at(screening|diagnosis)|years)?|er|pr|hr|her2|summaryvolumeml")
_OF_SCANS = re.compile(r"manufacturer|vendor|scanner|site")


@dataclass(frozen=True, kw_only=True)
class Question:
    """What to predict, for whom and from which columns.

    `test` marks an external test set. If `recipes` made the table, only their columns are features.
    The `acquisition` and `describe` columns are only summarized.
    """

    target: str
    where: tuple[str, ...] = ()
    clinical: tuple[str, ...] = ()
    scanner: str | None = None
    test: str | None = None
    ids: tuple[str, ...] = ()
    include: tuple[str, ...] = ()
    exclude: tuple[str, ...] = ()
    describe: tuple[str, ...] = ()
    acquisition: tuple[str, ...] = ()
    recipes: tuple[str, ...] = ()

    def named_columns(self) -> list[str]:
        texts = [
            self.target,
            *self.where,
            *self.clinical,
            self.scanner,
            self.test,
            *self.ids,
            *self.describe,
        ]
        return [name for text in texts if text for name in named_columns(text)]


@dataclass(eq=False)
class Account:
    """The patients left after each step, and what the user should know about the tables.

    `notes` go into the report, so they name no patient; the other lists do.
    """

    flow: list[dict[str, int | str]] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)
    without_outcome: list[str] = field(default_factory=list)
    without_features: list[str] = field(default_factory=list)
    identical: list[str] = field(default_factory=list)

    def warnings(self) -> list[str]:
        lists = {
            "Not in the outcome table": self.without_outcome,
            "Not in the feature table": self.without_features,
            "Identical rows": self.identical,
        }
        return [
            *self.notes,
            *(f"{k} ({len(ids)}): {listed(ids)}." for k, ids in lists.items() if ids),
        ]

    def keep(self, keys: pd.DataFrame, kept: pd.Series, step: str) -> pd.DataFrame:
        keys = keys[kept[keys.index]]
        if keys.empty:
            before = f" of {self.flow[-1]['patients']}" if self.flow else ""
            raise InputError(f"No patient{before} is left at the step: {step}. Check that step.")
        self.flow.append({"step": step, "patients": keys.patient.nunique(), "rows": len(keys)})
        return keys

    def left_out(self, columns: list[str], reason: str) -> None:
        if columns:
            self.notes.append(f"Not used as features ({reason}): {listed(columns)}.")


@dataclass(frozen=True, eq=False)
class Dataset:
    """One row per lesion and exam. `targets` has the rows labelled for each class to predict."""

    keys: pd.DataFrame
    inputs: list[Input]
    targets: dict[str, Rows]
    external: Labels
    scanner: str | None
    cohort: pd.DataFrame
    acquisition: pd.DataFrame
    account: Account
    question: Question


def assemble(
    features: pd.DataFrame,
    outcomes: pd.DataFrame | None,
    question: Question,
    review: pd.DataFrame | None = None,
) -> Dataset:
    """Join, filter and label the tables, and refuse what would give a wrong answer."""
    _check_size(features)
    account = Account()
    table, keys, candidates = _join(
        features.reset_index(drop=True), outcomes, review, question, account
    )
    target = parse_target(question.target, table.columns)
    source = target if isinstance(target, str) else target.column
    keys = account.keep(keys, table[source].map(spelled) != "", f"{source} is known")
    for text in question.where:
        condition = Condition.parse(text, table.columns)
        keys = account.keep(keys, condition(table) == 1, str(condition))
    identify.refuse_duplicates(
        keys, "feature table", "Remove the copies, or add a lesion, exam or reader column."
    )
    clinical = [require(name, table.columns, "--clinical") for name in question.clinical]
    scanner = question.scanner and require(question.scanner, table.columns, "--scanner")
    test = Condition.parse(question.test, table.columns) if question.test else None
    if source in clinical:
        raise InputError(f"{source!r} is the target, so it cannot be a clinical predictor too.")
    taken = {source, scanner, test and test.column, *clinical, *question.acquisition}
    names = _features(table, [c for c in candidates if c not in taken], question, account)
    inputs = [Input(name) for name in names]
    inputs += [each for name in dict.fromkeys(clinical) for each in clinical_inputs(table[name])]
    keys, X = _lesions(table, keys, inputs, len(names), source, account)
    external = np.zeros(len(keys), dtype=bool) if test is None else _external(test, table, keys)
    table = table.loc[keys.index]
    varies = _varying(X[~external], inputs, len(names), account)
    inputs = [each for each, used in zip(inputs, varies, strict=True) if used]
    shared = {
        "groups": _groups(keys, X[:, : len(names)], external, account),
        "names": [str(each) for each in inputs],
        "n_clinical": int(varies[len(names) :].sum()),
        "scanners": table[scanner].map(spelled).to_numpy(str) if scanner else None,
    }
    X, targets = X[:, varies], {}
    for condition in classes_of(table[source]) if isinstance(target, str) else [target]:
        targets[str(condition)] = rows = Rows.of(X, condition(table) == 1, **shared)
        _refuse_one_class(rows.y, str(condition))
        account.notes += refuse_copies(rows, str(condition), table[source])
    described = _described(table.drop(columns=source), question, clinical, scanner)
    return Dataset(
        keys.reset_index(drop=True),
        inputs,
        targets,
        external,
        scanner,
        *described,
        account,
        question,
    )


def _described(
    table: pd.DataFrame, question: Question, clinical: list[str], scanner: str | None
) -> tuple[pd.DataFrame, pd.DataFrame]:
    """Return the columns that describe the patients, and those that describe their scans."""
    asked = [require(name, table.columns, "--describe") for name in question.describe]
    cohort = [c for c in table.columns if _OF_PATIENTS.fullmatch(plain_name(c))] + clinical + asked
    scans = [c for c in table.columns if c == scanner or _OF_SCANS.fullmatch(plain_name(c))]
    scans = list(dict.fromkeys([*scans, *table.columns.intersection(question.acquisition)]))
    cohort = [c for c in dict.fromkeys(cohort) if c not in scans and not identify.is_identifier(c)]
    return table[cohort], table[scans]


def _check_size(features: pd.DataFrame) -> None:
    rows, columns = features.shape
    if rows > MAX_ROWS or columns > MAX_COLUMNS or features.size > MAX_CELLS:
        raise InputError(
            f"The feature table has {rows:,} rows and {columns:,} columns; the limits are "
            f"{MAX_ROWS:,} rows, {MAX_COLUMNS:,} columns and {MAX_CELLS:,} cells. Use part of it."
        )


def _join(
    features: pd.DataFrame,
    outcomes: pd.DataFrame | None,
    review: pd.DataFrame | None,
    question: Question,
    account: Account,
) -> tuple[pd.DataFrame, pd.DataFrame, list[str]]:
    """Return both tables side by side, the keys of the matched rows, and possible features."""
    for name in question.ids:
        require(name, [*features.columns, *(() if outcomes is None else outcomes.columns)], "--id")
    if outcomes is None:
        patient = next(iter(identify.patient_columns(features, question.ids)), None)
        keys, table = identify.row_keys(features, patient), features
        if patient is None and (names := identify.patient_columns(features, personal=True)):
            keys["patient"] = [f"patient {n + 1}" for n in pd.factorize(features[names[0]])[0]]
        elif patient is None:
            account.notes.append(
                "No column of patient IDs was found, so each row counts as a patient. If patients "
                "have several rows, name their column with --id."
            )
    else:
        found = identify.match(features, outcomes, question.ids)
        keys, patient = found.keys, found.key_columns[0]
        beside = outcomes.reset_index(drop=True).reindex(found.positions).set_axis(features.index)
        beside = beside.drop(columns=[c for c in beside if identify.is_key(c, features, patient)])
        twice = [c for name in beside.columns if (c := find(name, features.columns))]
        account.left_out(
            [c for c in twice if not identify.is_identifier(c)], "in the outcome table"
        )
        features = features.drop(columns=twice)
        table = pd.concat([features, beside], axis=1)
        account.without_outcome = found.without_outcome
        account.without_features = found.without_features
    if (keys.patient == "").any():
        account.notes.append(f"{(keys.patient == '').sum()} rows with no patient ID are left out.")
    keys = account.keep(keys, keys.patient != "", "in the feature table")
    if review is not None:
        marked, unmatched = identify.rejected(keys, review)
        keys = account.keep(keys, ~marked, "not rejected in review")
        if unmatched:
            account.notes.append(f"{unmatched} of the review's rejections match no row.")
    if outcomes is not None:
        keys = account.keep(keys, found.positions >= 0, "also in the outcome table")
    return table, keys, [column for column in features.columns if column != patient]


def _features(
    table: pd.DataFrame, columns: list[str], question: Question, account: Account
) -> list[str]:
    """Return the columns to use: the numeric ones that are wanted and identify nothing."""
    include, exclude = (
        [p if matching(table.columns, [p]) else require(p, table.columns, option) for p in patterns]
        for option, patterns in (("--include", question.include), ("--exclude", question.exclude))
    )
    if question.recipes and not include:
        added = [c for c in columns if c.partition(".")[0] not in question.recipes]
        account.left_out([c for c in added if not identify.is_identifier(c)], "made by no recipe")
        columns = [column for column in columns if column.partition(".")[0] in question.recipes]
    unwanted = set(matching(columns, exclude))
    columns = [c for c in matching(columns, include or ["*"]) if c not in unwanted]
    serial = identify.serial_columns(table)
    identifiers = [c for c in columns if c in serial or identify.is_identifier(c)]
    identifiers = [column for column in identifiers if column not in include]
    not_numeric = set(table.columns) - set(table.select_dtypes(["number", "bool"]).columns)
    text = [c for c in columns if c in not_numeric and c not in identifiers and is_text(table[c])]
    parts = identify.part_columns(table).values()
    account.left_out([column for column in identifiers if column not in parts], "identifiers")
    account.left_out(text, "text; name a category with --clinical")
    if not (columns := [c for c in columns if c not in identifiers and c not in text]):
        raise InputError(
            "The feature table has no numeric column to learn from. " + " ".join(account.notes)
        )
    return columns


def _lesions(
    table: pd.DataFrame,
    keys: pd.DataFrame,
    inputs: list[Input],
    n_features: int,
    source: str,
    account: Account,
) -> tuple[pd.DataFrame, Floats]:
    """Return the rows that have any feature, with readers averaged, in the order of their keys."""
    keys = keys.sort_values(list(keys.columns))
    X = encode(table.loc[keys.index], inputs)
    measured = ~np.isnan(X[:, :n_features]).all(axis=1)
    if not measured.all():
        keys = account.keep(keys, pd.Series(measured, keys.index), "some feature has a value")
    lesions, X = average_readers(keys, X[measured])
    if len(lesions) < len(keys):
        outcomes = keys[lesions.columns].assign(outcome=table[source]).drop_duplicates()
        if len(outcomes) > len(lesions):
            torn = outcomes.patient[outcomes.duplicated(list(lesions.columns))].unique()
            raise InputError(
                f"{source!r} differs between the readers of one lesion for {listed(torn)}. "
                'Correct it, or keep one reader with --where "reader == NAME".'
            )
        account.keep(lesions, pd.Series(True, lesions.index), "readers averaged")
    if "exam" in lesions and lesions.groupby("patient").exam.nunique().max() > 1:
        account.notes.append(
            "Some patients have several exams, and each is scored alone. To predict from one "
            'visit, keep it with --where, as in "exam == T0".'
        )
    return lesions, X


def _external(test: Condition, table: pd.DataFrame, keys: pd.DataFrame) -> Labels:
    external = test(table)[keys.index] == 1
    if external.all() or not external.any():
        raise InputError(
            f"The test set has {external.sum()} of the {external.size} usable rows. It needs some, "
            "and must leave others for training."
        )
    if both := sorted(set(keys.patient[external]) & set(keys.patient[~external])):
        raise InputError(
            f"These patients are in both the training and the test set: {listed(both)}. "
            "Keep each in one, or give different patients different IDs."
        )
    return external.to_numpy()


def _varying(X: Floats, inputs: list[Input], n_features: int, account: Account) -> Labels:
    varies = np.fmax.reduce(X) > np.fmin.reduce(X)
    if not varies[:n_features].any():
        raise InputError("No feature varies between the patients. Check the table and --where.")
    constant = [str(each) for each, used in zip(inputs, varies, strict=True) if not used]
    account.left_out(constant, "empty or constant")
    return varies


def _groups(keys: pd.DataFrame, X: Floats, external: Labels, account: Account) -> Floats:
    """Number the patients; two IDs with the very same measurements count as one patient."""
    patient, names = pd.factorize(keys.patient)
    measured = (np.round(X) != X) & ~np.isnan(X)  # counts and categories can agree by chance
    rows = np.flatnonzero(measured.sum(axis=1) >= 5)
    same = pd.factorize(pd.Series([X[row].tobytes() for row in rows], dtype=object))[0]
    twin = rows[np.unique(same, return_index=True)[1]][same]
    copies = patient[rows] != patient[twin]
    pairs = [
        f"{names[a]} = {names[b]}"
        for a, b in zip(*patient[[twin[copies], rows[copies]]], strict=True)
    ]
    if (external[rows] != external[twin]).any():
        raise InputError(f"The test set repeats training rows: {listed(pairs)}. Remove the copies.")
    if pairs:
        account.identical = pairs
        account.notes.append("IDs whose rows are identical were counted as one patient.")
    links = coo_array((np.ones(rows.size), (patient[rows], patient[twin])), (names.size,) * 2)
    return connected_components(links, directed=False)[1][patient]


def _refuse_one_class(y: Labels, target: str) -> None:
    if y.all() or not y.any():
        raise InputError(
            f"{target!r} holds for {'all' if y.all() else 'none'} of the {y.size} rows, so there "
            "is only one class. Choose another target or cut-off, or loosen --where."
        )
