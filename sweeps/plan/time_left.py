"""The time that a running sweep has left: a dry run of the rest, at the pace of the stages so far."""

import logging
import sys
import threading
import time
from collections import defaultdict
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError
from contextlib import contextmanager, suppress
from functools import cached_property

from sweeps.engine.estimate import Estimate
from sweeps.engine.sampler import Suggestion
from sweeps.engine.store import Artifact, stage_of
from sweeps.plan import timeline
from sweeps.plan.dry_run import DryRun, Simulator
from sweeps.plan.dry_runner import Missing
from sweeps.run.progress import Running
from sweeps.run.sweep_run import SweepRun

logger = logging.getLogger(__name__)

FIRST_AFTER = 8
"""Estimating starts after this many seconds of stages. It loads torch, which would slow a short sweep."""
PAUSE = 2
MAX_OVERHEAD = 0.03
"""The largest fraction of one core that estimating may take."""


class TimeEstimator:
    def __init__(self, run: SweepRun, device: str) -> None:
        self._run, self._device = run, device
        self._dry_run: DryRun | None = None
        self._state = (0, 0, 0)
        self._measured = 0
        """How many of the run's built stages are among the samples."""
        self._samples: dict[str, list[tuple[float, float]]] = defaultdict(list)
        """For each kind of stage, the load and the seconds of those that this run has built."""
        self._workers = 1
        self._running: Sequence[Running] = ()
        self._ends_at: float | None = None
        self._stop = threading.Event()

    def seconds_left(self, running: Sequence[Running]) -> float | None:
        """Return the latest estimate without waiting, or None if there is none yet."""
        self._running = running
        longest = max((stage.seconds_left for stage in running), default=0)
        return self._ends_at and max(self._ends_at - time.monotonic(), longest)

    @contextmanager
    def in_background(self) -> Iterator[None]:
        """Renew the estimate on a thread of its own, until the block ends."""
        thread = threading.Thread(target=self._keep_estimating, daemon=True)
        thread.start()
        try:
            yield
        finally:
            self._stop.set()
            thread.join(1 if sys.exception() else None)

    def estimate(self, running: Sequence[Running]) -> float | None:
        """Return the seconds left, or None while some stage's pace is unknown."""
        dry_run, under_way = self._current_dry_run(), {stage.key: stage for stage in running}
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

    @cached_property
    def _simulator(self) -> Simulator:
        run = self._run
        simulator = Simulator(run.sweep, run.subsets, run.stored.home, self._device)
        simulator.runner.cancelled = self._stop
        return simulator

    def _current_dry_run(self) -> DryRun:
        run, built = self._run, list(self._run.built)
        state = len(built), run.finished, len(run.open)
        if not self._dry_run or state != self._state:
            running = [Suggestion(p.point, p.job.screening) for p in list(run.open.values())]
            self._dry_run, self._state = self._simulator.run(running=running), state
            for artifact in built[self._measured :]:
                self._add_sample(artifact)
            self._measured = len(built)
        return self._dry_run

    def _add_sample(self, artifact: Artifact) -> None:
        kinds = {stage.name: stage for stage in self._run.sweep.study.stages}
        runner, name = self._simulator.runner, stage_of(artifact.key)
        if artifact.state == "complete" and name in kinds:
            runner.note(artifact)
            with suppress(KeyError):  # it read a stored stage that no remaining trial needs
                estimate = kinds[name].model_validate(artifact.spec).estimate(runner.context(artifact.inputs))
                self._samples[name].append((_load(estimate), artifact.seconds))

    def _keep_estimating(self) -> None:
        pause, is_first = float(PAUSE), True
        while not self._stop.wait(pause):
            spent = sum(s.seconds for s in self._run.built) + sum(s.seconds for s in self._running)
            if spent < FIRST_AFTER:
                continue
            started, cpu_started = time.monotonic(), time.thread_time()
            try:
                left = self.estimate(self._running)
            except CancelledError:
                return
            except Exception:  # the sweep can do without an estimate
                logger.exception("the time left was not estimated")
                left = None
            self._ends_at = None if left is None else started + left
            # The first estimate is mostly imports.
            pause, is_first = (
                PAUSE if is_first else max(PAUSE, (time.thread_time() - cpu_started) / MAX_OVERHEAD),
                False,
            )


def _load(estimate: Estimate | None) -> float:
    return sum(task.load * times for task, times in estimate.work) if estimate else 0


def _pace(samples: Sequence[tuple[float, float]]) -> float:
    """Return the seconds per unit of load, or 0 if no sample has a load."""
    load = sum(load for load, _ in samples)
    return load and sum(seconds for own, seconds in samples if own) / load
