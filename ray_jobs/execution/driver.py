"""Runs a sweep's remaining trials and its finalists on Ray, and follows their progress."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Self

import ray

from ray_jobs.cli.terminal import Terminal
from ray_jobs.cluster.address import has_cluster
from ray_jobs.cluster.autoscaling import Demand
from ray_jobs.cluster.capacity import Capacity
from ray_jobs.cluster.connection import connected, only_driver
from ray_jobs.cluster.local_gpus import local_gpus
from ray_jobs.cluster.preflight import Probe, check_nodes, settled_shapes
from ray_jobs.execution.pool import Pool, worker_pool
from ray_jobs.ray_internals import has_autoscaler
from sweeps.config.sweep import Sweep
from sweeps.engine.home import Home
from sweeps.plan.time_left import TimeEstimator
from sweeps.run.sweep_run import SweepRun
from sweeps.tracking.store import check_tracking

POLL_SECONDS = 1.0
ELASTIC_GROUPS = 8
"""On a cluster that can grow, enough trials are in flight for this many groups at least."""


@dataclass(frozen=True)
class Driver:
    probe: Probe
    terminal: Terminal
    elastic: bool

    @classmethod
    @contextmanager
    def on_ray(cls, sweep: Sweep, home: Home, terminal: Terminal) -> Iterator[Self]:
        """A cluster is checked. A private Ray is this machine, and its sweep can do without MLflow."""
        given = has_cluster()
        scratch = home.kept(sweep.name) / "scratch"  # Tune and Train want a folder that every node sees
        with ExitStack() as stack:
            stack.enter_context(connected())
            if given:
                stack.enter_context(only_driver(home, sweep.name))
            scratch.remove()
            stack.callback(scratch.remove)
            probe = Probe.laid(sweep, scratch)
            if given:
                check_nodes(probe)
                check_tracking(home)
            else:
                for line in local_gpus().unused:
                    terminal.say(line)
            if not (elastic := given and has_autoscaler()):  # to ask an autoscaler is to have it start a node
                settled_shapes(sweep, Capacity.of(ray.nodes()), elastic)
            yield cls(probe, terminal, elastic)

    def drive(self, run: SweepRun) -> None:
        """Run the sweep. If a node's GPU is refused, finish on the other nodes, and then raise `OSError`."""
        capacity = Capacity.of(ray.nodes())
        shapes = settled_shapes(run.sweep, capacity, self.elastic)
        self.terminal.place(shapes, capacity)
        groups = max(1, ELASTIC_GROUPS * self.elastic, *map(capacity.count, shapes))
        with ExitStack() as stack:
            stack.enter_context(self.terminal.live())
            pool = stack.enter_context(worker_pool(run.store, shapes, self.probe, run.halving))
            estimator = TimeEstimator(run, "cuda" if shapes.default.gpus else "cpu")
            stack.enter_context(estimator.in_background())
            refusals = stack.enter_context(self._following(run, pool, estimator))
            stack.push(lambda kind, error, trace: run.announce_end(error))  # `ray job stop` leaves 3 seconds
            if run.is_searching:
                from ray_jobs.execution.tuning import (
                    run_trials,  # slow to import, and the first worker is starting
                )

                run_trials(run, pool, groups, self.probe.scratch)
            run.finalizer.run(stack.enter_context(pool.runner()), at_once=groups)
        if refusals:
            raise OSError(f"{'; '.join(refusals)}; fix or remove the node, then run the same command again")

    @contextmanager
    def _following(self, run: SweepRun, pool: Pool, estimator: TimeEstimator) -> Iterator[list[str]]:
        """Show the progress until the block ends. Yield the list to which refused GPUs are added."""
        over, refusals = threading.Event(), list[str]()

        def follow() -> None:
            demand, last = Demand(), False
            while not last:
                last = over.wait(POLL_SECONDS)
                status = pool.status(capacity := Capacity.of(ray.nodes()))
                for artifact in status.built:
                    run.stage_built(artifact)
                for cause in status.refusals[len(refusals) :]:
                    refusals.append(cause)
                    self.terminal.say(cause)
                demand.set(status.unserved if self.elastic and not last else [])
                self.terminal.await_room({s for s in set(status.unserved) if not capacity.count(s)})
                left = estimator.seconds_left(status.running)
                self.terminal.show(run, run.progress(status.running, status.queued, left))

        thread = threading.Thread(target=follow, daemon=True)
        thread.start()
        try:
            yield refusals
        finally:
            over.set()
            thread.join(3 if sys.exception() else None)  # a signal may have ended Ray, whose calls then hang
