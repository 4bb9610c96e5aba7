"""How much of a metric's variation over the trials each swept field accounts for."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.report.fields import Field

BINS = 5
"""A range is cut into this many parts, with as many trials in each."""


def importance(fields: Sequence[Field], objectives: Sequence[str]) -> dict[str, list[float]]:
    """By the field's title, a share for an error and each cost. Empty where there is too little to go on."""
    if len(fields) < 2:
        return {}
    metrics = np.array([[t.record.outcome.metrics[name] for name in objectives] for t in fields[0].trials])
    metrics = np.column_stack([metrics[:, 0], np.log1p(metrics[:, 1:])])  # costs multiply
    found = shares([_codes(field) for field in fields], metrics)
    rows = zip((field.title for field in fields), found.tolist(), strict=False)
    return dict(sorted(rows, key=lambda row: -row[1][0]))


def shares(codes: Sequence[NDArray[Any]], metrics: NDArray[Any]) -> NDArray[Any]:
    """(fields, metrics), from each field's level in each trial and the trials' metrics (trials, metrics).

    A share is what an additive fit loses without that field, less what any field with as many levels would
    explain by chance. On a grid it is the main effect of an analysis of variance (ε²). Where a sampler has
    moved two fields together, neither is credited with the other's effect.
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
    if field.is_scale:
        return np.digitize(values, np.quantile(values, np.arange(1, BINS) / BINS))
    return values
