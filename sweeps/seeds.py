"""What a finalist's seeds say together."""

import math
import statistics
from typing import Literal

from scipy.special import stdtrit

from sweeps.records import Record

Split = Literal["val", "test"]
SPLITS: tuple[Split, ...] = ("val", "test")
COLUMNS = [f"{split}_error_{figure}" for split in SPLITS for figure in ("mean", "low", "high")]


def seed_errors(record: Record, split: Split, seeds: int) -> list[float]:
    """Of those among its first `seeds` that completed."""
    outcomes = [record.outcome if split == "val" else record.final, *map(record.repeats.get, range(1, seeds))]
    return [o.metrics[f"{split}_error"] for o in outcomes if o and o.state == "complete"]


def margin(variance: float, freedom: float) -> float:
    """Half of the 95% interval of a figure whose variance was estimated with these degrees of freedom."""
    return float(stdtrit(freedom, 0.975)) * math.sqrt(variance) if variance else 0.0


def seed_metrics(record: Record, seeds: int) -> dict[str, float]:
    """The mean error over seeds, and the ends of its interval. Empty without a second seed."""
    found: dict[str, float] = {}
    for split in SPLITS:
        if (count := len(errors := seed_errors(record, split, seeds))) > 1:
            mean, half = statistics.fmean(errors), margin(statistics.variance(errors) / count, count - 1)
            figures = {"mean": mean, "low": max(0, mean - half), "high": min(100, mean + half)}
            found |= {f"{split}_error_{name}": value for name, value in figures.items()} | {"seeds": count}
    return found
