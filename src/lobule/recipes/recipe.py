"""A recipe, and measuring a case with it."""

import hashlib
import json
import math
import os
from collections import Counter
from collections.abc import Iterable, Mapping, Sequence
from dataclasses import dataclass, field, fields, replace
from functools import cached_property
from typing import TYPE_CHECKING, Any, ClassVar, Self, TypeAlias

from lobule import settings
from lobule.core import Exam, Mask, Volume
from lobule.core.exam import Images
from lobule.errors import InputError, Undefined
from lobule.features.case import Case, Family, Source
from lobule.features.combine import measure_or_missing
from lobule.features.cut import without_cut_sizes
from lobule.features.later import with_known_sizes
from lobule.features.sources.motion import MotionCorrection, without_unmatched
from lobule.features.sources.regions import Tumor
from lobule.outline.finding import WithTissues, outline
from lobule.outline.outside import Segmenter, SegmenterLike
from lobule.recipes.binding import bind, nodes, rewrite_fields, setting, storable
from lobule.recipes.kinds import KINDS
from lobule.recipes.sensitivity import read_sensitivity
from lobule.recipes.text import FORMAT_VERSION, builtin_names, completed, read_recipe
from lobule.schema import CITATIONS, Feature, Missing
from lobule.settings import Table

if TYPE_CHECKING:
    import pandas as pd

DEFAULT_RECIPES = ("summary", "radiomics")

RecipeLike: TypeAlias = "Recipe | str | os.PathLike[str]"


@dataclass(frozen=True)
class Group:
    """A family in a recipe, and the text that its features' names start with."""

    family: Family
    prefix: str = ""

    def measure(self, case: Case) -> dict[str, float]:
        names = [feature.name for feature in self.family.describe()]
        values = measure_or_missing(self.family, case)
        return {self.prefix + name: _finite_or_missing(values[name]) for name in names}


@dataclass(frozen=True, eq=False, kw_only=True)
class Recipe:
    """Named features, the masks and maps worth saving, and a study protocol.

    An exam without the images that it `needs` is not measured. Wherever a source is given a bare
    `Tumor()`, as most are by default, it measures the recipe's `tumor`. `segment` chooses the
    region of a mask file where the user does not.

    >>> Recipe.load("summary", ["min_neighbors=9"]).describe()[0].name
    'summary.volume_ml'
    """

    name: str
    description: str = ""
    needs: Images = "dce"
    segment: str = ""
    notes: tuple[str, ...] = ()
    prepare: Source[Case] = field(default_factory=MotionCorrection)
    tumor: Source[Mask] = field(default_factory=Tumor)
    features: Mapping[str, Group] = field(default_factory=dict)
    masks: Mapping[str, Source[Volume]] = field(default_factory=dict)
    maps: Mapping[str, Source[Volume]] = field(default_factory=dict)
    study: Table = field(default_factory=dict)
    _segmenter: ClassVar[Segmenter]

    def __post_init__(self) -> None:
        others = {"features": self.features, "masks": self.masks, "maps": self.maps}
        segmenter, tumor, others = bind(self.tumor, others)
        vars(self).update(others, tumor=tumor, _segmenter=segmenter)
        for name, count in Counter(feature.name for feature in self.describe()).items():
            if count > 1:
                raise InputError(f"Two families both give {name}. Give one of them a prefix.")

    @classmethod
    def load(cls, name: str | os.PathLike[str], assignments: Iterable[str] = ()) -> Self:
        """Load a recipe.

        Parameters
        ----------
        name
            A built-in recipe, a TOML file or a PyRadiomics parameter file.
        assignments
            KEY=VALUE changes to its settings.

        Returns
        -------
        Recipe
            Give it wherever recipes are taken. `describe()` lists its features, and `to_table()`
            its settings.

        Examples
        --------
        >>> from lobule import Recipe
        >>> Recipe.load("summary", ["min_neighbors=9"]).describe()[0].unit
        'ml'
        """
        return cls.from_table(settings.override(read_recipe(name), assignments, KINDS))

    @classmethod
    def from_table(cls, table: Table) -> Self:
        table = completed(table)

        def build(place: str, value: Any, protocol: type = Source) -> Any:
            where = f"{table['name']}.{place}"
            built = settings.build(value, KINDS, where=where, named=table["sources"])
            if not isinstance(built, protocol):
                raise InputError(f"{where} needs a {protocol.__name__.lower()}. Change its kind.")
            return built

        features = {}
        for label, group in table["features"].items():
            enabled, prefix = group.pop("enabled"), group.pop("prefix")
            if not (isinstance(enabled, bool) and isinstance(prefix, str)):
                raise InputError(f"In features.{label}, enabled is true or false, and prefix text.")
            family = build(f"features.{label}", group, Family)
            if enabled:
                features[label] = Group(family, prefix)
        sources = {name: build(f"sources.{name}", name) for name in table["sources"]}
        return cls(
            name=table["name"],
            description=table["description"],
            needs=table["needs"],
            segment=table["segment"],
            notes=tuple(map(str, table["notes"])),
            prepare=build("prepare", table["prepare"]),
            tumor=sources["tumor"],
            features=features,
            masks={name: build(f"masks.{name}", each) for name, each in table["masks"].items()},
            maps={name: build(f"maps.{name}", each) for name, each in table["maps"].items()},
            study=table["study"],
        )

    def to_table(self) -> Table:
        """Return the recipe with every default spelled out; `from_table` reads it back."""

        def dump(value: Any) -> Any:
            return settings.dump(value, KINDS)

        return {
            "format_version": FORMAT_VERSION,
            "name": self.name,
            "description": self.description,
            "needs": self.needs,
            "segment": self.segment,
            "notes": list(self.notes),
            "prepare": dump(self.prepare),
            "sources": {"tumor": dump(self.tumor)},
            "features": {
                label: dump(group.family) | {"prefix": group.prefix}
                for label, group in self.features.items()
            },
            "masks": {name: dump(source) for name, source in self.masks.items()},
            "maps": {name: dump(source) for name, source in self.maps.items()},
            "study": self.study,
        }

    @property
    def fingerprint(self) -> str:
        """A hash of the settings that decide the features' values."""
        table = self.to_table()
        deciding = json.dumps([table["prepare"], table["features"]], sort_keys=True)
        return hashlib.sha256(deciding.encode()).hexdigest()[:16]

    def describe(self) -> list[Feature]:
        """List the features under their column names."""
        return list(self._columns)

    @cached_property
    def _columns(self) -> list[Feature]:
        return [
            replace(f, name=f"{self.name}.{group.prefix}{f.name}", family=f.family or label)
            for label, group in self.features.items()
            for f in group.family.describe()
        ]

    @property
    def segmenter(self) -> Segmenter:
        """What outlines the tumor where no mask is given."""
        return self._segmenter

    @property
    def series(self) -> set[str]:
        """The names of the images that the recipe needs, or that its sources ask for by name."""
        return {self.needs} | {x.series_name for x in nodes(self) if hasattr(x, "series_name")}

    def with_setting(self, name: str, value: Any) -> Self:
        """Return this recipe with `value` for every setting called `name`, such as "segmenter"."""
        return rewrite_fields(self, setting(name, value))

    def portable_table(self) -> Table:
        """Return `to_table` without the folder of a segmenter, whose hash says which one it is."""
        return self.with_setting("folder", "").to_table()

    @property
    def corrects_motion(self) -> bool:
        return getattr(self.prepare, "motion", "none") != "none"

    def prepared(self, case: Case) -> Case:
        """Return the case that the sources work on: aligned, and then outlined."""
        return case.get(self.prepare).get(WithTissues(self.segmenter))

    def measure(self, case: Case) -> dict[str, float]:
        """Return every feature by column name. An undefined one is `Missing`."""
        if why := case.exam.lacks(self.needs):
            return dict.fromkeys(
                (f.name for f in self._columns), Missing(str(Undefined.because(why)))
            )
        if not self.corrects_motion:
            return self._values(self.prepared(case))
        return without_unmatched(self._values, self.prepared(case), self.tumor)

    def _values(self, case: Case) -> dict[str, float]:
        values = {
            f"{self.name}.{name}": value
            for group in self.features.values()
            for name, value in group.measure(case).items()
        }
        if self.needs != "diffusion":  # which measures the mask on the voxels it was drawn on
            values = without_cut_sizes(values, self._columns, case)
        if case.lesion.baseline or case.lesion.gone:
            return with_known_sizes(values, self._columns, outline(case, self.segmenter))
        return values


def load_recipes(
    recipes: "RecipeLike | Sequence[RecipeLike] | None" = None, assignments: Sequence[str] = ()
) -> list[Recipe]:
    """Load recipes by name, by file or as "all". A KEY=VALUE change may apply to several."""
    asked = [recipes] if isinstance(recipes, Recipe | str | os.PathLike) else recipes
    every = [
        each
        for name in asked or DEFAULT_RECIPES
        for each in (builtin_names() if str(name).lower() == "all" else [name])
    ]
    tables = [
        completed(each.to_table()) if isinstance(each, Recipe) else read_recipe(each)
        for each in dict.fromkeys(every)
    ]
    # A name is also that of files, in which Windows and macOS ignore the letter case.
    for name, count in Counter(table["name"].casefold() for table in tables).items():
        if count > 1:
            raise InputError(f"Two recipes are called {name}. Change the name in one of the files.")
    changed = settings.override({table["name"]: table for table in tables}, assignments, KINDS)
    return [
        each if isinstance(each, Recipe) and table == before else Recipe.from_table(table)
        for each, before, table in zip(dict.fromkeys(every), tables, changed.values(), strict=True)
    ]


def measuring_recipes(
    recipes: Any,
    settings: Sequence[str],
    random_state: int = 0,
    segmenter: SegmenterLike | None = None,
) -> list[Recipe]:
    """Load recipes that are to give features, with a run's own `random_state` and `segmenter`."""
    loaded = load_recipes(recipes, settings)
    for recipe in loaded:
        if not recipe.features:
            raise InputError(f"The recipe {recipe.name} has no features. Add or enable some.")
    default_segment(loaded)  # so that a disagreement is refused before any exam is read
    if random_state:
        loaded = [recipe.with_setting("random_state", random_state) for recipe in loaded]
    if segmenter is not None:
        segmenter = storable(segmenter)
        loaded = [recipe.with_setting("segmenter", segmenter) for recipe in loaded]
    return loaded


def leading_recipe(exam: Exam, recipes: Sequence[Recipe]) -> Recipe:
    """Return the first recipe that the exam's images allow. Its tumor is the lesion's outline."""
    for recipe in recipes:
        if not exam.lacks(recipe.needs):
            return recipe
    raise InputError(f"The {recipes[0].name} recipe cannot run. {exam.lacks(recipes[0].needs)}")


def default_segment(recipes: Iterable[Recipe]) -> str:
    """Return which region of a mask file the recipes ask for, or "" if they leave it open."""
    asked = {recipe.segment: recipe.name for recipe in recipes if recipe.segment}
    if len(asked) > 1 and "@0" in asked:  # any label will do for that one
        del asked["@0"]
    if len(asked) > 1:
        raise InputError(
            f"The recipes {' and '.join(asked.values())} ask for different labels of the mask. "
            "Run them apart, or take the label out of the files and give it with the mask."
        )
    return next(iter(asked), "")


def dictionary(recipes: Iterable[Recipe]) -> "pd.DataFrame":
    """Return the feature dictionary: one row for each column that `recipes` give."""
    import pandas as pd

    header, rows = dictionary_rows(recipes)
    return pd.DataFrame(rows, columns=header)


def dictionary_rows(recipes: Iterable[Recipe]) -> tuple[list[str], list[list[Any]]]:
    """Return the header and the rows of `dictionary`."""
    moved_by, changes = read_sensitivity()
    header = ["source" if field.name == "cite" else field.name for field in fields(Feature)]
    rows = []
    for feature in (feature for recipe in recipes for feature in recipe.describe()):
        cells = vars(feature) | {"cite": CITATIONS.get(feature.cite, feature.cite)}
        rows.append([*cells.values(), *changes[feature.name]])
    return header + moved_by, rows


def _finite_or_missing(value: float) -> float:
    if isinstance(value, Missing):
        return value
    return float(value) if math.isfinite(value) else Missing("its formula has no finite value here")
