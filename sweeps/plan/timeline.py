"""When each missing stage would end."""

from collections.abc import Mapping

from sweeps.plan.dry_runner import Missing

START_SECONDS = 20
"""For Ray and its first worker to start and leave. It is assumed: measuring it would take as long."""
STAGE_SECONDS = 0.05
"""For handing it to a worker, and storing it."""
TRIAL_SECONDS = 0.1
"""For proposing a trial, and recording it."""


def ends(missing: Mapping[str, Missing], seconds: Mapping[str, float], workers: int) -> dict[str, float]:
    """Return when each stage ends. It waits for its inputs, the phase before, and a free worker."""
    found: dict[str, float] = {}
    free, phase = [0.0], None
    for key, stage in missing.items():
        if stage.phase != phase:
            free, phase = [max(free)] * (1 if stage.phase == "preparation" else workers), stage.phase
        ready = max((found.get(before, 0) for before in stage.after), default=0)
        # Of those that are free by then, the last to become so: an idler one can take a later stage.
        worker = min(range(len(free)), key=lambda n: (max(free[n], ready), -free[n]))
        free[worker] = found[key] = max(free[worker], ready) + seconds[key]
    return found


def overhead(trials: int) -> float:
    return START_SECONDS + TRIAL_SECONDS * trials


def trials_within(budget: float, missing: Mapping[str, Missing], found: Mapping[str, float]) -> int | None:
    """Return how many trials start before the budget is spent, or None if all of them do."""
    searched = ((stage.trials, found[key]) for key, stage in missing.items() if stage.phase == "search")
    return next((trials for trials, end in searched if overhead(trials) + end > budget), None)
