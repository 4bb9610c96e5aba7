"""The time that a running sweep has left: a dry run of the rest, at the pace of the stages so far."""

from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Self

from sweeps.config.sweep import Sweep
from sweeps.engine.estimate import Estimate
from sweeps.engine.home import Home
from sweeps.engine.sampler import Suggestion
from sweeps.engine.store import Artifact, stage_of
from sweeps.plan import timeline
from sweeps.plan.dry_run import DryRun, Simulator
from sweeps.plan.dry_runner import Missing
from sweeps.run.progress import Running
from sweeps.run.sweep_run import SweepRun
from sweeps.sources.data import Subset


@dataclass(frozen=True)
class Snapshot:
    """What a run has done that its records do not show yet."""

    built: list[Artifact]
    """The stages that it has built since the last snapshot."""
    running: Sequence[Running]
    open: list[Suggestion]
    """The trials that it has started and not finished."""
    finished: int

    @classmethod
    def of(cls, run: SweepRun, running: Sequence[Running], known: int) -> Self:
        """Return the snapshot, without the first `known` of the run's built stages."""
        started = [Suggestion(p.point, p.job.screening) for p in list(run.open.values())]
        return cls(run.built[known:], running, started, run.finished)


class TimeEstimator:
    def __init__(self, sweep: Sweep, subsets: Sequence[Subset], home: Home, device: str) -> None:
        self._simulator = Simulator(sweep, subsets, home, device)
        self._stages = {stage.name: stage for stage in sweep.study.stages}
        self._dry_run: DryRun | None = None
        self._trials = (0, 0)
        self._samples: dict[str, list[tuple[float, float]]] = defaultdict(list)
        """For each kind of stage, the load and the seconds of those that this run has built."""
        self._workers = 1

    def estimate(self, snapshot: Snapshot) -> float | None:
        """Return the seconds left, or None while some stage's pace is unknown."""
        dry_run, running = self._current_dry_run(snapshot), snapshot.running
        under_way = {stage.key: stage for stage in running}
        samples = {name: list(found) for name, found in self._samples.items()}
        for key, stage in under_way.items():
            if stage.done and key in dry_run.missing:
                load = _load(dry_run.missing[key].estimate) * stage.done / stage.total
                samples.setdefault(stage_of(key), []).append((load, stage.seconds))
        paces = {name: _pace(found) for name, found in samples.items()}
        any_pace = _pace([sample for found in samples.values() for sample in found])

        def seconds(key: str, stage: Missing) -> float | None:
            if key in under_way and under_way[key].done:
                return under_way[key].seconds_left
            if not stage.estimate:  # the first of its kind may show its pace as it runs
                rivals = (r for r in running if r.done and stage_of(r.key) == stage_of(key))
                return next((rival.seconds + rival.seconds_left for rival in rivals), None)
            load, pace = _load(stage.estimate), paces.get(stage_of(key)) or any_pace
            return (
                None if load and not pace else timeline.STAGE_SECONDS + stage.estimate.seconds + load * pace
            )

        known = {key: s for key, stage in dry_run.missing.items() if (s := seconds(key, stage)) is not None}
        if len(known) < len(dry_run.missing):
            return None
        self._workers = max(self._workers, len(running))
        ends = timeline.ends(dry_run.missing, known, self._workers)
        return max(ends.values(), default=0) + timeline.TRIAL_SECONDS * len(dry_run.to_run)

    def _current_dry_run(self, snapshot: Snapshot) -> DryRun:
        trials = snapshot.finished, len(snapshot.open)
        if not self._dry_run or snapshot.built or trials != self._trials:
            self._dry_run, self._trials = self._simulator.run(running=snapshot.open), trials
            for artifact in snapshot.built:
                self._add_sample(artifact)
        return self._dry_run

    def _add_sample(self, artifact: Artifact) -> None:
        runner, name = self._simulator.runner, stage_of(artifact.key)
        if artifact.state == "complete" and name in self._stages:
            runner.note(artifact)
            with suppress(KeyError):  # it read a stored stage that no remaining trial needs
                estimate = (
                    self._stages[name].model_validate(artifact.spec).estimate(runner.context(artifact.inputs))
                )
                self._samples[name].append((_load(estimate), artifact.seconds))


def _load(estimate: Estimate | None) -> float:
    return sum(task.load * times for task, times in estimate.work) if estimate else 0


def _pace(samples: Sequence[tuple[float, float]]) -> float:
    """Return the seconds per unit of load, or 0 if no sample has a load."""
    load = sum(load for load, _ in samples)
    return load and sum(seconds for own, seconds in samples if own) / load
