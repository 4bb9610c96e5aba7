"""The `search` section of a sweep file, and what its objectives mean for ranking."""

import re
from collections.abc import Iterable, Mapping
from typing import Annotated, Any, ClassVar

from pydantic import BeforeValidator, Field, field_validator

from sweeps.config.metrics import COSTS, ERRORS, METRICS
from sweeps.config.settings import MAX_HEAD_DEPTH, Count, HeadWidth, Number, Positive, Seed, as_list
from sweeps.engine.frozen import FrozenModel
from sweeps.engine.metric import Metric, metric_table

MAX_TRIALS = 10_000
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}


def _seconds(value: Any) -> Any:
    if not isinstance(value, str) or value.isdecimal():
        return value
    part = r"(\d+(?:\.\d+)?) *(s|sec|seconds?|m|min|minutes?|h|hours?|d|days?) *"
    if not re.fullmatch(f"({part})+", value := value.strip().lower()):
        raise ValueError("give a time such as 90s, 30m, 1h30m or 2d")
    return sum(float(number) * UNITS[unit[0]] for number, unit in re.findall(part, value))


class EarlyStopping(FrozenModel):
    reduction: Annotated[Count, Field(ge=2)] = 3
    grace: Annotated[Number, Field(ge=0.001, le=0.5)] = 0.1


class ScreeningSettings(FrozenModel):
    share: Annotated[Positive, Field(le=1)] = 0.25
    keep: Count = 1
    images: Annotated[Count, Field(ge=12)] = 600
    """The size of the sample on which `steps` rank frozen backbones."""


class SearchSettings(FrozenModel):
    """Each study has a subclass, in which the names of its own metrics and samplers are the valid ones."""

    metrics: ClassVar[Mapping[str, Metric]] = metric_table(METRICS)

    sampler: str | None = None
    trials: Annotated[Count, Field(le=MAX_TRIALS)] | None = None
    budget: Annotated[
        Positive | None, BeforeValidator(_seconds, json_schema_input_type=float | str | None)
    ] = None
    """The seconds after which a run starts no more trials, or with `steps` the time for everything.

    It can be written as 90s, 30m, 1h30m or 2d.
    """
    objectives: tuple[str, ...] = ("val_error",)
    constraints: dict[str, Number] = Field(default_factory=dict)
    """The worst value that each of these metrics may have."""
    finalists: Count = 1
    seed: Seed = 0
    seeds: Annotated[Count, Field(le=100)] = 1
    folds: Annotated[Count, Field(le=20)] | None = None
    """None cross-validates frozen nets and `steps` where the validation split is small."""
    refit: bool | None = None
    """Train each finalist again on all images outside the test split. None does so after cross-validation."""
    per: Annotated[tuple[str, ...], BeforeValidator(as_list)] | None = None
    max_width: HeadWidth = 4096
    max_depth: Annotated[Count, Field(le=MAX_HEAD_DEPTH)] | None = None
    early_stopping: EarlyStopping | None = None
    screening: ScreeningSettings = ScreeningSettings()

    @field_validator("early_stopping", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {} if value is True or value in ("asha", "ASHA") else None if value is False else value

    @property
    def by_error_alone(self) -> bool:
        return self.objectives == ("val_error",) and not self.constraints

    @property
    def kind(self) -> str:
        """The metric that summaries show on both splits, without its `val_` or `test_`.

        It is the first error among the objectives and constraints, or else the study's own first.
        """
        names = (*self.objectives, *self.constraints, *self.metrics)
        kinds = [self.metrics[name].kind for name in names if self.metrics[name].split == "val"]
        return next((kind for kind in kinds if kind in ERRORS), kinds[0])

    @property
    def ranking_metrics(self) -> list[str]:
        """The metrics by which trials are ordered. Each breaks the ties of those before it."""
        names = (*self.objectives, f"val_{self.kind}", "val_error", *COSTS)
        return [name for name in dict.fromkeys(names) if name in self.metrics]

    @property
    def leading_metrics(self) -> list[str]:
        """What a summary shows first: the first objective, then `kind` on validation and on test."""
        return list(dict.fromkeys([self.objectives[0], f"val_{self.kind}", f"test_{self.kind}"]))

    def losses(self, values: Mapping[str, float], names: Iterable[str] | None = None) -> list[float]:
        """Return the objectives, or these metrics, with the signs that make lower better."""
        return [self.metrics[name].loss(values.get(name)) for name in names or self.objectives]

    def violations(self, values: Mapping[str, float]) -> dict[str, float]:
        """Return by how much each constraint is missed, relative to its limit. At most 0 if it is met."""
        return {
            name: (self.metrics[name].loss(values.get(name)) - self.metrics[name].loss(limit))
            / (abs(limit) or 1)
            for name, limit in self.constraints.items()
        }

    def allows(self, values: Mapping[str, float]) -> bool:
        """True if the values meet every constraint."""
        return all(violation <= 0 for violation in self.violations(values).values())

    def lacking(self, values: Mapping[str, float]) -> list[str]:
        """Return the objectives and constraints that have no value."""
        return [name for name in (*self.objectives, *self.constraints) if name not in values]
