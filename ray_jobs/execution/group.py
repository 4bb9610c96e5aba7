"""Runs a worker group under Ray Train. Its controller is on the head node, and imports no torch."""

import os
from dataclasses import dataclass
from typing import Any

import ray
import ray.train
from ray.train.backend import Backend, BackendConfig

from ray_jobs.cluster.capacity import GroupSpec
from ray_jobs.cluster.connection import WORKER_ENVIRONMENT
from ray_jobs.cluster.preflight import NodeCheck
from ray_jobs.ray_internals import HEALTH_CHECK_VARIABLE, make_trainer
from sweeps.engine.store import Store


class _SharedDevices(Backend):
    share_cuda_visible_devices = True  # NCCL needs the workers of a node to see each other's GPUs


@dataclass
class _NoRendezvous(BackendConfig):
    backend: str = "gloo"  # `TorchTrainer` reads this field, but `rendezvous.py` chooses the backend

    @property
    def backend_cls(self) -> type[Backend]:
        return _SharedDevices


@dataclass(frozen=True)
class WorkerGroup:
    """One Ray Train run. It ends if any worker dies, and the coordinator then reassigns its stage."""

    number: int
    coordinator: Any
    store: Store
    spec: GroupSpec
    node_check: NodeCheck

    def fit(self, avoided: list[str]) -> None:
        """Run the group until it leaves, on any nodes but those with these IDs."""

        def serve() -> None:
            from ray_jobs.execution.worker import serve

            serve(self)

        os.environ.setdefault(HEALTH_CHECK_VARIABLE, "0.5")  # also how long leaving takes
        spec, scratch = self.spec, self.node_check.scratch
        variables = {name: value for name, value in WORKER_ENVIRONMENT.items() if name not in os.environ}
        if not spec.gpus:
            variables["CUDA_VISIBLE_DEVICES"] = ""
        train: Any = ray.train  # mypy sees the classes of the old Train, which have other fields
        make_trainer(
            serve,
            _NoRendezvous(),
            scaling_config=train.ScalingConfig(
                num_workers=spec.workers,
                use_gpu=spec.gpus > 0,
                resources_per_worker={"CPU": 0.0} | spec.bundle,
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

    def call(self, method: str, *arguments: object) -> Any:
        """Call one of the coordinator's methods for this group, and wait for its result."""
        return ray.get(getattr(self.coordinator, method).remote(self.number, *arguments))
