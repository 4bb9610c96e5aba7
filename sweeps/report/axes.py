"""Axes, which place a value between 0 and 1."""

import math
from collections.abc import Callable, Collection, Iterable, Sequence
from dataclasses import dataclass
from typing import Any, Self

import numpy as np

from sweeps.engine.metric import Metric

TICKS, NAMED_TICKS = 5, 12
MARGIN = 0.06
"""Of the values' span, at each end."""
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
        min_step: float = 0,
    ) -> Self:
        """Ticks are at least `min_step` apart."""
        scale: Callable[[float], float] = math.log10 if log else float
        low, high = scale(min(values)), scale(max(values))
        spare = MARGIN * (high - low if high - low > 1e-9 * abs(high) else abs(high) or 1)
        low, high = low - spare, high + spare

        def place(value: float) -> float:
            return (scale(value) - low) / (high - low)

        ticks = _powers(low, high) if log else _steps(low, high, min_step)
        return cls(title, place, [(place(tick), show(tick)) for tick in ticks if tick >= min(0, *values)])

    @classmethod
    def of_metric(cls, metric: Metric, values: Collection[float]) -> Self:
        if metric.limits == (0, 100):
            return cls.of_numbers(metric.title, values, "{:g}%".format)
        log = not metric.split and max(values) > LOG_RATIO * min(values) > 0
        # Costs are shown with few digits, so closer ticks would have equal labels.
        min_step = max(metric.integer, 0 if metric.split else max(values) / 100)
        return cls.of_numbers(metric.title, values, metric.format, log, min_step)

    @classmethod
    def without_outliers(cls, metric: Metric, values: Collection[float], kept: Iterable[float]) -> Self:
        """Return an axis that holds all of `kept`, but no score so bad that it would squash the others."""
        if not metric.split:
            return cls.of_metric(metric, [*kept, *values])
        first, third = np.percentile([metric.loss(value) for value in values], [25, 75])
        span = metric.limits[1] - metric.limits[0]
        fence = third + 3 * max(third - first, span / 100 if math.isfinite(span) else abs(third) / 20)
        return cls.of_metric(metric, [*kept, *(value for value in values if metric.loss(value) <= fence)])


def _steps(low: float, high: float, min_step: float = 0) -> list[float]:
    """Multiples of 1, 2 or 5 times a power of ten."""
    rough = max((high - low) / (TICKS + 1), min_step)
    power = 10.0 ** math.floor(math.log10(rough))
    step = next(power * factor for factor in (1, 2, 5, 10) if power * factor >= rough)
    return [n * step for n in range(math.ceil(low / step), math.floor(high / step) + 1)]


def _powers(low: float, high: float) -> list[float]:
    """Ticks between two logarithms."""
    if high - low < 1:
        return _steps(10**low, 10**high)
    factors = (1, 3) if high - low < 3 else (1,)
    exponents = range(math.floor(low), math.ceil(high), math.ceil((high - low) / (TICKS + 1)))
    return [f * 10.0**e for e in exponents for f in factors if low <= e + math.log10(f) <= high]
