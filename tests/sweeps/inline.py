"""Runs real stages and whole sweeps in the test's own process, with no Ray."""

import time

import torch

from hdcnn_core.device import Compute
from sweeps.home import Home
from sweeps.run import SweepRun
from sweeps.stages.data import open_subsets
from sweeps.stages.execute import execute
from sweeps.stages.workbench import Workbench
from sweeps.store import Artifact
from sweeps.sweep import Sweep
from sweeps.tracking_store import open_client
from sweeps.trial import run_trial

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
    def __init__(self, store, on_built=lambda artifact: None):
        self.bench = Workbench(store, Compute(torch.device("cpu"), torch.float32))
        self.on_built = on_built

    def __call__(self, requests):
        return [self.bench.store.find(request.key) or self._build(request) for request in requests]

    def _build(self, request):
        artifact = execute(request, self.bench)
        self.on_built(artifact)
        return artifact


def run_inline(sweep, home, stop_after=None):
    run = SweepRun(sweep, open_subsets(sweep), Home.open(home))
    runner = InlineRunner(run.store, run.stage_built)
    while run.finished != stop_after and (proposal := run.propose()):
        run.complete(proposal, run_trial(proposal.settings, proposal.origin, runner))
    if stop_after is None:
        run.conclude(runner)
    return run.close(time.time())


def built(results):
    return {stage: count.built for stage, count in results.stages.items() if count.built}


def manifests(home, stage):
    paths = (home / "store" / "manifests").glob(f"{stage}-*")
    return [Artifact.model_validate_json(path.read_text()) for path in paths]


def mlflow_runs(home, name="small"):
    """The parents, and the children."""
    client = open_client(Home.open(home))
    runs = client.search_runs([client.get_experiment_by_name(name).experiment_id])
    children = [run for run in runs if "mlflow.parentRunId" in run.data.tags]
    return [run for run in runs if run not in children], children
