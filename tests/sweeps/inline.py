"""Runs real stages and whole sweeps in the test's own process, with no Ray."""

import asyncio
import time
from collections import Counter
from functools import partial

from ray_jobs.cluster.capacity import Capacity, GroupSpec, GroupSpecs
from ray_jobs.execution.coordinator import Coordinator
from sweeps.config.sweep import Sweep
from sweeps.engine.context import WorkerCache
from sweeps.engine.execute import execute
from sweeps.engine.home import Home
from sweeps.engine.store import Artifact
from sweeps.plan.dry_run import Simulator
from sweeps.plan.trial_costs import TrialCosts
from sweeps.report import sweep_report
from sweeps.run.sweep_run import SweepRun
from sweeps.sources.data import open_subsets
from sweeps.tracking.queue import MLflowTracking
from sweeps.tracking.store import open_client
from tests.nets import FLOAT32

SMALL = {
    "name": "small",
    "data": {"source": "digits", "per_class": 40},
    "model": {"backbone": "tiny"},
    "base": {"epochs": 3, "batch_size": 32},
    "fine": {"epochs": 1, "batch_size": 32},
}


def small(**fields):
    return Sweep.parse(SMALL | fields)


class InlineRunner:
    def __init__(self, store, on_built=lambda artifact: None, halving=None, compute=FLOAT32):
        self.cache = WorkerCache(store, compute)
        self.on_built, self.halving = on_built, halving

    def __call__(self, requests):
        if any(request.search_id for request in requests):
            return asyncio.run(self._with_early_stopping(requests))
        return [self.cache.store.find(request.key) or self._build(request) for request in requests]

    def _build(self, request, **options):
        artifact = execute(request, self.cache, **options)
        self.on_built(artifact)
        return artifact

    async def _with_early_stopping(self, requests):
        """The product's coordinator decides what stops. A thread takes the place of its worker."""
        loop = asyncio.get_running_loop()

        async def worker(number, spec, avoided):
            def ask(*curve):
                return asyncio.run_coroutine_threadsafe(
                    coordinator.should_continue(number, *curve), loop
                ).result()

            while request := await coordinator.next_request(number):
                await coordinator.finish(
                    number, await asyncio.to_thread(self._build, request, should_continue=ask)
                )

        specs, capacity = GroupSpecs({"default": GroupSpec(cpus=1)}), Capacity([{"CPU": 1}])
        coordinator = Coordinator(self.cache.store, specs, capacity, worker, self.halving)
        try:
            return await coordinator.build(requests)
        finally:
            await coordinator.close()


def open_run(sweep, home, folders=(), tracked=False, reported=False, clock=None):
    """MLflow and the report take longer than a small sweep, so only tests that look at them ask for them."""
    extras = {"tracking": MLflowTracking} if tracked else {}
    extras |= {"report": sweep_report} if reported else {}
    subsets = open_subsets(sweep, Home.open(home))
    clock = clock or partial(TrialCosts, subsets=subsets, started=time.time())
    return SweepRun(sweep, subsets, Home.open(home), folders, clock=clock, **extras)


def run_inline(sweep, home, stop_after=None, compute=FLOAT32, **options):
    run = open_run(sweep, home, **options)
    runner = InlineRunner(run.store, run.stage_built, run.halving, compute)
    while run.finished != stop_after and (proposal := run.propose()):
        run.complete(proposal, proposal.job.run(runner))
    if stop_after is None:
        run.finalizer.run(runner, at_once=1)
    return run.close(time.time())


def dry_run(sweep, home):
    return Simulator(sweep, open_subsets(sweep, home), home, "cpu").run()


def built(results):
    return {stage: count.built for stage, count in results.stages.items() if count.built}


def searched(results):
    """The rows of the search: no variant or control, and not the row of a recommended base net."""
    return [row for row in results.trials if not row["variant"]]


def states(results):
    return Counter(row["state"] for row in searched(results))


def manifests(home, stage):
    paths = (home / "store" / "manifests").glob(f"{stage}-*")
    return [Artifact.model_validate_json(path.read_text()) for path in paths]


def mlflow_runs(home, name="small"):
    """The parents, and the children."""
    client = open_client(Home.open(home))
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    return [run for run in runs if run not in children], children
