"""An axis: its ticks, and a function that places a value between 0 and 1."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sweeps.engine.metric import Metric

TICKS, NAMED_TICKS = 6, 12
MARGIN = 0.06
"""The empty share of an axis at each end."""
LOG_RATIO = 20
"""A cost whose values differ by more than this factor gets a log scale."""


@dataclass(frozen=True)
class Axis:
    title: str
    place: Callable[[Any], float]
    ticks: list[tuple[float, str]]

    @classmethod
    def of_names(cls, title: str, names: Sequence[str]) -> Self:
        places = {name: (index + 0.5) / len(names) for index, name in enumerate(names)}
        shown = names[:: math.ceil(len(names) / NAMED_TICKS)]
        return cls(title, places.__getitem__, [(places[name], name) for name in shown])

    @classmethod
    def of_numbers(
        cls,
        title: str,
        values: Collection[float],
        show: Callable[[float], str] = "{:g}".format,
        log: bool = False,
        integer: bool = False,
    ) -> Self:
        scale: Callable[[float], float] = math.log10 if log else float
        low, high = scale(min(values)), scale(max(values))
        spare = MARGIN * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
        low, high = low - spare, high + spare

        def place(value: float) -> float:
            return (scale(value) - low) / (high - low)

        ticks = _ticks(10**low, 10**high, log, integer) if log else _ticks(low, high, log, integer)
        # A format with few digits gives close ticks the same label.
        labels = {show(tick): place(tick) for tick in ticks if tick >= min(0, *values)}
        return cls(title, place, [(at, label) for label, at in labels.items()])

    @classmethod
    def of_metric(cls, metric: Metric, values: Collection[float]) -> Self:
        if metric.limits == (0, 100):
            return cls.of_numbers(metric.title, values, "{:g}%".format)
        log = not metric.split and max(values) > LOG_RATIO * min(values) > 0
        return cls.of_numbers(metric.title, values, metric.format, log, metric.integer)

    @classmethod
    def without_outliers(cls, metric: Metric, values: Collection[float], kept: Iterable[float]) -> Self:
        """Return an axis that holds all of `kept`, but no score so bad that it would squash the others."""
        if not metric.split:
            return cls.of_metric(metric, [*kept, *values])
        first, third = np.percentile([metric.loss(value) for value in values], [25, 75])
        span = metric.limits[1] - metric.limits[0]
        fence = third + 3 * max(third - first, span / 100 if math.isfinite(span) else abs(third) / 20)
        return cls.of_metric(metric, [*kept, *(value for value in values if metric.loss(value) <= fence)])


def _ticks(low: float, high: float, log: bool, integer: bool) -> list[float]:
    from matplotlib.ticker import LogLocator, MaxNLocator  # every command imports this module

    locator = (
        LogLocator(subs=(1, 3) if high < 1000 * low else (1,), numticks=TICKS)
        if log and high > 10 * low
        else MaxNLocator(TICKS, steps=[1, 2, 5, 10], integer=integer, min_n_ticks=1)
    )
    return [
        round(tick) if integer else float(tick)
        for tick in locator.tick_values(low, high)
        if low <= tick <= high
    ]
