"""When each missing stage would end."""

from collections.abc import Mapping

from sweeps.plan.dry_runner import Missing
from sweeps.plan.paces import Paces
from sweeps.stages.estimates.guesses import SECONDS_A_TRIAL

START_SECONDS = 20
"""For Ray and its first worker to start and leave. It is assumed: measuring it would take as long."""
SECONDS_A_STAGE = 0.05
"""For handing it to a worker, and storing it."""


def stage_seconds(missing: Mapping[str, Missing], paces: Paces) -> dict[str, float]:
    return {
        key: SECONDS_A_STAGE + stage.artifact.seconds + sum(n * paces.seconds(task) for task, n in stage.work)
        for key, stage in missing.items()
    }


def ends(missing: Mapping[str, Missing], seconds: Mapping[str, float], workers: int) -> dict[str, float]:
    """Each goes to the worker that can start it first, and waits for its inputs and for the phase before."""
    found: dict[str, float] = {}
    free, phase = [0.0], None
    for key, stage in missing.items():
        if stage.phase != phase:
            free, phase = [max(free)] * (1 if stage.phase == "preparation" else workers), stage.phase
        ready = max((found[before] for before in stage.after), default=0)
        # Of those that are free by then, the last to become so: an idler one can take a later stage.
        worker = min(range(len(free)), key=lambda n: (max(free[n], ready), -free[n]))
        free[worker] = found[key] = max(free[worker], ready) + seconds[key]
    return found


def overhead(trials: int) -> float:
    return START_SECONDS + SECONDS_A_TRIAL * trials


def trials_within(budget: float, missing: Mapping[str, Missing], found: Mapping[str, float]) -> int | None:
    """How many the search starts, up to the one that passes the budget. Null if none does."""
    searched = ((stage.trials, found[key]) for key, stage in missing.items() if stage.phase == "search")
    return next((trials for trials, end in searched if overhead(trials) + end > budget), None)
