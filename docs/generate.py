"""Write the pages that come from the code: the feature reference, the commands and the API."""

import inspect
import re
from collections.abc import Iterable, Iterator, Sequence
from pathlib import Path

import lobule
from lobule.cli import COMMANDS, build_app
from lobule.recipes import Recipe, builtin_names, dictionary

NOTICE = "<!-- Written by docs/generate.py. -->"
SUB_BAND = re.compile(r"wavelet-[LH]{3}_")


def pages() -> dict[str, str]:
    """Return each page's text, by its path under docs."""
    recipes = [Recipe.load(name) for name in builtin_names()]
    made = {f"features/{recipe.name}.md": features(recipe) for recipe in recipes}
    made |= {"features/README.md": index(recipes), "commands.md": commands(), "api.md": api()}
    return {name: "\n\n".join([NOTICE, *blocks]) + "\n" for name, blocks in made.items()}


def table(header: Sequence[str], rows: Iterable[Sequence[object]]) -> str:
    def line(cells: Sequence[object]) -> str:
        plain = (re.sub(r"([|*<])(?![^`]*`([^`]*`[^`]*`)*[^`]*$)", r"\\\1", str(c)) for c in cells)
        return f"| {' | '.join(' '.join(cell.split()) for cell in plain)} |"

    return "\n".join([line(header), "|---" * len(header) + "|", *map(line, rows)])


def index(recipes: Sequence[Recipe]) -> Iterator[str]:
    yield "# Feature reference"
    yield "Every run also writes its own `dictionary.csv`, which follows its settings."
    rows = [(f"[{r.name}]({r.name}.md)", len(r.describe()), r.description) for r in recipes]
    yield table(("Recipe", "Features", "What"), rows)


def features(recipe: Recipe) -> Iterator[str]:
    entries = dictionary([recipe])
    repeats = entries.name.str.contains(SUB_BAND)
    yield f"# The {recipe.name} features"
    yield f"{recipe.description} Their source: {'; '.join(entries.source.unique())}."
    yield "\n".join(f"- {note}" for note in recipe.notes)
    yield f"A column is named `{recipe.name}.` and then as below."
    if entries.interpreted.any():
        yield "† marks our reading of a source that leaves it open."
    if repeats.any():
        yield (
            "All but the shape features come again for each wavelet sub-band, with `wavelet-LLL` "
            "to `wavelet-HHH` in place of `original`."
        )
    rows = [
        (f"`{row.name.partition('.')[2]}`{' †' if row.interpreted else ''}", row.meaning, row.unit)
        for row in entries[~repeats].itertuples()
    ]
    yield table(("Feature", "Meaning", "Unit"), rows)


def commands() -> Iterator[str]:
    yield "# Commands"
    yield (
        "Progress goes to standard error, and results to standard output. The exit status is 0 "
        "when done, 2 on bad input, 3 if some of a cohort's exams failed, and 1 on a bug."
    )
    app = build_app()
    for name in COMMANDS:
        yield f"## lobule {name}"
        yield inspect.getdoc(app[name].default_command).partition("\n\nParameters\n")[0]
        arguments = app[name].assemble_argument_collection(parse_docstring=True)
        rows = [
            (
                f"`{', '.join(each.parameter.name)}`",
                each.parameter.help or "",
                _default(each.field_info),
            )
            for each in arguments
        ]
        yield table(("Argument", "Meaning", "Default"), rows)


def _default(field: inspect.Parameter) -> object:
    value = field.default
    return "required" if value is field.empty else "" if value is None or value is False else value


def api() -> Iterator[str]:
    yield "# Python API"
    yield (
        "Whatever a command does, Python can do. Tables are pandas DataFrames, and bad input "
        "raises `lobule.InputError`. The estimators are in [Protocols](protocols.md), and "
        "`simulate` in [Simulator](simulator.md)."
    )
    for name in sorted(set(lobule.__all__) - {"__version__", "InputError"}, key=str.lower):
        thing = getattr(lobule, name)
        yield f"## lobule.{name}"
        yield f"```text\n{name}{_signature(thing)}\n```"
        yield from _docstring(inspect.getdoc(thing))


def _signature(thing: object) -> str:
    signature = inspect.signature(thing)
    bare = [each.replace(annotation=each.empty) for each in signature.parameters.values()]
    text = str(signature.replace(parameters=bare, return_annotation=signature.empty))
    return re.sub(r"(.{60,84},) (?=.)", r"\1\n    ", text)


def _docstring(text: str) -> Iterator[str]:
    """Turn a NumPy docstring's sections into tables, and its examples into blocks."""
    lead, *sections = re.split(r"\n\n(\w+)\n-+\n", text)
    for title, body in zip(["", *sections[::2]], [lead, *sections[1::2]], strict=True):
        entries = re.findall(r"^(\S.*)\n((?:    .*\n?)+)", body, re.MULTILINE)
        listed = title in ("Parameters", "Attributes", "Raises")
        if listed:
            yield table((title, "Meaning"), [(f"`{k}`", v) for k, v in entries])
        for block in body.split("\n\n")[listed:]:
            yield f"```text\n{block}\n```" if block.startswith(">>>") else block


if __name__ == "__main__":
    for name, text in pages().items():
        path = Path(__file__).parent / name
        path.parent.mkdir(exist_ok=True)
        path.write_text(text, encoding="utf-8")
