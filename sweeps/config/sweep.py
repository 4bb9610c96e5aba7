"""A checked sweep: fixed settings, a space, and how to search it."""

import itertools
import re
from collections.abc import Collection, Iterator
from dataclasses import dataclass, field, replace
from functools import partial
from typing import Any, Self

from hdcnn_core.errors import InputError
from sweeps.config.dimensions import FIELDS, dimension, first_value, swept_fields
from sweeps.config.lengths import with_point
from sweeps.config.recipes import RECIPES, Recipes, Tree, overlay, with_defaults
from sweeps.config.search_checks import IN_ROUNDS, planned
from sweeps.config.settings import (
    MAX_WIDTH,
    Control,
    Data,
    ReportSettings,
    Resources,
    SearchSettings,
    Settings,
    SweepFile,
)
from sweeps.config.space import Choices, Point, Space, ends
from sweeps.config.validation import unknown_field, validate
from sweeps.dotted import assign_all, canonical, lookup, within

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
DEFAULT_TRIALS, TIMED_TRIALS = 50, 1000
MAX_DATA_SETS = 64


@dataclass(frozen=True)
class Sweep:
    name: str
    fixed: dict[str, Any]
    """Settings as they were written. A point's values are laid over them."""
    space: Space
    search: SearchSettings
    """With its sampler chosen, and `per` as names of dimensions."""
    variants: dict[str, Point]
    """For each, the fields in which it differs from the best point."""
    controls: tuple[Control, ...]
    resources: Resources
    report: ReportSettings
    written: dict[str, Any]
    """The sweep file's content, with any overrides."""
    recipes: Recipes = field(default_factory=lambda: RECIPES)

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Self:
        """Check a sweep file's content, down to every listed value, without reading any data."""
        swept = swept_fields(raw.get("space", {}))
        first = {name: first_value(name, entry) for name, entry in swept.items()}
        file = validate(SweepFile, assign_all(raw, first))
        _check_name("name", file.name)
        fixed = {name: value for name, value in raw.items() if name in Settings.model_fields}

        def checked(name: str, value: Any) -> Any:
            settings = _resolved(with_point(fixed, {**first, name: value}), RECIPES, "space.")
            return lookup(settings.model_dump(mode="json"), name)

        space = Space({name: dimension(name, entry, partial(checked, name)) for name, entry in swept.items()})
        space, search = planned(file, space)
        controls = tuple(dict.fromkeys(file.controls or ()))
        sweep = cls(
            file.name,
            fixed,
            space,
            search,
            file.variants or {},
            controls,
            file.resources or Resources(),
            file.report,
            raw,
        )
        if sweep._within("data").size > MAX_DATA_SETS:
            raise InputError(f"space: the data fields give over {MAX_DATA_SETS} data sets; list fewer values")
        sweep.settings({})
        sweep._check_variants()
        return sweep

    @property
    def sampler(self) -> str:
        return str(self.search.sampler)

    @property
    def per(self) -> tuple[str, ...]:
        return self.search.per or ()

    @property
    def budget(self) -> int:
        """How many trials the finished sweep has, if its sampler is one of Optuna's."""
        sampled = TIMED_TRIALS if self.search.budget else DEFAULT_TRIALS
        default = self.space.size if self.sampler == "grid" else sampled
        return int(min((self.search.trials or default) * self.space.only(self.per).size, self.space.size))

    @property
    def is_exhaustive(self) -> bool:
        return self.sampler not in IN_ROUNDS and self.space.is_grid and self.budget == self.space.size

    def search_of(self, point: Point) -> str:
        """Names the search that a point belongs to. Trials compete only within one."""
        return canonical({name: point[name] for name in self.per})

    def parts(self, names: Collection[str]) -> Iterator[Self]:
        """For each combination of these fields' values, the sweep with only that one."""
        for point in self.space.only(names).points():
            held = {name: Choices((value,)) for name, value in point.items()}
            yield replace(self, space=Space(self.space.dimensions | held))

    def settings(self, point: Point, variant: str | None = None) -> Settings:
        """The fields that `point` leaves out take the first value of their dimension."""
        rest = {name: ends(d)[0] for name, d in self.space.dimensions.items() if name not in point}
        tree = with_point(self.fixed, rest | point)
        settings = _resolved(tree, self.recipes)
        if variant is None:
            return settings
        for name, value in self.variants[variant].items():
            tree = overlay(tree, name, value)
        # Rows are compared on one data set, also where a variant has another recipe.
        return _resolved(tree, self.recipes, f"variants.{variant}.").model_copy(
            update={"data": settings.data}
        )

    def points_of(self, settings: Settings) -> Iterator[Point]:
        """The points that give exactly these settings. Two may, where one spells out a default."""
        tree, dimensions = settings.model_dump(mode="json"), self.space.dimensions
        for values in itertools.product(*(d.matches(lookup(tree, name)) for name, d in dimensions.items())):
            if self.settings(point := dict(zip(dimensions, values, strict=True))) == settings:
                yield point

    def data_sets(self) -> list[Data]:
        """Return each distinct `data` section. The recipe gives some of its defaults."""
        points = self.space.only([*self._within("data").dimensions, "recipe"]).points()
        return list(dict.fromkeys(self.settings(point).data for point in points))

    def extremes(self, section: str) -> Iterator[Settings]:
        """Settings that between them have each listed value and each bound in a section, in every variant."""
        swept = self._within(section).dimensions
        points = [{}, *({name: value} for name, d in swept.items() for value in ends(d))]
        return itertools.starmap(self.settings, itertools.product(points, [None, *self.variants]))

    def backbones(self) -> list[tuple[str, bool | str]]:
        """Each pair of a backbone and its pretrained weights that a row can have."""
        points = self.space.only(("model", "model.backbone", "model.pretrained")).points()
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


def _resolved(written: Tree, recipes: Recipes, prefix: str = "") -> Settings:
    settings = Settings.model_validate(with_defaults(written, validate(Settings, written, prefix), recipes))
    for name in ("hierarchy", "finetune", "pq") if settings.study == "fc" else ():
        if getattr(settings, name):
            raise InputError(
                f"{prefix}{name}: an fc study trains flat nets; leave it out, or set study: hdcnn"
            )
    return settings


def _check_name(field: str, name: str) -> None:
    if not NAME.fullmatch(name):
        raise InputError(
            f"{field}: {name!r} is not allowed; give a name of at most 100 letters, digits, "
            "'.', '_' and '-', starting with a letter or digit"
        )
