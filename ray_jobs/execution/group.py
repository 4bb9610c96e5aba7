"""Runs a worker group under Ray Train. Its owner and its controller are on the head, and import no torch."""

import os
from dataclasses import dataclass
from typing import Any

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig

from ray_jobs.cluster.capacity import Shape
from ray_jobs.cluster.connection import TUNING
from ray_jobs.cluster.preflight import Probe
from ray_jobs.ray_internals import HEALTH_CHECK_VARIABLE, make_trainer
from sweeps.engine.store import Store


class _Devices(Backend):
    share_cuda_visible_devices = True  # NCCL needs the workers of a node to see each other's GPUs


@dataclass
class _OwnRendezvous(BackendConfig):
    backend: str = "gloo"  # `TorchTrainer` reads this field, but `rendezvous.py` chooses the backend

    @property
    def backend_cls(self) -> type[Backend]:
        return _Devices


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

        os.environ.setdefault(HEALTH_CHECK_VARIABLE, "0.5")  # also how long leaving takes
        shape, scratch = self.shape, self.probe.scratch
        variables = {name: value for name, value in TUNING.items() if name not in os.environ}
        if not shape.gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ""
        train: Any = ray.train  # mypy sees the classes of the old Train, which have other fields
        make_trainer(
            serve,
            _OwnRendezvous(),
            scaling_config=train.ScalingConfig(
                num_workers=shape.workers,
                use_gpu=shape.gpus > 0,
                resources_per_worker={"CPU": 0.0} | shape.bundle,
                label_selector={"ray.io/node-id": f"!in({','.join(avoided)})"} if avoided else None,
            ),
            run_config=train.RunConfig(
                f"group-{self.number}",
                scratch.path,
                scratch.system,
                train.FailureConfig(
                    max_preemption_failures=0
                ),  # or it would hold its stage until a node came
                worker_runtime_env={"env_vars": variables},
            ),
        ).fit()

    def ask(self, method: str, *arguments: object) -> Any:
        return ray.get(getattr(self.coordinator, method).remote(self.number, *arguments))
