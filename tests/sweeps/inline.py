"""Runs real stages and whole sweeps in the test's own process, with no Ray."""

import time

import torch

from hdcnn_core.device import Compute
from sweeps.home import Home
from sweeps.run import SweepRun
from sweeps.stages.data import open_subsets
from sweeps.stages.execute import execute
from sweeps.stages.workbench import Workbench
from sweeps.study import run_trial
from sweeps.sweep import Sweep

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
        run.complete(proposal, run_trial(proposal.settings, proposal.data, runner))
    if stop_after is None:
        run.test_finalists(runner)
    return run.close(time.time())


def built(results):
    return {stage: count.built for stage, count in results.stages.items() if count.built}
