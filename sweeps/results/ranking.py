"""Which trials are the best."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from sweeps.config.search_settings import SearchSettings
from sweeps.dotted import canonical
from sweeps.results.records import Trial


def within_constraints(trial: Trial, search: SearchSettings) -> bool:
    outcome = trial.record.outcome
    return (
        outcome.state == "complete" and not search.lacking(outcome.metrics) and search.allows(outcome.metrics)
    )


def rank(trials: Iterable[Trial], search: SearchSettings) -> list[Trial]:
    """Return the trials that meet the constraints, best first, without controls. The cheaper wins a tie."""
    order = search.ranking_metrics
    return sorted(
        (trial for trial in trials if within_constraints(trial, search) and not trial.record.control),
        key=lambda t: (
            search.losses(t.record.outcome.metrics, order),
            t.record.variant or "",
            canonical(t.point),
        ),
    )


def leader(trials: Collection[Trial], search: SearchSettings) -> Trial | None:
    """Return the best trial within the constraints, or the best of all if none meets them."""
    free = search.model_copy(update={"constraints": {}})
    return next(iter(rank(trials, search) or rank(trials, free)), None)


def by_search(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    """Return each search's trials, in the order given."""
    found: dict[str, list[Trial]] = {}
    for trial in trials:
        found.setdefault(trial.search, []).append(trial)
    return found


def finalists(trials: Collection[Trial], search: SearchSettings) -> list[Trial]:
    """Return the best of each search, and every variant and control."""
    searched = rank((trial for trial in trials if not trial.record.variant), search)
    named = [trial for trial in trials if trial.record.variant and trial.record.outcome.state == "complete"]
    return [trial for best in by_search(searched).values() for trial in best[: search.finalists]] + named


def pareto_front(ranked: Sequence[Trial], search: SearchSettings) -> list[Trial]:
    """Return the non-dominated trials. In the order of `rank`, none can dominate an earlier one."""
    points = np.array([search.losses(trial.record.outcome.metrics) for trial in ranked])
    front: list[int] = []
    for index, point in enumerate(points):
        if not ((points[front] <= point).all(axis=1) & (points[front] < point).any(axis=1)).any():
            front.append(index)
    return [ranked[index] for index in front]
