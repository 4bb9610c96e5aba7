"""Runs a sweep's remaining trials and its finalists on Ray, and shows their progress."""

import sys
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from typing import Self

import ray

from ray_jobs.cli.progress import ProgressDisplay
from ray_jobs.cluster.address import has_cluster
from ray_jobs.cluster.autoscaling import Demand
from ray_jobs.cluster.capacity import Capacity
from ray_jobs.cluster.connection import cluster_lock, connected
from ray_jobs.cluster.local_gpus import local_gpus
from ray_jobs.cluster.preflight import NodeCheck, check_nodes, resolve_specs
from ray_jobs.execution.pool import Pool, worker_pool
from ray_jobs.ray_internals import has_autoscaler
from sweeps.config.sweep import Sweep
from sweeps.engine.home import Home
from sweeps.plan.time_left_process import TimeLeft
from sweeps.run.sweep_run import SweepRun
from sweeps.tracking.store import check_tracking

POLL_SECONDS = 1.0
ELASTIC_GROUPS = 8
"""On a cluster that can grow, enough trials are in flight for this many groups at least."""


@dataclass(frozen=True)
class Driver:
    node_check: NodeCheck
    display: ProgressDisplay
    elastic: bool

    @classmethod
    @contextmanager
    def on_ray(cls, sweep: Sweep, home: Home, display: ProgressDisplay) -> Iterator[Self]:
        """Connect to Ray and yield a driver. On a cluster, first check the nodes and the MLflow server."""
        on_cluster = has_cluster()
        scratch = (
            home.sweep_folder(sweep.name) / "scratch"
        )  # Tune and Train want a folder that every node sees
        with ExitStack() as stack:
            stack.enter_context(connected())
            if on_cluster:
                stack.enter_context(cluster_lock(home, sweep.name))
            scratch.remove()
            stack.callback(scratch.remove)
            node_check = NodeCheck.create(sweep, scratch)
            if on_cluster:
                check_nodes(node_check)
                check_tracking(home)
            else:
                for line in local_gpus().unused:
                    display.say(line)
            if not (elastic := on_cluster and has_autoscaler()):  # asking an autoscaler would start a node
                resolve_specs(sweep, Capacity.of(ray.nodes()), elastic)
            yield cls(node_check, display, elastic)

    def drive(self, run: SweepRun) -> None:
        """Run the sweep. If a node's GPU is refused, finish on the other nodes, and then raise `OSError`."""
        capacity = Capacity.of(ray.nodes())
        specs = resolve_specs(run.sweep, capacity, self.elastic)
        self.display.announce_resources(specs, capacity)
        groups = max(1, ELASTIC_GROUPS * self.elastic, *map(capacity.count, specs))
        device = "cuda" if specs.default.gpus else "cpu"
        if run.budget:  # groups that share a GPU are together no faster than one
            count = min(capacity.count(specs.default), capacity.total("GPU" if specs.default.gpus else "CPU"))
            run.budget.clock.use_workers(max(1, int(count)), device, specs.default.cpus)
        with ExitStack() as stack:
            stack.enter_context(self.display.live())
            pool = stack.enter_context(worker_pool(run.store, specs, self.node_check, run.halving))
            time_left = TimeLeft(run, device)
            stack.enter_context(time_left.updating())
            gpu_faults = stack.enter_context(self._monitoring(run, pool, time_left))
            stack.push(lambda kind, error, trace: run.announce_end(error))  # `ray job stop` leaves 3 seconds
            if run.is_searching:
                from ray_jobs.execution.tuning import run_trials  # slow, so the first group starts first

                run_trials(run, pool, groups, self.node_check.scratch)
            run.finalizer.run(stack.enter_context(pool.runner()), at_once=groups)
        if gpu_faults:
            raise OSError(f"{'; '.join(gpu_faults)}; fix or remove the node, then run the same command again")

    @contextmanager
    def _monitoring(self, run: SweepRun, pool: Pool, time_left: TimeLeft) -> Iterator[list[str]]:
        """Show the progress until the block ends. Yield the list to which refused GPUs are added."""
        over, gpu_faults = threading.Event(), list[str]()

        def monitor() -> None:
            demand, last = Demand(), False
            while not last:
                last = over.wait(POLL_SECONDS)
                status = pool.status(capacity := Capacity.of(ray.nodes()))
                for artifact in status.built:
                    run.stage_built(artifact)
                for cause in status.gpu_faults[len(gpu_faults) :]:
                    gpu_faults.append(cause)
                    self.display.say(cause)
                demand.set(status.unplaced if self.elastic and not last else [])
                self.display.announce_waiting({s for s in set(status.unplaced) if not capacity.count(s)})
                left = time_left.seconds(status.running)
                self.display.show(run, run.progress(status.running, status.queued, left))

        thread = threading.Thread(target=monitor, daemon=True)
        thread.start()
        try:
            yield gpu_faults
        finally:
            over.set()
            thread.join(3 if sys.exception() else None)  # a signal may have ended Ray, whose calls then hang
