"""A checked sweep: fixed settings, a space, and how to search it."""

import itertools
import re
from collections.abc import Collection, Iterator
from contextlib import suppress
from dataclasses import dataclass, field, replace
from functools import partial
from pkgutil import resolve_name
from typing import Any, Literal, Self

from pydantic import ValidationError

from hdcnn_core.errors import InputError
from sweeps.config.dimensions import dimension, first_value, swept_fields
from sweeps.config.file_model import ReportSettings, Resources, Workers, file_model, trial_fields
from sweeps.config.lengths import with_point
from sweeps.config.recipes import RECIPES, Recipes, Tree, overlay, with_defaults
from sweeps.config.registry import SAMPLERS, STEPS, load_study
from sweeps.config.search_checks import resolve_search
from sweeps.config.search_settings import SearchSettings
from sweeps.config.settings import RESAMPLING, Data, Settings
from sweeps.config.space import Choices, Point, Space
from sweeps.config.steps import StepSpace
from sweeps.config.validation import unknown_field, validate
from sweeps.dotted import assign_all, canonical, lookup, within
from sweeps.engine.sampler import Sampler
from sweeps.engine.study import Study

NAME = re.compile(r"[A-Za-z0-9][A-Za-z0-9._-]{0,99}")
DEFAULT_TRIALS, TIMED_TRIALS = 50, 1000
MAX_DATA_SETS = 64


@dataclass(frozen=True)
class Sweep:
    name: str
    study: Study
    fixed: dict[str, Any]
    """Settings as they were written. A point's values are laid over them."""
    space: Space
    search: SearchSettings
    """With its sampler chosen, and `per` as names of dimensions."""
    variants: dict[str, Point]
    """For each, the fields in which it differs from the best point."""
    controls: tuple[str, ...]
    resources: dict[str, Workers]
    """`default`, and the stages that have their own."""
    report: ReportSettings
    written: dict[str, Any]
    """The sweep file's content, with any overrides."""
    recipes: Recipes = field(default_factory=lambda: RECIPES)
    folds: int | Literal["auto"] = 1

    @classmethod
    def parse(cls, raw: dict[str, Any]) -> Self:
        """Check a sweep file's content, down to every listed value, without reading any data."""
        study = load_study(_study_name(raw))
        fields = trial_fields(study)
        fixed = {name: value for name, value in raw.items() if name in Settings.model_fields}
        for name in fixed.keys() & RESAMPLING:
            raise InputError(f"{name}: is no field; did you mean search.{name}?")
        for name in [
            *fixed.keys() - fields,
            *["controls"] * bool(raw.get("controls") and not study.controls),
        ]:
            raise InputError(f"{name}: this study has no use for it; leave it out")
        swept = swept_fields(raw.get("space", {}), fields)
        first = {name: first_value(name, entry) for name, entry in swept.items()}
        file = validate(file_model(study), assign_all(raw, first))
        _check_name("name", file.name)

        def checked(name: str, value: Any) -> Any:
            settings = _resolved(study, with_point(fixed, {**first, name: value}), RECIPES, "space.")
            return lookup(settings.model_dump(mode="json"), name)

        space = Space({name: dimension(name, entry, partial(checked, name)) for name, entry in swept.items()})
        if file.steps:
            if swept:
                raise InputError(
                    "space: steps say what to try, so a sweep cannot have both; keep one of the two"
                )
            space = StepSpace.parse(
                file.steps,
                fields,
                lambda point, where: _resolved(study, with_point(fixed, point), RECIPES, where).model_dump(
                    mode="json"
                ),
            )
        space, search = resolve_search(study, file, space)
        controls = tuple(dict.fromkeys(file.controls or ()))
        resources = {stage: workers for stage, workers in file.resources or Resources() if workers}
        variants = file.variants or {}
        sweep = cls(file.name, study, fixed, space, search, variants, controls, resources, file.report, raw)
        if sweep._within("data").size > MAX_DATA_SETS:
            raise InputError(f"space: the data fields give over {MAX_DATA_SETS} data sets; list fewer values")
        sweep.settings({})
        for name in space.dimensions.keys() & search.metrics.keys():
            raise InputError(f"space.{name}: a metric has this name too; sweep its fields one by one")
        study.check_sweep(sweep)
        sweep._check_variants()
        is_frozen = sweep.has_steps or all(
            s.model.frozen for s in replace(sweep, variants={}).extremes("model")
        )
        return replace(sweep, folds=search.folds or ("auto" if is_frozen and study.resamples else 1))

    @property
    def sampler(self) -> str:
        return str(self.search.sampler)

    @property
    def has_steps(self) -> bool:
        return isinstance(self.space, StepSpace)

    @property
    def sampler_class(self) -> type[Sampler]:
        return self.study.samplers.get(self.sampler) or resolve_name((SAMPLERS | STEPS)[self.sampler])

    @property
    def stage_names(self) -> list[str]:
        return ["data", "backbone", *(stage.name for stage in self.study.stages)]

    @property
    def per(self) -> tuple[str, ...]:
        return self.search.per or ()

    @property
    def budget(self) -> int:
        """How many trials the finished sweep has, if its sampler is one of Optuna's."""
        sampled = TIMED_TRIALS if self.search.budget else DEFAULT_TRIALS
        default = self.space.size if self.sampler == "grid" else sampled
        return int(min((self.search.trials or default) * self.space.only(self.per).size, self.space.size))

    def search_of(self, point: Point) -> str:
        """Return the id of the search that a point belongs to. Trials compete only within one."""
        return canonical({name: point[name] for name in self.per})

    def parts(self, names: Collection[str]) -> Iterator[Self]:
        """Yield, for each combination of these fields' values, the sweep with only that one."""
        for point in self.space.only(names).points():
            held = {name: Choices((value,)) for name, value in point.items()}
            yield replace(self, space=Space(self.space.dimensions | held))

    def settings(self, point: Point, variant: str | None = None) -> Settings:
        """Return a point's settings. A swept field that it leaves out takes its first value."""
        tree = with_point(self.fixed, self.space.completed(point))
        resampling = {"folds": self.folds, "refit": self.search.refit}
        settings = _resolved(self.study, tree, self.recipes).model_copy(update=resampling)
        if variant is None:
            return settings
        for name, value in self.variants[variant].items():
            tree = overlay(tree, name, value)
        # Rows are compared on one data set, also where a variant has another recipe.
        return _resolved(self.study, tree, self.recipes, f"variants.{variant}.").model_copy(
            update={"data": settings.data, **resampling}
        )

    def points_of(self, settings: Settings) -> Iterator[Point]:
        """Yield the points that give exactly these settings. Two may, where one spells out a default."""
        candidates = self.space.matching(settings.model_dump(mode="json"))
        return (point for point in candidates if self.is_valid(point) and self.settings(point) == settings)

    def is_valid(self, point: Point) -> bool:
        """False if the point's values rule each other out."""
        with suppress(InputError):
            return bool(self.settings(point))
        return False

    def data_sets(self) -> list[Data]:
        """Return each distinct `data` section. The recipe gives some of its defaults."""
        points = self.space.only([*self._within("data").dimensions, "recipe"]).points()
        return list(dict.fromkeys(self.settings(point).data for point in points))

    def extremes(self, section: str) -> Iterator[Settings]:
        """Yield settings that cover each listed value and each bound in a section, in every variant."""
        points = self.space.extremes(section)
        return itertools.starmap(self.settings, itertools.product(points, [None, *self.variants]))

    def backbones(self) -> list[tuple[str, bool | str]]:
        """Return each pair of a backbone and its pretrained weights that a row can have."""
        points = filter(
            self.is_valid, self.space.combinations(("model", "model.backbone", "model.pretrained"))
        )
        found = itertools.starmap(self.settings, itertools.product(points, [None, *self.variants]))
        return list(dict.fromkeys((s.model.backbone, s.model.weights) for s in found))

    def _within(self, section: str) -> Space:
        return Space({name: d for name, d in self.space.dimensions.items() if within(name, section)})

    def _check_variants(self) -> None:
        fields = trial_fields(self.study)
        for variant, changes in self.variants.items():
            _check_name("variants", variant)
            if variant in self.controls:
                raise InputError(f"variants.{variant}: a control has this name; give the variant another")
            for name in changes:
                if name not in fields:
                    raise InputError(f"variants.{variant}.{name}: {unknown_field(name, fields)}")
                if within(name, "data"):
                    raise InputError(
                        f"variants.{variant}.{name}: rows are compared on one data set; use space"
                    )
                list(self.extremes(name.partition(".")[0]))  # any point may turn out to be the best


def _study_name(raw: dict[str, Any]) -> Any:
    swept = space.get("study") if isinstance(space := raw.get("space"), dict) else None
    names = swept if isinstance(swept, list) and swept else [swept or raw.get("study", "hdcnn")]
    if any(name != names[0] for name in names):
        raise InputError("space.study: a sweep is one study; write two sweeps, which will share their stages")
    return names[0]


def _resolved(study: Study, written: Tree, recipes: Recipes, prefix: str = "") -> Settings:
    params = _params(study, written.get("params", {}), prefix)
    tree = with_defaults(written, validate(Settings, written, prefix), recipes, study)
    settings = Settings.model_validate(tree | {"params": params})
    try:
        study.check_settings(settings)
    except InputError as error:
        raise InputError(f"{prefix}{error}") from None
    return settings


def _params(study: Study, written: Tree, prefix: str) -> Tree:
    """Values that break only a rule across fields are kept as they are. Their trial will be infeasible."""
    try:
        return study.Params.model_validate(written).model_dump(mode="json")
    except ValidationError as error:
        if isinstance(written, dict) and not any(finding["loc"] for finding in error.errors()):
            return written
    return validate(study.Params, written, f"{prefix}params.").model_dump(mode="json")


def _check_name(field: str, name: str) -> None:
    if not NAME.fullmatch(name):
        raise InputError(
            f"{field}: {name!r} is not allowed; give a name of at most 100 letters, digits, "
            "'.', '_' and '-', starting with a letter or digit"
        )
