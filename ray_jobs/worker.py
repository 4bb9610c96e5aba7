"""A warm Ray Train worker group: one `TorchTrainer` run that builds stage after stage."""

import os
import time
from dataclasses import dataclass, replace
from functools import partial
from typing import Any

import ray
import torch
from ray.train import RunConfig, ScalingConfig
from ray.train.backend import Backend
from ray.train.torch import TorchConfig, TorchTrainer

from hdcnn_core.device import Compute
from hdcnn_core.training import Progress
from ray_jobs import rendezvous
from ray_jobs.capacity import Shape
from ray_jobs.cluster import TUNING
from ray_jobs.preflight import Probe
from sweeps.forecast import Running
from sweeps.stages.execute import execute
from sweeps.stages.workbench import Workbench
from sweeps.store import Artifact, Request, Store

REPORT_SECONDS = 1.0


class _Devices(Backend):
    share_cuda_visible_devices = True  # NCCL needs the workers of a node to see each other's GPUs


@dataclass
class _OwnRendezvous(TorchConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Devices


class _Trainer(TorchTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Train's cleaner asks the API server, which local mode lacks, and so delays leaving by 12 s.

        It is not needed: a group gives its resources back as it leaves, or they go with its job.
        """
        callbacks = super()._create_default_callbacks()  # type: ignore[misc]  # mypy sees Train's old class
        return [c for c in callbacks if type(c).__name__ != "PlacementGroupCleanerCallback"]


class _Unwanted(BaseException):
    """The run is over. Not an `Exception`, which would count as a failure of the stage."""


@dataclass(frozen=True)
class Group:
    """It ends with any of its workers. The coordinator then gives its stage to whichever group is free."""

    number: int
    coordinator: Any
    store: Store
    shape: Shape
    probe: Probe

    def fit(self) -> None:
        os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")  # also how long leaving takes
        shape, scratch = self.shape, self.probe.scratch
        variables = {name: value for name, value in TUNING.items() if name not in os.environ}
        if not shape.gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ""
        _Trainer(
            lambda: self._serve(),
            torch_config=_OwnRendezvous(),
            scaling_config=ScalingConfig(
                num_workers=shape.workers,
                use_gpu=shape.gpus > 0,
                resources_per_worker={"CPU": 0} | shape.bundle,
            ),
            run_config=RunConfig(  # type: ignore[call-arg]  # mypy sees Train's old class
                f"group-{self.number}",
                scratch.path,
                scratch.system,
                worker_runtime_env={"env_vars": variables},
            ),
        ).fit()

    def _serve(self) -> None:
        torch.set_num_threads(max(1, self.shape.cpus))
        try:
            self.probe.check()
            team = rendezvous.join()
            bench = Workbench(self.store, replace(Compute.best(), team=team))
            while request := team.led(lambda: self._ask("take")):
                # A group that died, or another sweep, may have stored it since it was asked for.
                stored = team.led(partial(self.store.find, request.key))
                artifact = stored or self._build(request, bench)
                team.led(partial(self._ask, "finish", artifact))
        except _Unwanted:
            return
        except Exception as error:
            self._ask("blame", str(error))
            raise

    def _build(self, request: Request, bench: Workbench) -> Artifact:
        def judge(errors: list[float], epochs: int) -> bool:
            return not request.race or self._ask("judge", errors, epochs)

        progress = self._reporter(request.key) if bench.compute.team.leads else lambda done, total: None
        artifact = execute(request, bench, progress, judge)
        if artifact.state == "failed" and self.shape.workers > 1:  # the others may be waiting for this one
            raise RuntimeError(artifact.cause)
        if bench.compute.device.type == "cuda":
            torch.cuda.synchronize()  # raises after a lasting CUDA fault
            torch.cuda.empty_cache()  # other groups may share this GPU
        return artifact

    def _reporter(self, key: str) -> Progress:
        started = reported = 0.0
        before = 0

        def report(done: int, total: int) -> None:
            nonlocal started, reported, before
            now = time.monotonic()
            if not started:  # loading and the first batch say nothing about the pace
                started, reported, before = now, now, done  # a resumed stage does not start at zero
            elif now - reported >= REPORT_SECONDS:
                reported = now
                if not self._ask("report", Running(key, done - before, total - before, now - started)):
                    raise _Unwanted

        return report

    def _ask(self, method: str, *arguments: object) -> Any:
        return ray.get(getattr(self.coordinator, method).remote(self.number, *arguments))
