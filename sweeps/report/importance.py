"""How much of a metric's variation over the trials each swept field accounts for."""

from collections.abc import Sequence
from typing import Any, NamedTuple

import numpy as np
from numpy.typing import NDArray

from sweeps.engine.metric import Metric
from sweeps.report.fields import Field

BINS = 5
"""A continuous field is cut into this many quantile bins."""


class Importance(NamedTuple):
    metrics: Sequence[Metric]
    rows: list[tuple[str, list[float]]]
    """Each field's title and its share of each metric's variance, from the largest share of the first."""


def importance(fields: Sequence[Field], metrics: Sequence[Metric]) -> Importance | None:
    """Return the importance of these fields, or None if there are too few fields or trials to tell."""
    if len(fields) < 2 or not metrics:
        return None
    values = np.array([[t.record.outcome.metrics[m.name] for m in metrics] for t in fields[0].trials], float)
    counts = np.array([metric.integer for metric in metrics]) & (values >= 0).all(axis=0)
    values[:, counts] = np.log1p(values[:, counts])  # fields multiply a count, such as the operations
    found = shares([_codes(field) for field in fields], values).tolist()
    rows = sorted(zip((field.title for field in fields), found, strict=False), key=lambda row: -row[1][0])
    return Importance(metrics, rows) if rows else None


def shares(codes: Sequence[NDArray[Any]], metrics: NDArray[Any]) -> NDArray[Any]:
    """Return the share of each metric's variance that each field explains, with shape (fields, metrics).

    A share is what an additive fit loses without that field, less what any field with as many levels would
    explain by chance. On a grid it is the main effect of an analysis of variance (ε²). Where a sampler has
    moved two fields together, neither is credited with the other's effect.

    Args:
        codes: For each field, its level in each trial.
        metrics: The trials' metrics, with shape (trials, metrics).
    """
    centred = metrics - metrics.mean(axis=0)
    columns = [levels[:, None] == np.unique(levels) for levels in codes]

    def fit(blocks: Sequence[NDArray[Any]]) -> tuple[NDArray[Any], int]:
        design = np.hstack(blocks).astype(float)
        weights, _, rank, _ = np.linalg.lstsq(design, centred)
        return ((centred - design @ weights) ** 2).sum(axis=0), int(rank)

    residual, rank = fit(columns)
    if rank >= len(metrics):
        return np.empty((0, metrics.shape[1]))
    noise = residual / (len(metrics) - rank)
    without = (fit(columns[:n] + columns[n + 1 :]) for n in range(len(columns)))
    explained = np.array([loss - residual - (rank - smaller) * noise for loss, smaller in without])
    total = np.where(np.ptp(metrics, axis=0) > 0, (centred**2).sum(axis=0), np.inf)
    return np.asarray(explained / total).clip(0, 1)


def _codes(field: Field) -> NDArray[Any]:
    values = np.array([field.value(trial) for trial in field.trials])
    if field.is_continuous:
        return np.digitize(values, np.quantile(values, np.arange(1, BINS) / BINS))
    return values
