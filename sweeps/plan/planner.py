"""A sweep's plan: its trials, its stages, and the time and disk that the missing ones would take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sweeps.config.sweep import Sweep
from sweeps.engine.home import Home
from sweeps.engine.store import stage_of
from sweeps.plan import remarks, timeline
from sweeps.plan.dry_run import DryRun, Simulator
from sweeps.plan.dry_runner import Missing
from sweeps.plan.misses import Miss, misses
from sweeps.plan.paces import Paces, Workers, measure
from sweeps.sources.data import open_subsets


@dataclass(frozen=True)
class PlannedTrial:
    point: dict[str, Any]
    variant: str | None
    state: str
    """`done`, `to run`, `to screen` or `infeasible`."""


@dataclass
class PlannedStages:
    build: int = 0
    stored: int = 0
    seconds: float = 0
    """Of those to build, on one worker."""
    bytes: int = 0


@dataclass(frozen=True)
class Plan:
    name: str
    sampler: str
    trials: list[PlannedTrial]
    stages: dict[str, PlannedStages]
    seconds: float | None
    """Of the whole command. None if it is unknown."""
    bytes: int
    workers: int
    hardware: str
    misses: list[Miss]
    assumptions: list[str]
    warnings: list[str]


def make_plan(sweep: Sweep, home: Home, workers: Workers) -> Plan:
    simulator = Simulator(
        sweep, open_subsets(sweep, home), home, workers.device, workers.count, workers.threads
    )
    run = simulator.run()
    paces = measure([item for stage in run.missing.values() for item in stage.work], workers)

    def schedule(run: DryRun) -> tuple[dict[str, float], dict[str, float]]:
        seconds = {key: _seconds(stage, paces) for key, stage in run.missing.items()}
        return seconds, timeline.ends(run.missing, seconds, workers.count)

    seconds, ends = schedule(run)
    if (
        (budget := sweep.search.budget)
        and not sweep.has_steps
        and (limit := timeline.trials_within(budget, run.missing, ends))
    ):
        seconds, ends = schedule(run := simulator.run(limit))
    is_known = (paces.timed or not paces.failures) and all(stage.estimate for stage in run.missing.values())
    stages, wall = _stages(run, seconds), max(ends.values(), default=0)
    if run.to_run or run.finalizing:
        wall += timeline.overhead(len(run.to_run))
    size = sum(count.bytes for count in stages.values())
    warnings = [*remarks.warnings(run), *(f"a timed step failed: {c}" for c in set(paces.failures))]
    if size > (room := home.root.room()):
        warnings.append(f"the home has room for only {room / size:.0%} of this; see hdsweep gc")
    return Plan(
        name=sweep.name,
        sampler=sweep.sampler,
        trials=_trials(run),
        stages=stages,
        seconds=wall if is_known else None,
        bytes=size,
        workers=workers.count,
        hardware=paces.hardware,
        misses=misses(run.missing.values(), run.store),
        assumptions=[*remarks.assumptions(run), *remarks.untimed(run, paces)],
        warnings=warnings,
    )


def _seconds(stage: Missing, paces: Paces) -> float:
    fixed = timeline.STAGE_SECONDS + (stage.estimate.seconds if stage.estimate else 0)
    return fixed + sum(times * paces.seconds(task) for task, times in stage.work)


def _stages(run: DryRun, seconds: Mapping[str, float]) -> dict[str, PlannedStages]:
    stages = {stage: PlannedStages() for stage in run.sweep.stage_names}
    used = {key for trial in run.trials for key in trial.record.stages}
    for key in (used | run.stored.keys()) - run.missing.keys():
        stages[stage_of(key)].stored += 1
    for key, stage in run.missing.items():
        count, made = stages[stage_of(key)], stage.artifact
        count.build += 1
        count.seconds += seconds[key]
        count.bytes += made.size + sum(part.size for part in made.parts.values())
        count.bytes += 2 * len(made.model_dump_json())  # its manifest and its pin
    return {stage: count for stage, count in stages.items() if count.build or count.stored}


def _trials(run: DryRun) -> list[PlannedTrial]:
    planned = []
    for trial in run.trials:
        outcome, new = trial.record.outcome, trial.record.trial in run.to_run
        state = "done" if not new else "to screen" if outcome.screened_out else "to run"
        state = "infeasible" if outcome.state == "infeasible" else state
        planned.append(
            PlannedTrial(
                {name: trial.value(name) for name in run.sweep.space.dimensions}, trial.record.variant, state
            )
        )
    return planned
