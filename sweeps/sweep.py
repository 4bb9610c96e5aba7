"""A checked sweep: fixed settings, a space, and how to search it."""

import itertools
import re
from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial
from typing import Any, Self

from hdcnn_core.errors import InputError
from sweeps.dimensions import FIELDS, dimension, first_value, swept_fields
from sweeps.dotted import assign, lookup, within
from sweeps.recipes import RECIPES, Recipes, Tree, overlay, with_defaults
from sweeps.settings import MAX_TRIALS, MAX_WIDTH, TRAINED, Control, Data, SearchSettings, Settings, SweepFile
from sweeps.space import Choices, Point, Space, ends
from sweeps.validation import unknown_field, validate

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
DEFAULT_TRIALS = 50
MAX_DATA_SETS = 64


@dataclass(frozen=True)
class Sweep:
    name: str
    fixed: dict[str, Any]
    """Settings as they were written. A point's values are laid over them."""
    space: Space
    search: SearchSettings
    variants: dict[str, Point]
    """For each, the fields in which it differs from the best point."""
    controls: tuple[Control, ...]
    recipes: Recipes = field(default_factory=lambda: RECIPES)

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Self:
        """Check a sweep file's content, down to every listed value, without reading any data."""
        swept = swept_fields(raw.get("space", {}))
        first = {name: first_value(name, entry) for name, entry in swept.items()}
        file = validate(SweepFile, _laid_over(raw, first))
        _check_name("name", file.name)
        for name in TRAINED:
            training = getattr(file, name)
            if f"{name}.iterations" in swept:
                both = f"{name}.epochs" in swept
            else:
                both = training and training.iterations and "epochs" in training.model_fields_set
            if both:
                raise InputError(f"{name}.epochs: {name}.iterations sets the length too; keep one of the two")
        fixed = {name: value for name, value in raw.items() if name in Settings.model_fields}

        def checked(name: str, value: Any) -> Any:
            settings = _resolved(_laid_over(fixed, {**first, name: value}), RECIPES, "space.")
            return lookup(settings.model_dump(mode="json"), name)

        space = Space({name: dimension(name, entry, partial(checked, name)) for name, entry in swept.items()})
        controls = tuple(dict.fromkeys(file.controls or ()))
        sweep = cls(file.name, fixed, space, file.search, file.variants or {}, controls)
        sweep._check_size()
        sweep._check_variants()
        return sweep

    @property
    def sampler(self) -> str:
        listed = all(isinstance(dimension, Choices) for dimension in self.space.dimensions.values())
        return self.search.sampler or ("grid" if listed else "tpe")

    @property
    def budget(self) -> int:
        """How many trials the finished sweep has."""
        default = self.space.size if self.sampler == "grid" else DEFAULT_TRIALS
        return int(min(self.search.trials or default, self.space.size))

    def settings(self, point: Point, variant: str | None = None) -> Settings:
        """The fields that `point` leaves out take the first value of their dimension."""
        rest = {name: ends(d)[0] for name, d in self.space.dimensions.items() if name not in point}
        tree = _laid_over(self.fixed, rest | point)
        if variant is None:
            return _resolved(tree, self.recipes)
        for name, value in self.variants[variant].items():
            tree = overlay(tree, name, value)
        return _resolved(tree, self.recipes, f"variants.{variant}.")

    def points_of(self, settings: Settings) -> Iterator[Point]:
        """The points that give exactly these settings. Two may, where one spells out a default."""
        tree, dimensions = settings.model_dump(mode="json"), self.space.dimensions
        for values in itertools.product(*(d.matches(lookup(tree, name)) for name, d in dimensions.items())):
            if self.settings(point := dict(zip(dimensions, values, strict=True))) == settings:
                yield point

    def data_sets(self) -> list[Data]:
        return [self.settings(point).data for point in self._within("data").points()]

    def extremes(self, section: str) -> Iterator[Settings]:
        """Settings that between them have each listed value and each bound in a section, in every variant."""
        swept = self._within(section).dimensions
        points = [{}, *({name: value} for name, d in swept.items() for value in ends(d))]
        return itertools.starmap(self.settings, itertools.product(points, [None, *self.variants]))

    def backbones(self) -> list[tuple[str, bool | str]]:
        """Each pair of a backbone and its pretrained weights that a row can have."""
        names = ("model", "model.backbone", "model.pretrained")
        points = Space({name: d for name, d in self.space.dimensions.items() if name in names}).points()
        found = itertools.starmap(self.settings, itertools.product(points, [None, *self.variants]))
        return list(dict.fromkeys((s.model.backbone, s.model.weights) for s in found))

    def _within(self, section: str) -> Space:
        return Space({name: d for name, d in self.space.dimensions.items() if within(name, section)})

    def _check_variants(self) -> None:
        if "double_width" in self.controls and any(
            2 * s.model.width > MAX_WIDTH for s in self.extremes("model")
        ):
            raise InputError(f"controls: double_width needs a model.width of at most {MAX_WIDTH // 2}")
        for variant, changes in self.variants.items():
            _check_name("variants", variant)
            if variant in self.controls:
                raise InputError(f"variants.{variant}: a control has this name; give the variant another")
            for name in changes:
                if name not in FIELDS:
                    raise InputError(f"variants.{variant}.{name}: {unknown_field(name, FIELDS)}")
                if within(name, "data"):
                    raise InputError(
                        f"variants.{variant}.{name}: rows are compared on one data set; use space"
                    )
                list(self.extremes(name.partition(".")[0]))  # any point may turn out to be the best

    def _check_size(self) -> None:
        if self.sampler == "grid":
            for name in self.space.dimensions.keys() - self.space.grid().keys():
                raise InputError(
                    f"space.{name}: a grid needs a step here; add one, or use search.sampler: tpe"
                )
            if self.space.size > MAX_TRIALS:
                raise InputError(
                    f"space: this grid has {self.space.size:,} points, and the limit is {MAX_TRIALS:,}; "
                    "shrink it, or set search.sampler to random or tpe"
                )
        if self._within("data").size > MAX_DATA_SETS:
            raise InputError(f"space: the data fields give over {MAX_DATA_SETS} data sets; list fewer values")


def _laid_over(tree: dict[str, Any], point: Point) -> dict[str, Any]:
    for name, value in point.items():
        tree = assign(tree, name, value)
    return tree


def _resolved(written: Tree, recipes: Recipes, prefix: str = "") -> Settings:
    return Settings.model_validate(with_defaults(written, validate(Settings, written, prefix), recipes))


def _check_name(field: str, name: str) -> None:
    if not NAME.fullmatch(name):
        raise InputError(
            f"{field}: {name!r} is not allowed; give a name of at most 100 letters, digits, "
            "'.', '_' and '-', starting with a letter or digit"
        )
