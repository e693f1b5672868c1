"""Objects from tables of settings, and back.

A table names a `kind` and gives keyword arguments for it. Kinds come from an explicit mapping, so a
recipe or model file can never name code of its own choosing. Values are checked against the
class's annotations; bounds are written with `annotated_types`, as in `Annotated[int, Ge(1)]`.
"""

import copy
import difflib
import inspect
import tomllib
import types
from collections.abc import Iterable, Iterator, Mapping
from functools import cache
from typing import Any, Literal, Union, get_args, get_origin, get_type_hints

from lobule.errors import InputError

Table = dict[str, Any]
Kinds = Mapping[str, type]

MAX_DEPTH = 16


def suggest(word: str, known: Iterable[str]) -> str:
    """Return the sentence that follows "unknown": the closest known words, or else all of them.

    >>> suggest("sumary", ["summary", "duke"])
    'Did you mean summary?'
    """
    by_case = {name.casefold(): name for name in known}
    close = difflib.get_close_matches(word.casefold(), by_case)
    if close:
        return f"Did you mean {' or '.join(by_case[name] for name in close)}?"
    names = list(by_case.values())
    return f"Choose from {', '.join(names[:20]) or 'none'}{', ...' if names[20:] else '.'}"


def build(table: Any, kinds: Kinds, *, where: str, named: Table | None = None) -> Any:
    """Build the object that `table` describes; `where` is its place, for messages.

    An argument whose annotation is a class that some kind satisfies (a protocol or a base class)
    is itself a table, the name of a table in `named`, or the name of a kind with its defaults.
    """
    named = named or {}
    if where.count(".") > MAX_DEPTH:
        start = ".".join(where.split(".")[:4])
        raise InputError(f"{start} refers to itself, or nests over {MAX_DEPTH} deep. Simplify it.")
    if isinstance(table, str):
        if table not in named and table not in kinds:
            raise InputError(f"{where} names {table!r}. {suggest(table, [*named, *kinds])}")
        table = named.get(table, {"kind": table})
    if not isinstance(table, dict) or not isinstance(table.get("kind"), str):
        raise InputError(f'{where} needs a table with a kind, as in kind = "{next(iter(kinds))}".')
    kind = table["kind"].lower()
    if kind not in kinds:
        raise InputError(f"{where} has the unknown kind {kind!r}. {suggest(kind, kinds)}")
    parameters = _parameters(kinds[kind])
    arguments = {}
    for key, value in table.items():
        if key == "kind":
            continue
        if key not in parameters:
            raise InputError(f"{where} has no setting {key!r}. {suggest(key, parameters)}")
        arguments[key] = _argument(
            value, parameters[key].annotation, kinds, f"{where}.{key}", named
        )
    for key, parameter in parameters.items():
        if key not in arguments and parameter.default is parameter.empty:
            raise InputError(f"{where} lacks the setting {key!r}. Add it.")
    return kinds[kind](**arguments)


def dump(value: Any, kinds: Kinds) -> Any:
    """Return the table that builds `value`, with every default spelled out."""
    if isinstance(value, tuple | list):
        return [dump(item, kinds) for item in value]
    if isinstance(value, float) and value.is_integer():  # 2 and 2.0 are one setting, with one hash
        return int(value)
    if value is None or isinstance(value, str | int | float):
        return value
    cls: type = type(value)
    kind = next((name for name, known in kinds.items() if known is cls), cls.__qualname__)
    return {"kind": kind} | {key: dump(getattr(value, key), kinds) for key in _parameters(cls)}


def override(tables: Table, assignments: Iterable[str], kinds: Kinds) -> Table:
    """Return a copy of nested `tables` with each KEY=VALUE applied.

    KEY is a setting's name, after as many of its tables' names as it takes to tell it from others.
    It may match in several tables of one kind. Settings left at their defaults match too.

    >>> override({"ftv": {"a": 1}, "size": {"a": 1}}, ["ftv.a=9"], {})
    {'ftv': {'a': 9}, 'size': {'a': 1}}
    """
    tables = copy.deepcopy(tables)
    for assignment in assignments:
        key, equals, text = (part.strip() for part in assignment.partition("="))
        if not (key and equals and text):
            raise InputError(f"Cannot read the setting {assignment!r}. Write it as KEY=VALUE.")
        *parents, name = key.split(".")
        places = list(_places(tables, kinds, ()))
        hits = [(path, table) for path, table in places if path[-1] == name]
        found = [(path, table) for path, table in hits if _in_order(parents, path[:-1])]
        if not found:
            known = {".".join(path[-len(parents) - 1 :]) for path, _ in hits or places}
            raise InputError(f"There is no setting {key!r}. {suggest(key, sorted(known))}")
        if len({table.get("kind", path[-2:]) for path, table in found}) > 1:
            choices = ", ".join(".".join(path) for path, _ in found)
            raise InputError(f"The setting {key!r} is ambiguous. Write one of {choices}.")
        for _, table in found:
            table[name] = _value(text)
    return tables


def _places(
    table: Table, kinds: Kinds, path: tuple[str, ...]
) -> Iterator[tuple[tuple[str, ...], Table]]:
    """Yield the dotted path of every setting, with the table that holds it."""
    kind = kinds.get(str(table.get("kind")).lower())
    for key in dict.fromkeys([*table, *(_parameters(kind) if kind else ())]):
        yield (*path, key), table
        value = table.get(key)
        for child in value if isinstance(value, list) else [value]:
            if isinstance(child, dict):
                yield from _places(child, kinds, (*path, key))


def _in_order(wanted: Iterable[str], path: Iterable[str]) -> bool:
    remaining = iter(path)
    return all(name in remaining for name in wanted)


def _value(text: str) -> Any:
    """Read a TOML value; lists need no brackets, and words no quotes."""
    for spelling in (text, f"[{text}]"):
        try:
            return tomllib.loads(f"value = {spelling}")["value"]
        except (tomllib.TOMLDecodeError, RecursionError):
            continue
    return [word.strip() for word in text.split(",")] if "," in text else text


@cache
def _parameters(cls: type) -> dict[str, inspect.Parameter]:
    hints = get_type_hints(inspect.getattr_static(cls, "__init__"), include_extras=True)
    return {
        key: parameter.replace(annotation=hints.get(key, Any))
        for key, parameter in inspect.signature(cls).parameters.items()
    }


def _argument(value: Any, annotation: Any, kinds: Kinds, where: str, named: Table) -> Any:
    union = get_origin(annotation) in (Union, types.UnionType)
    options = get_args(annotation) if union else (annotation,)
    if value in (None, "none") and type(None) in options:  # TOML has no null
        return None
    for option in options:
        base = get_origin(option) or option
        listed = isinstance(value, list)
        if base is tuple and get_args(option)[1:] == (...,) and (listed or not union):
            item, items = get_args(option)[0], value if listed else [value]
            return tuple(_argument(each, item, kinds, where, named) for each in items)
        fits = _fitting(tuple(kinds.items()), base) if isinstance(base, type) else []
        if fits:
            built = build(value, kinds, where=where, named=named)
            if not isinstance(built, base):
                raise InputError(f"{where} cannot be of that kind. {suggest('', fits)}")
            return built
    if get_origin(annotation) is Literal:  # a choice of words, in any letter case
        value = {str(word).lower(): word for word in get_args(annotation)}.get(
            str(value).lower(), value
        )
    return _checked(value, annotation, where)


@cache
def _fitting(kinds: tuple[tuple[str, type], ...], base: type) -> list[str]:
    return [name for name, cls in kinds if base is not object and issubclass(cls, base)]


def _checked(value: Any, annotation: Any, where: str) -> Any:
    from pydantic import ValidationError

    try:
        return _adapter(annotation).validate_python(value)
    except ValidationError as error:
        problem = error.errors()[0]["msg"].replace("Input", "It", 1)
        raise InputError(f"{where} cannot be {value!r}. {problem}.") from None


@cache
def _adapter(annotation: Any) -> Any:
    from pydantic import ConfigDict, TypeAdapter

    return TypeAdapter(annotation, config=ConfigDict(allow_inf_nan=False))
