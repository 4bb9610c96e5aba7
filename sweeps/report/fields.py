"""Swept fields, as labels and as axes."""

import statistics
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from sweeps.config.space import Choices
from sweeps.config.sweep import Sweep
from sweeps.dotted import brief, short_names, within
from sweeps.report.axes import Axis
from sweeps.results.records import Trial

SYMBOLS = {"gamma": "γ", "beta": "β", "finetune.lambda": "λ"}
NULLS = {"hierarchy": "flat", "hierarchy.gamma": "disjoint", "gating.beta": "ungated"}
"""What null means, where that is not simply none."""
MOST_LEVELS = 12
"""A number that takes more values than this is drawn on a scale."""


@dataclass(frozen=True)
class Field:
    name: str
    sweep: Sweep
    trials: Sequence[Trial]
    """Complete trials of the search, over which it varies."""

    @cached_property
    def title(self) -> str:
        [short] = short_names([self.name])
        return SYMBOLS.get(short, short)

    def label(self, trial: Trial) -> str:
        value, dimension = trial.point[self.name], self.sweep.space.dimensions[self.name]
        if isinstance(value, dict) and isinstance(dimension, Choices):
            # A variant has the whole section, of which only the swept fields are of interest.
            swept = {name for choice in dimension.values for name in choice or ()}
            value = {name: inner for name, inner in value.items() if name in swept and inner is not None}
        return NULLS.get(self.name, "none") if value is None else brief(value) or "default"

    @cached_property
    def is_scale(self) -> bool:
        values = [trial.point[self.name] for trial in self.trials]
        return all(isinstance(value, int | float) for value in values) and len(set(values)) > MOST_LEVELS

    def value(self, trial: Trial) -> Any:
        """As its axis takes it."""
        return trial.point[self.name] if self.is_scale else self.label(trial)

    @cached_property
    def levels(self) -> dict[Any, list[Trial]]:
        """The trials at each of its values, in the order of its axis."""
        found: dict[Any, list[Trial]] = {}
        for trial in self.trials:
            found.setdefault(self.value(trial), []).append(trial)
        return dict(sorted(found.items(), key=lambda level: self._place(level[1])))

    @cached_property
    def axis(self) -> Axis:
        if not self.is_scale:
            return Axis.of_names(self.title, list(self.levels))
        log = getattr(self.sweep.space.dimensions[self.name], "log", False)
        return Axis.of_numbers(self.title, self.levels, "{:.4g}".format, log)

    def _place(self, trials: Sequence[Trial]) -> tuple[float, str]:
        value = trials[0].point[self.name]
        if within(self.name, "pq"):  # from the least compressed to the most
            return -statistics.median(t.record.outcome.metrics["model_bytes"] for t in trials), ""
        if value is None:  # no gate is the limit of a large β
            return float("inf" if within(self.name, "gating") else "-inf"), ""
        return (value, "") if isinstance(value, int | float) else (float("inf"), self.label(trials[0]))


def swept_fields(sweep: Sweep, trials: Sequence[Trial]) -> list[Field]:
    searched = [t for t in trials if t.record.outcome.state == "complete" and not t.record.variant]
    return [Field(name, sweep, searched) for name in sweep.space.dimensions]


def varied_fields(sweep: Sweep, trials: Sequence[Trial]) -> list[Field]:
    return [field for field in swept_fields(sweep, trials) if len(field.levels) > 1]
