"""Worker groups on a real Ray, with two logical GPUs so that there are two of them."""

import os
import sys
import threading
from concurrent.futures import CancelledError, ThreadPoolExecutor
from unittest.mock import patch

import psutil
import pytest
import ray
import torch

from hdcnn_core.backbones import Architecture
from hdcnn_core.training.schedule import Schedule
from ray_jobs.api import run
from ray_jobs.cluster.capacity import Capacity, GroupSpec, GroupSpecs
from ray_jobs.cluster.connection import disconnect, start_local
from ray_jobs.execution.group import _NoRendezvous
from ray_jobs.execution.pool import worker_pool
from ray_jobs.ray_internals import HEALTH_CHECK_VARIABLE, make_trainer
from sweeps.config.search_settings import EarlyStopping
from sweeps.engine.home import Home
from sweeps.engine.store import Request
from sweeps.search.halving import SuccessiveHalving
from sweeps.sources.data import open_subsets
from sweeps.stages.base import BaseStage
from sweeps.stages.depth import DepthStage
from tests.ray_jobs.logical_gpus import TrustingNodeCheck
from tests.ray_jobs.process import bare_environment, eventually
from tests.sweeps.inline import built, manifests, searched, small, states

pytestmark = pytest.mark.slow
SMALL = ("data.per_class=40", "base={epochs: 2, batch_size: 32}", "fine.epochs=1")


def pool_on(home, spec=GroupSpec(gpus=1)):  # noqa: B008
    node_check = TrustingNodeCheck.create(small(), home.sweep_folder("small") / "scratch")
    return worker_pool(
        home.store("small"), GroupSpecs({"default": spec}), node_check, SuccessiveHalving(EarlyStopping())
    )


@pytest.fixture(scope="module")
def capacity(tmp_path_factory, forks):
    guarded = bare_environment(tmp_path_factory.mktemp("pool"))
    variables = forks | {name: guarded[name] for name in ("PYTHONPATH", "CALLS_LOG")}
    with patch.dict(os.environ, variables), patch("ray_jobs.execution.driver.NodeCheck", TrustingNodeCheck):
        start_local(num_cpus=2, num_gpus=torch.cuda.device_count() or 2)
        yield Capacity.of(ray.nodes())
        disconnect()


def reserved():
    return [group for group in ray.util.placement_group_table().values() if group["state"] != "REMOVED"]


def test_fractions_pack_workers_onto_a_gpu_and_a_large_stage_takes_both_gpus(capacity, tmp_path):
    overrides = [
        "space={base.lr: [0.01, 0.02, 0.03]}",
        *SMALL,
        "finetune.iterations=3",
    ]
    overrides += ["resources={default: {gpus: 0.5}, finetune: {workers: 2}}"]
    seen, over = set(), threading.Event()

    def watch():
        while not over.wait(0.1):
            placed = [group["bundles"].values() for group in reserved() if group["state"] == "CREATED"]
            seen.add(tuple(filter(None, (sum(b.get("GPU", 0) for b in bundles) for bundles in placed))))

    with ThreadPoolExecutor(1) as thread:
        thread.submit(watch)
        try:
            results = run("quickstart", overrides, home=tmp_path)
        finally:
            over.set()
    assert states(results) == {"complete": 3}
    assert (2,) in seen
    assert max(groups.count(0.5) for groups in seen) > 2
    assert all(artifact.hardware.startswith("2 × ") for artifact in manifests(tmp_path, "finetune"))


def test_requests_at_the_same_moment_are_joined_and_survive_their_workers_death(capacity, tmp_path):
    store = Home.open(tmp_path).store("small")
    data, _ = open_subsets(small(), Home.open(tmp_path))[0].prepared(store)
    spec = BaseStage(
        model=Architecture("tiny", True, 0), training=Schedule(1, 200, 32, 0.016, 0.1), flip=False, seed=0
    )
    request = Request(spec, {"data": data.digest})
    with (
        pool_on(Home.open(tmp_path)) as pool,
        ThreadPoolExecutor(8) as threads,
        pool.runner() as build,
    ):
        answers = [threads.submit(build, [request, request]) for _ in range(8)]
        running = eventually(lambda: pool.status(capacity).running, 240)
        assert len(running) == 1
        [worker] = [
            p
            for p in psutil.Process().children(recursive=True)
            if "RayTrainWorker" in p.name() + "".join(p.cmdline())
        ]
        worker.kill()
        artifacts = [artifact for answer in answers for artifact in answer.result(240)]
        assert artifacts == pool.status(capacity).built * 16
    assert artifacts[0].state == "complete"


def test_without_rays_private_trainer_the_public_one_runs_a_group(capacity, tmp_path, monkeypatch):
    def train():
        (tmp_path / "joined").write_text(str(torch.distributed.is_initialized()))

    from ray.train import RunConfig
    from ray.train.torch import TorchTrainer

    monkeypatch.setenv(HEALTH_CHECK_VARIABLE, "0.1")
    with monkeypatch.context() as missing:
        private = "ray.train.v2.api.data_parallel_trainer"
        missing.setattr(f"{private}.tag_train_v2_trainer", lambda trainer: None)  # which imports it too
        missing.setitem(sys.modules, private, None)
        trainer = make_trainer(train, _NoRendezvous(), run_config=RunConfig("public", str(tmp_path)))
    assert isinstance(trainer, TorchTrainer)
    trainer.fit()
    assert (tmp_path / "joined").read_text() == "False"  # Train opened no rendezvous port of its own


def test_a_thread_that_waits_for_a_stage_is_let_go_when_the_run_ends(capacity, tmp_path):
    request = Request(DepthStage(model=Architecture("tiny", True, 0)))
    with ThreadPoolExecutor(1) as thread, pool_on(Home.open(tmp_path), GroupSpec(cpus=99)) as pool:
        with pool.runner() as build:
            waiting = thread.submit(build, [request])
            assert eventually(lambda: pool.status(capacity).queued, 60)
        assert isinstance(waiting.exception(10), CancelledError)


def test_a_group_that_is_still_starting_when_the_run_ends_gives_its_resources_back(
    capacity, tmp_path, monkeypatch
):
    monkeypatch.setattr("ray_jobs.execution.pool.CLOSING_SECONDS", 0)
    with pool_on(Home.open(tmp_path)) as pool:
        assert eventually(reserved, 90)
    assert eventually(lambda: not pool.is_alive() and not reserved(), 90)


def test_the_api_uses_the_callers_ray_and_gives_its_resources_back(capacity, tmp_path, capfd):
    results = run("quickstart", [*SMALL, "search.sampler=nsga2"], home=tmp_path)
    assert states(results) == {"complete": 24}
    assert (built(results)["base"], built(results)["hierarchy"]) == (1, 4)
    assert sum(built(results).values()) == len(list((tmp_path / "store" / "manifests").iterdir()))
    assert "trials" not in capfd.readouterr().out
    assert eventually(lambda: not reserved(), 60)
    resources = {"CPU": 1, "GPU": 1}
    everything = ray.util.placement_group([resources] * min(2, capacity.count(GroupSpec(gpus=1))))
    assert everything.wait(60)
    ray.util.remove_placement_group(everything)


def test_a_spent_budget_ends_the_search_with_the_trials_that_had_begun(capacity, tmp_path):
    results = run("quickstart", [*SMALL, "pq=null", "search.budget=1s"], home=tmp_path)
    assert (list(results.states), results.problems) == (["complete"], [])
    assert len(searched(results)) <= 2 * capacity.count(GroupSpec(gpus=1))


def test_two_workers_stop_the_nets_that_fall_behind(capacity, tmp_path):
    (tmp_path / "race.yaml").write_text("""
        study: fc
        data: {per_class: 60}
        model: {backbone: tiny, head: [16]}
        base: {epochs: 4, batch_size: 32}
        search: {early_stopping: {grace: 0.5, reduction: 8}}
        space: {base.lr: [1e-2, 2e-2, 1e-7, 2e-7, 3e-7, 4e-7]}
    """)
    results = run(tmp_path / "race.yaml", home=tmp_path)
    assert results.states.keys() == {"complete", "pruned"}
    assert results.best["base.lr"] >= 1e-2
    stored_nets = len(list((tmp_path / "store" / "manifests").glob("base-*")))
    assert (stored_nets, results.stages["base"].stopped) == (
        results.states["complete"],
        results.states["pruned"],
    )
