"""A frozen net goes through ONNX and MLflow, and two workers build what one does."""

import importlib
import pickle
from dataclasses import replace

import pytest
import safetensors.torch
import torch

from hdcnn_core.deploy import load
from hdcnn_core.deploy.onnx_file import NO_TELEMETRY
from hdcnn_core.distributed import ProcessGroup
from sweeps.commands.export import export
from sweeps.engine.context import WorkerCache
from sweeps.engine.execute import execute
from sweeps.engine.home import Home
from sweeps.engine.store import stage_of
from sweeps.run.trial_job import TrialJob
from tests.nets import FLOAT32
from tests.sweeps.inline import InlineRunner, open_run, run_inline

pytestmark = pytest.mark.slow


def test_onnx_and_mlflow_hold_the_refitted_model(tmp_path, frozen, monkeypatch):
    for name, value in NO_TELEMETRY.items():
        monkeypatch.setenv(name, value)
    run_inline(frozen(), home := tmp_path / "home", tracked=True)
    run_inline(frozen(search={"folds": 1, "refit": True}), home, tracked=True)
    described = export("small", tmp_path / "model", onnx=True, home=home)
    pixels = torch.randint(256, (3, 8, 8, 3), generator=torch.Generator().manual_seed(0), dtype=torch.uint8)
    session = importlib.import_module("onnxruntime").InferenceSession(tmp_path / "model" / "model.onnx")
    [found] = session.run(["probabilities"], {"pixels": pixels.numpy()})
    expected = load(tmp_path / "model", precision="float32").probabilities(pixels)
    torch.testing.assert_close(torch.from_numpy(found), expected, atol=1e-3, rtol=0)
    heads = {path.name for path in (home / "mlartifacts").rglob("base-*")}
    assert (len(heads), described.members[0].base in heads) == (2, True)
    assert len({path.stat().st_ino for path in (home / "mlartifacts").rglob("backbone-*")}) == 1


def member(rank, home, requests):
    torch.set_num_threads(1)
    torch.distributed.init_process_group("gloo", f"file://{home}/meeting", rank=rank, world_size=2)
    compute = replace(FLOAT32, process_group=ProcessGroup(rank, 2))
    cache, found = WorkerCache(Home.open(home / "two").store("small"), compute), []
    for request in requests:
        found.append(execute(request, cache))
        torch.distributed.barrier()
    if not rank:
        (home / "found").write_bytes(pickle.dumps(found))


def test_two_workers_split_the_features_and_train_the_same_net(tmp_path, frozen, monkeypatch):
    base = {"optimizer": "sgd", "iterations": 5, "batch_size": 9, "warm_start": True}
    sweep = frozen({"frozen": -1}, base=base, augment={"flip": True, "copies": 3, "mixup": 0.4})
    run, asked = open_run(sweep, tmp_path), {}

    def runner(requests):
        asked.update({request.key: request for request in requests})
        return InlineRunner(run.store)(requests)

    TrialJob(settings := sweep.settings({}), run.sources.of(settings)).run(runner)
    (tmp_path / "two" / "store").mkdir(parents=True)
    (tmp_path / "two" / "store" / "files").symlink_to(tmp_path / "store" / "files")
    monkeypatch.setenv("GLOO_SOCKET_IFNAME", "lo")
    torch.multiprocessing.spawn(member, (tmp_path, list(asked.values())), nprocs=2)

    def content(artifact):
        if stage_of(artifact.key) == "features":
            return torch.frombuffer(
                bytearray(run.store.read(artifact.parts["0"].digest)), dtype=torch.float32
            )
        return safetensors.torch.load(run.store.read(artifact.digest)) if artifact.digest else {}

    for two in pickle.loads((tmp_path / "found").read_bytes()):
        one = run.store.find(two.key)
        assert (two.state, two.images) == ("complete", one.images), two.cause
        torch.testing.assert_close(content(two), content(one), atol=1e-3, rtol=1e-3)
