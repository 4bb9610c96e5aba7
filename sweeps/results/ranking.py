"""Which trials are the best."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np

from sweeps.config.objectives import ranking_metrics
from sweeps.config.settings import SearchSettings
from sweeps.dotted import canonical
from sweeps.results.records import Trial


def within_constraints(trial: Trial, search: SearchSettings) -> bool:
    outcome = trial.record.outcome
    limits = search.constraints.items()
    return outcome.state == "complete" and all(outcome.metrics[metric] <= limit for metric, limit in limits)


def rank(trials: Iterable[Trial], search: SearchSettings) -> list[Trial]:
    """Those within the constraints, by their objectives in order. The cheaper wins a tie; a control never."""
    order = ranking_metrics(search)
    return sorted(
        (trial for trial in trials if within_constraints(trial, search) and not trial.record.control),
        key=lambda t: (
            [t.record.outcome.metrics[m] for m in order],
            t.record.variant or "",
            canonical(t.point),
        ),
    )


def by_search(trials: Iterable[Trial]) -> dict[str, list[Trial]]:
    """Each search's trials, in the order given."""
    found: dict[str, list[Trial]] = {}
    for trial in trials:
        found.setdefault(trial.search, []).append(trial)
    return found


def finalists(trials: Collection[Trial], search: SearchSettings) -> list[Trial]:
    """The best of each search, and every variant and control."""
    searched = rank((trial for trial in trials if not trial.record.variant), search)
    named = [trial for trial in trials if trial.record.variant and trial.record.outcome.state == "complete"]
    return [trial for best in by_search(searched).values() for trial in best[: search.finalists]] + named


def pareto_front(ranked: Sequence[Trial], search: SearchSettings) -> list[Trial]:
    """In the order of `rank`, only an earlier trial can dominate a later one."""
    points = np.array([[trial.record.outcome.metrics[m] for m in search.objectives] for trial in ranked])
    front: list[int] = []
    for index, point in enumerate(points):
        if not ((points[front] <= point).all(axis=1) & (points[front] < point).any(axis=1)).any():
            front.append(index)
    return [ranked[index] for index in front]
