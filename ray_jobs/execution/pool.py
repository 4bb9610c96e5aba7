"""Starts the coordinator, and gives it the means to start worker groups."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray

from ray_jobs.cluster.capacity import Capacity, Shape, Shapes
from ray_jobs.cluster.preflight import Probe
from ray_jobs.execution.coordinator import Coordinator, Status
from ray_jobs.ray_internals import HEAD_NODE
from sweeps.engine.store import Artifact, Request, Store
from sweeps.engine.trial_context import Runner
from sweeps.search.halving import SuccessiveHalving

CLOSING_SECONDS = 15


@dataclass(frozen=True)
class Pool:
    coordinator: Any

    def build(self, requests: Sequence[Request]) -> list[Artifact]:
        artifacts: list[Artifact] = ray.get(self.coordinator.build.remote(requests))
        return artifacts

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        """`build`, for threads that may outlive this block. In `ray.get`, one would hang once Ray is gone."""
        over, asking = Future[Any](), threading.Lock()

        def build(requests: Sequence[Request]) -> list[Artifact]:
            with asking:
                answer = over if over.done() else self.coordinator.build.remote(requests).future()
            artifacts: list[Artifact] = next(as_completed([answer, over])).result()
            return artifacts

        try:
            yield build
        finally:
            with asking:
                over.set_exception(CancelledError())

    def status(self, capacity: Capacity) -> Status:
        status: Status = ray.get(self.coordinator.status.remote(capacity))
        return status

    def alive(self) -> bool:
        try:
            self.build([])
        except ray.exceptions.RayActorError:
            return False
        return True


class CoordinatorActor(Coordinator):
    async def close(self) -> None:
        """It ends itself, and last: killed while a group is starting, it would leave its GPU reserved."""
        await super().close()
        ray.actor.exit_actor()


@contextmanager
def worker_pool(store: Store, shapes: Shapes, probe: Probe, halving: SuccessiveHalving) -> Iterator[Pool]:
    """The job owns the groups, and no trial does: a stage outlives the trial that first asked for it."""
    actor = ray.remote(CoordinatorActor).options(
        num_cpus=0, resources={HEAD_NODE: 0.001}, max_concurrency=10_000
    )
    coordinator: Any = actor.remote(
        store, shapes, Capacity.of(ray.nodes()), partial(_launch, store, probe), halving
    )
    try:
        coordinator.warm_up.remote()
        yield Pool(coordinator)
    finally:
        ray.wait([coordinator.close.remote()], timeout=CLOSING_SECONDS)


async def _launch(store: Store, probe: Probe, number: int, shape: Shape, avoided: list[str]) -> None:
    await _own_group.remote(number, ray.get_runtime_context().current_actor, store, shape, probe, avoided)


@ray.remote(num_cpus=0, resources={HEAD_NODE: 0.0001}, max_retries=0, max_calls=1)
def _own_group(
    number: int, coordinator: Any, store: Store, shape: Shape, probe: Probe, avoided: list[str]
) -> None:
    from ray_jobs.execution.group import (
        Group,  # Train is slow to import, and the coordinator must not wait for it
    )

    Group(number, coordinator, store, shape, probe).fit(avoided)
