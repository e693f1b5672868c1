"""Options that several commands share."""

from pathlib import Path
from typing import Annotated

from cyclopts import Parameter, validators

Output = Annotated[Path, Parameter(name=["--output", "-o"], help="Where to write the results.")]
Recipes = Annotated[
    list[str] | None,
    Parameter(
        name="--recipe",
        help="A built-in recipe, a TOML file, or `all`; may be repeated. "
        "The default is summary and radiomics.",
    ),
]
Settings = Annotated[
    list[str] | None,
    Parameter(name="--set", help="KEY=VALUE changes one setting of a recipe; may be repeated."),
]
RandomState = Annotated[
    int, Parameter(help="Fixes all randomness.", validator=validators.Number(gte=0, lt=2**32))
]
