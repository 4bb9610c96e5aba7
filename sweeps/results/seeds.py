"""What a finalist's seeds say together."""

import itertools
import math
import statistics
from typing import Literal

from scipy.special import stdtrit

from sweeps.config.objectives import ERRORS
from sweeps.results.records import Record

Split = Literal["val", "test"]
SPLITS: tuple[Split, ...] = ("val", "test")
FIGURES = ("mean", "low", "high")
COLUMNS = [f"{split}_{kind}_{figure}" for kind in ERRORS for split in SPLITS for figure in FIGURES]


def seed_errors(record: Record, split: Split, seeds: int, kind: str = "error") -> list[float]:
    """Of those among its first `seeds` that completed."""
    outcomes = [record.outcome if split == "val" else record.final, *map(record.repeats.get, range(1, seeds))]
    return [o.metrics[f"{split}_{kind}"] for o in outcomes if o and o.state == "complete"]


def margin(variance: float, freedom: float) -> float:
    """Half of the 95% interval of a figure whose variance was estimated with these degrees of freedom."""
    return float(stdtrit(freedom, 0.975)) * math.sqrt(variance) if variance else 0.0


def seed_metrics(record: Record, seeds: int) -> dict[str, float]:
    """Each kind of error as a mean over seeds, with the ends of its interval. Empty without a second seed."""
    found: dict[str, float] = {}
    for split, kind in itertools.product(SPLITS, ERRORS):
        if (count := len(errors := seed_errors(record, split, seeds, kind))) > 1:
            mean, half = statistics.fmean(errors), margin(statistics.variance(errors) / count, count - 1)
            figures = {"mean": mean, "low": max(0, mean - half), "high": min(100, mean + half)}
            found |= {f"{split}_{kind}_{name}": value for name, value in figures.items()} | {"seeds": count}
    return found
