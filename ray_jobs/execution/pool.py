"""Runs the coordinator as a Ray actor, and its worker groups as Ray tasks."""

import threading
from collections.abc import Iterator, Sequence
from concurrent.futures import CancelledError, Future, as_completed
from contextlib import contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any

import ray

from ray_jobs.cluster.capacity import Capacity, GroupSpec, GroupSpecs
from ray_jobs.cluster.preflight import NodeCheck
from ray_jobs.execution.coordinator import Coordinator, Status
from ray_jobs.ray_internals import HEAD_NODE
from sweeps.engine.store import Artifact, Request, Store
from sweeps.engine.trial_context import Runner
from sweeps.search.halving import SuccessiveHalving

CLOSING_SECONDS = 15


@dataclass(frozen=True)
class Pool:
    """A handle to the coordinator, which can be sent to other processes."""

    coordinator: Any

    @contextmanager
    def runner(self) -> Iterator[Runner]:
        """Yield a function that builds stages. Calls that still wait when the block ends are cancelled.

        It waits on a future, since a thread in `ray.get` would hang once Ray has shut down.
        """
        ended, lock = Future[Any](), threading.Lock()

        def build(requests: Sequence[Request]) -> list[Artifact]:
            with lock:
                answer = ended if ended.done() else self.coordinator.build.remote(requests).future()
            artifacts: list[Artifact] = next(as_completed([answer, ended])).result()
            return artifacts

        try:
            yield build
        finally:
            with lock:
                ended.set_exception(CancelledError())

    def status(self, capacity: Capacity) -> Status:
        status: Status = ray.get(self.coordinator.status.remote(capacity))
        return status

    def is_alive(self) -> bool:
        try:
            with self.runner() as build:
                build([])
        except ray.exceptions.RayActorError:
            return False
        return True


class CoordinatorActor(Coordinator):
    async def close(self) -> None:
        """Exit after the groups. If killed while a group starts, it would leave that group's GPU reserved."""
        await super().close()
        ray.actor.exit_actor()


@contextmanager
def worker_pool(
    store: Store, specs: GroupSpecs, node_check: NodeCheck, halving: SuccessiveHalving
) -> Iterator[Pool]:
    """Run the coordinator until the block ends. The job owns it, since a stage can outlive a trial."""
    actor = ray.remote(CoordinatorActor).options(
        num_cpus=0, resources={HEAD_NODE: 0.001}, max_concurrency=10_000
    )
    coordinator: Any = actor.remote(
        store, specs, Capacity.of(ray.nodes()), partial(_launch, store, node_check), halving
    )
    try:
        coordinator.warm_up.remote()
        yield Pool(coordinator)
    finally:
        ray.wait([coordinator.close.remote()], timeout=CLOSING_SECONDS)


async def _launch(
    store: Store, node_check: NodeCheck, number: int, spec: GroupSpec, avoided: list[str]
) -> None:
    await _run_group.remote(number, ray.get_runtime_context().current_actor, store, spec, node_check, avoided)


@ray.remote(num_cpus=0, resources={HEAD_NODE: 0.0001}, max_retries=0, max_calls=1)
def _run_group(
    number: int, coordinator: Any, store: Store, spec: GroupSpec, node_check: NodeCheck, avoided: list[str]
) -> None:
    from ray_jobs.execution.group import WorkerGroup  # keeps Ray Train out of the coordinator's imports

    WorkerGroup(number, coordinator, store, spec, node_check).fit(avoided)
