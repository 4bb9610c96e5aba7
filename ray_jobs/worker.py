"""A warm Ray Train worker group: one `TorchTrainer` run that builds stage after stage."""

import os
import time
from dataclasses import dataclass
from typing import Any

import ray
import torch
from ray.train import FailureConfig, RunConfig, ScalingConfig
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from hdcnn_core.device import Compute
from hdcnn_core.training import Progress
from ray_jobs.cluster import Capacity
from ray_jobs.coordinator import ATTEMPTS
from sweeps.forecast import Running
from sweeps.stages.execute import execute
from sweeps.stages.workbench import Judge, Workbench
from sweeps.store import Store

REPORT_SECONDS = 1.0


@dataclass
class _NoRendezvous(TorchConfig):
    """One worker needs no process group, and setting one up would open a port on every interface."""

    @property
    def backend_cls(self) -> type[Backend]:
        return Backend


class _Trainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Train's cleaner asks the API server, which local mode lacks, and so delays leaving by 12 s.

        It is not needed: a group gives its resources back as it leaves, or they go with its job.
        """
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]  # mypy sees Train's old class
        return [c for c in callbacks if type(c).__name__ != "PlacementGroupCleanerCallback"]


class _Unwanted(BaseException):
    """The run is over. Not an `Exception`, which would count as a failure of the stage."""


def fit(number: int, coordinator: Any, store: Store, capacity: Capacity, scratch: str) -> None:
    os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")  # also how long leaving takes
    _Trainer(
        lambda: _serve(number, coordinator, store, capacity.cpus),
        torch_config=_NoRendezvous(),
        scaling_config=ScalingConfig(use_gpu=capacity.gpu, resources_per_worker={"CPU": capacity.cpus}),
        run_config=RunConfig(f"group-{number}", scratch, failure_config=FailureConfig(max_failures=ATTEMPTS)),
    ).fit()


def _serve(number: int, coordinator: Any, store: Store, cpus: int) -> None:
    torch.set_num_threads(max(1, cpus))
    bench = Workbench(store, Compute.best())
    try:
        while request := ray.get(coordinator.take.remote(number)):
            reporter = _reporter(number, coordinator, request.key)
            artifact = execute(request, bench, reporter, _judge(number, coordinator, request.race))
            if bench.compute.device.type == "cuda":
                torch.cuda.synchronize()  # raises after a lasting CUDA fault, so Train replaces us
            ray.get(coordinator.finish.remote(number, artifact))
    except _Unwanted:
        return


def _judge(number: int, coordinator: Any, race: str) -> Judge:
    return lambda errors, epochs: not race or bool(ray.get(coordinator.judge.remote(number, errors, epochs)))


def _reporter(number: int, coordinator: Any, key: str) -> Progress:
    started = reported = 0.0
    before = 0

    def report(done: int, total: int) -> None:
        nonlocal started, reported, before
        now = time.monotonic()
        if not started:  # loading and the first batch say nothing about the pace
            started, reported, before = now, now, done  # a resumed stage does not start at zero
        elif now - reported >= REPORT_SECONDS:
            reported = now
            if not ray.get(
                coordinator.report.remote(number, Running(key, done - before, total - before, now - started))
            ):
                raise _Unwanted

    return report
