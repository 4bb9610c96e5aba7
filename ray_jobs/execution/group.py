"""Runs a worker group under Ray Train. Its owner and its controller are on the head, and import no torch."""

import os
from dataclasses import dataclass
from typing import Any

import ray
from ray.train.backend import Backend, BackendConfig
from ray.train.v2.api.config import FailureConfig, RunConfig, ScalingConfig
from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer

from ray_jobs.cluster.capacity import Shape
from ray_jobs.cluster.connection import TUNING
from ray_jobs.cluster.preflight import Probe
from sweeps.engine.store import Store


class _Devices(Backend):
    share_cuda_visible_devices = True  # NCCL needs the workers of a node to see each other's GPUs


@dataclass
class _OwnRendezvous(BackendConfig):
    @property
    def backend_cls(self) -> type[Backend]:
        return _Devices


class _Trainer(DataParallelTrainer):
    def _create_default_callbacks(self) -> list[Any]:
        """Without two that are not needed: a group has no Ray data set, and its resources go with its job.

        The first would start a process for each group. The second asks the API server, which local mode
        lacks, and so delays leaving by 12 s.
        """
        unwanted = ("DatasetsCallback", "PlacementGroupCleanerCallback")
        return [c for c in super()._create_default_callbacks() if type(c).__name__ not in unwanted]


@dataclass(frozen=True)
class Group:
    """It ends with any of its workers. The coordinator then gives its stage to whichever group is free."""

    number: int
    coordinator: Any
    store: Store
    shape: Shape
    probe: Probe

    def fit(self, avoided: list[str]) -> None:
        """Run the group until it leaves, on any nodes but those with these IDs."""

        def serve() -> None:
            from ray_jobs.execution.worker import serve

            serve(self)

        os.environ.setdefault("RAY_TRAIN_HEALTH_CHECK_INTERVAL_S", "0.5")  # also how long leaving takes
        shape, scratch = self.shape, self.probe.scratch
        variables = {name: value for name, value in TUNING.items() if name not in os.environ}
        if not shape.gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ""
        _Trainer(
            serve,
            backend_config=_OwnRendezvous(),
            scaling_config=ScalingConfig(
                num_workers=shape.workers,
                use_gpu=shape.gpus > 0,
                resources_per_worker={"CPU": 0.0} | shape.bundle,
                label_selector={"ray.io/node-id": f"!in({','.join(avoided)})"} if avoided else None,
            ),
            run_config=RunConfig(  # type: ignore[arg-type]  # mypy sees Train's old class
                f"group-{self.number}",
                scratch.path,
                scratch.system,
                FailureConfig(max_preemption_failures=0),  # or it would hold its stage until a node came
                worker_runtime_env={"env_vars": variables},
            ),
        ).fit()

    def ask(self, method: str, *arguments: object) -> Any:
        return ray.get(getattr(self.coordinator, method).remote(self.number, *arguments))
