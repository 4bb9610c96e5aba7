"""A finalist's metrics over several seeds: means with 95% confidence intervals."""

import math
import statistics

from scipy.special import stdtrit

from sweeps.config.search_settings import SearchSettings
from sweeps.results.records import Record

FIGURES = ("mean", "low", "high")
"""The suffixes of a metric's columns."""


def seed_values(record: Record, metric: str, seeds: int) -> list[float]:
    """Return a metric's value for each of the first `seeds` seeds that completed."""
    first = record.final if metric.startswith("test_") else record.outcome
    outcomes = filter(None, [first, *map(record.repeats.get, range(1, seeds))])
    return [o.metrics[metric] for o in outcomes if o.state == "complete" and metric in o.metrics]


def margin(variance: float, freedom: float) -> float:
    """Return half the 95% interval of a value whose variance was estimated with these degrees of freedom."""
    return float(stdtrit(freedom, 0.975)) * math.sqrt(variance) if variance else 0.0


def seed_metrics(record: Record, search: SearchSettings) -> dict[str, float]:
    """Return the mean and the interval of each validation and test metric. Empty without a second seed."""
    found: dict[str, float] = {}
    for name, metric in search.metrics.items():
        if metric.split and (count := len(values := seed_values(record, name, search.seeds))) > 1:
            mean, half = statistics.fmean(values), margin(statistics.variance(values) / count, count - 1)
            figures = mean, max(metric.limits[0], mean - half), min(metric.limits[1], mean + half)
            found |= {f"{name}_{f}": v for f, v in zip(FIGURES, figures, strict=True)} | {"seeds": count}
    return found
