"""Every stage on a GPU, through the store. `benchmarks/gpu.py` compares the arithmetic with the CPU's."""

import pytest
import torch

from hdcnn_core.data import shards
from hdcnn_core.device import Compute
from hdcnn_core.training import pixels
from sweeps.engine import checkpoints
from sweeps.engine.execute import execute
from sweeps.engine.home import Home
from sweeps.engine.store import Request, TrialInputs
from sweeps.run.trial_job import TrialJob
from sweeps.sources.data import open_subsets
from sweeps.stages.base import BaseStage
from sweeps.studies.hdcnn.pipeline import schedule
from tests.nets import FLOAT32
from tests.sweeps.inline import InlineRunner, small
from tests.sweeps.stages.test_reference import OPTIONS

pytestmark = pytest.mark.skipif(not torch.cuda.is_available(), reason="needs a GPU")
LONGER = {"data": {}, "base": {"epochs": 12, "batch_size": 64}, "hierarchy": {"K": 3, "gamma": 20}}
TRIALS = {
    "plain": {"pq": {"s": 2, "k": 32}, "gating": {"beta": 2}, "score": {"views": 10}},
    "varied": OPTIONS | {"augment": {"scale": 1.1, "cutout": 0.1, "rotate": 5}, "base": LONGER["base"]},
    "sgd": {
        "base": {"epochs": 8, "batch_size": 64, "optimizer": "sgd"},
        "compression": {"int8": True},
        "finetune": {"optimizer": "sgd", "iterations": 9, "batch_size": 2, "lr": 1e-5},
    },
    "head": {"model": {"backbone": "tiny", "head": [64]}, "base": LONGER["base"] | {"loss": "hinge"}},
    "foreign": {"model": {"backbone": "torchvision/resnet18", "pretrained": False}, "finetune": {}},
}


def started(sweep, home):
    store = Home.open(home).store("small")
    return store, TrialInputs(open_subsets(sweep, Home.open(home))[0].prepared(store)[0])


@pytest.mark.parametrize("name", [*TRIALS, "streamed"])
def test_a_trial_on_a_gpu_learns_what_it_does_on_a_cpu(name, tmp_path, monkeypatch):
    if name == "streamed":
        monkeypatch.setattr(shards, "ONE_FILE_BYTES", 0)
        monkeypatch.setattr(pixels.ShardedPixels, "resident_if_it_fits", lambda self: self)
    sweep, found = small(**LONGER | TRIALS.get(name, {})), []
    for compute in (FLOAT32, Compute.best())[name == "foreign" :]:  # which would take a CPU minutes
        store, origin = started(sweep, tmp_path / compute.device.type)
        runner = InlineRunner(store, compute=compute)
        outcomes = [
            run(TrialJob(sweep.settings({}), origin), runner) for run in (TrialJob.run, TrialJob.test)
        ]
        assert [outcome.cause for outcome in outcomes] == [None, None]
        found.append(outcomes[0].metrics | outcomes[1].metrics)
    for error in ("val_error", "test_error"):
        assert found[-1][error] < min(25, found[0][error] + 8)
    assert found[-1]["peak_memory_bytes"] > found[-1]["model_bytes"] / sweep.settings({}).ensemble


@pytest.mark.parametrize("optimizer", ["muon", "sgd"])
def test_training_goes_on_from_a_checkpoint_on_either_device(optimizer, tmp_path, monkeypatch):
    monkeypatch.setattr(checkpoints.Checkpoints, "due", lambda self: True)
    sweep = small(base={"epochs": 9, "batch_size": 32, "optimizer": optimizer})
    store, origin = started(sweep, tmp_path)
    training = schedule(sweep.settings({}).base, headed=False)
    spec = BaseStage(
        model={"backbone": "tiny", "batch_norm": True, "dropout": 0}, training=training, flip=False, seed=0
    )
    request, steps = Request(spec, {"data": origin.data.digest}), []

    def stop_now_and_then(done, total):
        steps.append(done)
        if len(steps) % 25 == 0:
            raise KeyboardInterrupt

    for compute in (Compute.best(), FLOAT32, Compute.best()):
        with pytest.raises(KeyboardInterrupt):
            execute(request, InlineRunner(store, compute=compute).cache, stop_now_and_then)
    artifact = execute(request, InlineRunner(store, compute=Compute.best()).cache, stop_now_and_then)
    assert steps == list(range(32, 82 * 32, 32))
    assert artifact.curves["val_error"][-1] < 20
