"""A sweep's plan: its trials, its stages, and the time and disk that the missing ones would take."""

from collections.abc import Mapping
from dataclasses import dataclass
from typing import Any

from sweeps.config.sweep import Sweep
from sweeps.engine.home import Home
from sweeps.engine.store import stage_of
from sweeps.plan import remarks, timeline
from sweeps.plan.dry_run import DryRun, dry_run
from sweeps.plan.misses import Miss, misses
from sweeps.plan.paces import Workers, measure
from sweeps.stages.specs import VERSIONS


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
    """Of the whole command. Null if nothing could be timed."""
    bytes: int
    workers: int
    hardware: str
    misses: list[Miss]
    assumptions: list[str]
    warnings: list[str]


def make_plan(sweep: Sweep, home: Home, workers: Workers) -> Plan:
    rehearsal = dry_run(sweep, home, workers.device)
    missing = rehearsal.runner.missing
    paces = measure([item for stage in missing.values() for item in stage.work], workers)
    seconds = timeline.stage_seconds(missing, paces)
    ends = timeline.ends(missing, seconds, workers.count)
    if (budget := sweep.search.budget) and (limit := timeline.trials_within(budget, missing, ends)):
        rehearsal = dry_run(sweep, home, workers.device, limit)
        seconds = timeline.stage_seconds(missing := rehearsal.runner.missing, paces)
        ends = timeline.ends(missing, seconds, workers.count)
    stages, wall = _stages(rehearsal, seconds), max(ends.values(), default=0)
    if rehearsal.to_run or rehearsal.concluding:
        wall += timeline.overhead(len(rehearsal.to_run))
    size = sum(count.bytes for count in stages.values())
    warnings = [*remarks.warnings(rehearsal), *(f"a timed step failed: {c}" for c in set(paces.failures))]
    if size > (room := home.root.room()):
        warnings.append(f"the home has room for only {room / size:.0%} of this; see hdsweep gc")
    return Plan(
        name=sweep.name,
        sampler=sweep.sampler,
        trials=_trials(rehearsal),
        stages=stages,
        seconds=None if paces.failures and not paces.timed else wall,
        bytes=size,
        workers=workers.count,
        hardware=paces.hardware,
        misses=misses(missing.values(), rehearsal.store),
        assumptions=[*remarks.assumptions(rehearsal), *remarks.untimed(rehearsal, paces)],
        warnings=warnings,
    )


def _stages(rehearsal: DryRun, seconds: Mapping[str, float]) -> dict[str, PlannedStages]:
    runner, stages = rehearsal.runner, {stage: PlannedStages() for stage in VERSIONS}
    used = {key for trial in rehearsal.trials for key in trial.record.stages}
    for key in (used | runner.stored.keys()) - runner.missing.keys():
        stages[stage_of(key)].stored += 1
    for key, stage in runner.missing.items():
        count, made = stages[stage_of(key)], stage.artifact
        count.build += 1
        count.seconds += seconds[key]
        count.bytes += made.size + sum(part.size for part in made.parts.values())
        count.bytes += 2 * len(made.model_dump_json())  # its manifest and its pin
    return {stage: count for stage, count in stages.items() if count.build or count.stored}


def _trials(rehearsal: DryRun) -> list[PlannedTrial]:
    planned = []
    for trial in rehearsal.trials:
        outcome, new = trial.record.outcome, trial.record.trial in rehearsal.to_run
        state = "done" if not new else "to screen" if outcome.screened_out else "to run"
        state = "infeasible" if outcome.state == "infeasible" else state
        planned.append(PlannedTrial(trial.point, trial.record.variant, state))
    return planned
