"""Every trial of a sweep, as a row of a table and as a line in parallel coordinates."""

from collections import Counter
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple, Self

from sweeps.engine.metric import Metric
from sweeps.report.axes import Axis
from sweeps.report.fields import Field
from sweeps.results.records import Trial

SHADES = 5
"""The number of `shade` classes in the style sheet, from the best trials to the worst."""
MAX_CAUSES = 8


class Column(NamedTuple):
    title: str
    format: Callable[[float], str]
    value: Callable[[Trial], float | None]

    @classmethod
    def of(cls, metric: Metric) -> Self:
        return cls(metric.title, metric.format, lambda trial: trial.record.metrics.get(metric.name))


class Line(NamedTuple):
    trial: int
    shade: int
    places: list[float]
    """Between 0 and 1, on each axis."""


@dataclass(frozen=True)
class Table:
    trials: Sequence[Trial]
    """From the best."""
    fields: Sequence[Field]
    """The swept fields, whose trials are in the same order."""
    columns: Sequence[Column]
    metrics: Sequence[Metric]
    """Those that get a parallel axis. Every complete trial has them."""

    @cached_property
    def parallel(self) -> tuple[list[Axis], list[Line]]:
        """The axes and the lines, with the best drawn last. Both are empty if no field varies."""
        if not (varied := [field for field in self.fields if len(field.levels) > 1]):
            return [], []
        trials, metrics = varied[0].trials, self.metrics[::-1]
        axes = [field.axis for field in varied]
        axes += [Axis.of_metric(m, [t.record.outcome.metrics[m.name] for t in trials]) for m in metrics]
        lines = []
        for rank, trial in enumerate(trials):
            values = [
                *(f.value(trial) for f in varied),
                *(trial.record.outcome.metrics[m.name] for m in metrics),
            ]
            places = [axis.place(value) for axis, value in zip(axes, values, strict=True)]
            lines.append(Line(trial.record.trial, int(SHADES * (rank / len(trials)) ** 0.5), places))
        return axes, lines[::-1]

    @property
    def states(self) -> list[tuple[str, int]]:
        return Counter[str](trial.record.outcome.state for trial in self.trials).most_common()

    @property
    def causes(self) -> list[tuple[tuple[str, str], int]]:
        """The commonest pairs of a state and its cause, with their counts."""
        outcomes = (trial.record.outcome for trial in self.trials)
        return Counter((str(o.state), o.cause) for o in outcomes if o.cause).most_common(MAX_CAUSES)


def best_first(trials: Sequence[Trial], metrics: Sequence[Metric]) -> list[Trial]:
    """Return all the trials, sorted by these metrics in turn. Those without a value come last."""
    return sorted(
        trials,
        key=lambda t: ([m.loss(t.record.outcome.metrics.get(m.name)) for m in metrics], t.record.trial),
    )
