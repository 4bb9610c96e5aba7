"""A swept field, with its labels and its axis."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import Any, Self

from sweeps.config.space import Choices
from sweeps.config.sweep import Sweep
from sweeps.dotted import brief, short_names
from sweeps.report.axes import Axis
from sweeps.results.records import Trial

MAX_LEVELS = 12
"""A number that takes more values than this is drawn on a continuous axis."""


@dataclass(frozen=True)
class Field:
    """A study may subclass it to give its fields other titles, labels or orders."""

    name: str
    sweep: Sweep
    trials: Sequence[Trial]
    """The complete trials of the search, without variants and controls."""

    @classmethod
    def swept(cls, sweep: Sweep, trials: Sequence[Trial]) -> list[Self]:
        searched = [t for t in trials if t.record.outcome.state == "complete" and not t.record.variant]
        return [cls(name, sweep, searched) for name in sweep.space.dimensions]

    @classmethod
    def varied(cls, sweep: Sweep, trials: Sequence[Trial]) -> list[Self]:
        """Return the swept fields that have more than one value among the complete trials."""
        return [field for field in cls.swept(sweep, trials) if len(field.levels) > 1]

    @cached_property
    def title(self) -> str:
        name = self.name.removeprefix("params.")
        [short] = short_names([self.name if name in self.sweep.space.dimensions else name])
        return short

    @property
    def long_title(self) -> str:
        """Its name in the title of a chart."""
        return self.title

    @property
    def none_label(self) -> str:
        return "none"

    def label(self, trial: Trial) -> str:
        value, dimension = trial.value(self.name), self.sweep.space.dimensions[self.name]
        if isinstance(value, dict) and isinstance(dimension, Choices):
            # A variant has the whole section, of which only the swept fields are of interest.
            swept = {name for choice in dimension.values if isinstance(choice, dict) for name in choice}
            value = {name: inner for name, inner in value.items() if name in swept and inner is not None}
        return self.none_label if value is None else brief(value) or "default"

    @cached_property
    def is_continuous(self) -> bool:
        values = [trial.value(self.name) for trial in self.trials]
        return all(isinstance(value, int | float) for value in values) and len(set(values)) > MAX_LEVELS

    def value(self, trial: Trial) -> Any:
        """Return the trial's value as the axis takes it: a number or a label."""
        return trial.value(self.name) if self.is_continuous else self.label(trial)

    @cached_property
    def levels(self) -> dict[Any, list[Trial]]:
        """The trials at each value, in the order of the axis."""
        found: dict[Any, list[Trial]] = {}
        for trial in self.trials:
            found.setdefault(self.value(trial), []).append(trial)
        return dict(sorted(found.items(), key=lambda level: self.sort_key(level[1])))

    @cached_property
    def axis(self) -> Axis:
        if not self.is_continuous:
            return Axis.of_names(self.title, list(self.levels))
        log = getattr(self.sweep.space.dimensions[self.name], "log", False)
        return Axis.of_numbers(self.title, self.levels, "{:.4g}".format, log)

    def sort_key(self, trials: Sequence[Trial]) -> tuple[float, str]:
        """Return the position of these trials' value on the axis: None, then numbers, then text."""
        if (value := trials[0].value(self.name)) is None:
            return -math.inf, ""
        return (value, "") if isinstance(value, int | float) else (math.inf, self.label(trials[0]))
