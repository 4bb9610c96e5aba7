"""Every trial of a sweep: as a row, and as a line across parallel axes."""

import math
from collections import Counter
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Self

from sweeps.config.metrics import COSTS
from sweeps.config.sweep import Sweep
from sweeps.report.axes import Axis
from sweeps.report.fields import Field, swept_fields, varied_fields
from sweeps.results.records import Trial

SHADES = 5
"""Classes of the style sheet, from the best trials to the worst."""
CAUSES_SHOWN = 8


@dataclass(frozen=True)
class Line:
    trial: int
    shade: int
    places: list[float]


@dataclass(frozen=True)
class Table:
    fields: list[Field]
    trials: list[Trial]
    """From the best by the first objective."""
    axes: list[Axis]
    lines: list[Line]
    """From the worst, so that the best are drawn on top."""

    @classmethod
    def of(cls, sweep: Sweep, trials: Sequence[Trial]) -> Self:
        objectives = (f"val_{sweep.search.kind}", *COSTS)
        order = dict.fromkeys([sweep.search.objectives[0], *objectives])
        ordered = sorted(
            trials,
            key=lambda t: ([t.record.outcome.metrics.get(m, math.inf) for m in order], t.record.trial),
        )
        if not (varied := varied_fields(sweep, ordered)):
            return cls(swept_fields(sweep, ordered), ordered, [], [])
        drawn, metrics = varied[0].trials, objectives[::-1]
        axes = [field.axis for field in varied]
        axes += [Axis.of_metric(name, [t.record.outcome.metrics[name] for t in drawn]) for name in metrics]
        lines = []
        for place, trial in enumerate(drawn):
            values = [*(f.value(trial) for f in varied), *(trial.record.outcome.metrics[m] for m in metrics)]
            places = [axis.place(value) for axis, value in zip(axes, values, strict=True)]
            lines.append(Line(trial.record.trial, int(SHADES * (place / len(drawn)) ** 0.5), places))
        return cls(swept_fields(sweep, ordered), ordered, axes, lines[::-1])

    @property
    def states(self) -> list[tuple[str, int]]:
        return Counter[str](trial.record.outcome.state for trial in self.trials).most_common()

    @property
    def causes(self) -> list[tuple[tuple[str, str], int]]:
        outcomes = (trial.record.outcome for trial in self.trials)
        return Counter((str(o.state), o.cause) for o in outcomes if o.cause).most_common(CAUSES_SHOWN)
