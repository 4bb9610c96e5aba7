"""What a trial would take now: a dry run of its missing stages, at the pace of those that have been built."""

import math
import os
import time
from collections.abc import Hashable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cached_property

from sweeps.engine.estimate import Estimate, Task
from sweeps.engine.sampler import Suggestion
from sweeps.engine.store import stage_of
from sweeps.plan import timeline
from sweeps.plan.data import summarize_data
from sweeps.plan.dry_home import dry_home
from sweeps.plan.dry_runner import DryRunner
from sweeps.results.stored import StoredSweep
from sweeps.run.trial_job import TrialJob
from sweeps.search.budget import Cost
from sweeps.sources.data import Subset

SPEED = {"cuda": 2e13, "bf16": 2e11, "float32": 6e10}
"""Operations per second of a GPU, and of a core in each precision, until stages have shown their pace."""
UNTRIED = 1.25
"""A kind of work that has not run yet is taken to be this much slower than the rest."""
LEAST_LOAD = 0.5
"""In seconds at that speed. A shorter stage is mostly overhead, and shows no pace."""
LOADING_SECONDS = 6
"""What a backbone stage takes beyond this is its download."""
CLOSING_SECONDS = 8
"""For logging the model, drawing the report, and starting and ending the process."""


def assumed_speed(device: str, threads: int | None = None) -> float:
    """Return one worker's rough operations per second."""
    from hdcnn_core.device import cpu_has

    if device == "cuda":
        return SPEED["cuda"]
    cores = threads or min(8, os.process_cpu_count() or 1)
    return cores * SPEED["bf16" if cpu_has("avx512_bf16") else "float32"]


@dataclass
class TrialCosts:
    """The `Clock` of a run."""

    stored: StoredSweep
    subsets: Sequence[Subset]
    started: float
    device: str = "cpu"
    threads: int | None = None
    workers: int = 1
    _paces: dict[str, tuple[Hashable, float, float]] = field(default_factory=dict, init=False)
    """By a built stage's key: the family of its main task, its load and its seconds."""
    _seen: set[str] = field(default_factory=set, init=False)

    @property
    def elapsed(self) -> float:
        """Downloading weights does not count, or a slow network would leave no time to use them."""
        loaded = (stage.seconds for stage in self.stored.sources.built if stage_of(stage.key) == "backbone")
        return time.time() - self.started - sum(max(0, seconds - LOADING_SECONDS) for seconds in loaded)

    def use_workers(self, count: int, device: str, threads: int) -> None:
        self.workers, self.device, self.threads = count, device, threads

    def cost(self, suggestion: Suggestion, alone: bool = True) -> Cost:
        settings, study = self.stored.sweep.settings(suggestion.point), self.stored.sweep.study
        job, runner = (
            TrialJob(settings, self.stored.sources.of(settings), suggestion.screening),
            self.runner.fork(),
        )
        if (backbone := job.inputs.backbone) and backbone.cause:  # it could not be downloaded
            return Cost(math.inf, 0)
        runner.phase = "search"
        if job.run(runner).state == "complete" and not suggestion.screening:
            runner.phase = "finalists"
            if study.needs_timing([test := job.test(runner)]):
                study.time([(job.context(runner), test)])
        self._learn(runner)
        missing = {key: stage for key, stage in runner.missing.items() if key not in self.runner.missing}
        ends = timeline.ends(
            missing,
            {key: self.seconds(s.estimate) for key, s in missing.items()},
            self.workers if alone else 1,
        )
        trial = max((ends[key] for key, stage in missing.items() if stage.phase == "search"), default=0)
        return Cost(trial + timeline.TRIAL_SECONDS, max(ends.values(), default=0) - trial + CLOSING_SECONDS)

    def seconds(self, estimate: Estimate | None) -> float:
        known = estimate or Estimate()
        return (
            timeline.STAGE_SECONDS
            + known.seconds
            + sum(n * task.load * self._pace(task) for task, n in known.work)
        )

    @cached_property
    def runner(self) -> DryRunner:
        store = dry_home(self.stored.home).store(self.stored.sweep.name)
        runner = DryRunner(store, (summarize_data(subset, store)[0] for subset in self.subsets), self.device)
        sources = self.stored.sources
        for artifact in filter(None, [*sources.data.values(), *sources.backbones.values()]):
            runner.note(artifact)
        return runner

    def _pace(self, task: Task) -> float:
        """Return the seconds per unit of load."""
        samples = list(self._paces.values())
        own = [sample for sample in samples if sample[0] == task.family]
        if not samples:
            return 1 / assumed_speed(self.device, self.threads)
        chosen = own or samples
        return (
            sum(seconds for *_, seconds in chosen)
            / sum(load for _, load, _ in chosen)
            * (1 if own else UNTRIED)
        )

    def _learn(self, runner: DryRunner) -> None:
        """Take in the pace of each stored stage that a dry run has come across, from this run or another."""
        stages = {stage.name: stage for stage in self.stored.sweep.study.stages}
        for key in runner.stored.keys() - self._seen:
            self._seen.add(key)
            artifact = runner.stored[key]
            if artifact.state != "complete" or stage_of(key) not in stages:
                continue
            with suppress(KeyError):  # it read a stage that no dry run has needed
                estimate = (
                    stages[stage_of(key)]
                    .model_validate(artifact.spec)
                    .estimate(runner.context(artifact.inputs))
                )
                if estimate and estimate.work:
                    done = (
                        artifact.images / estimate.images if estimate.images else 1
                    )  # some may have been cached
                    load = done * sum(task.load * times for task, times in estimate.work)
                    main, _ = max(estimate.work, key=lambda item: item[0].load * item[1])
                    if load > LEAST_LOAD * assumed_speed(self.device, self.threads):
                        self._paces[key] = (
                            main.family,
                            load,
                            artifact.result.get("work_seconds", artifact.seconds),
                        )


class SimulatedClock(TrialCosts):
    """The clock of a dry run, whose own `runner` it is given. Time passes as that finds stages missing."""

    @property
    def elapsed(self) -> float:
        missing = self.runner.missing
        ends = timeline.ends(
            missing, {key: self.seconds(s.estimate) for key, s in missing.items()}, self.workers
        )
        return timeline.START_SECONDS + max(ends.values(), default=0)
