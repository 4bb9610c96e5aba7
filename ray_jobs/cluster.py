"""Connects to the Ray that RAY_ADDRESS names, or starts a private one that stays on loopback."""

import gc
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from typing import Any, Self
from unittest.mock import patch

import ray
from ray._private import ray_constants
from ray._private.node import Node

LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this gives the node the address 127.0.0.1 on Linux too. Otherwise Ray looks
    # up a route to a public address, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program starves the sweep
}
TUNING = {
    "GOMP_SPINCOUNT": "3000",  # torch's idle threads share these cores with Ray's
    # glibc would hand a step's activations back to the system, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(2**28),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}
"""For the processes of a local Ray, unless the user has set them."""
MAX_CPUS = 8
"""These nets gain little from more threads, so a larger machine runs several stages at once."""


@dataclass(frozen=True)
class Capacity:
    """How many worker groups fit on the cluster, and what each takes: a GPU, if there are any."""

    groups: int
    cpus: int
    gpu: bool

    @classmethod
    def of(cls, nodes: list[dict[str, Any]]) -> Self:
        alive = [node["Resources"] for node in nodes if node["Alive"]]
        if with_gpus := [node for node in alive if node.get("GPU")]:
            cpus = min(int(node.get("CPU", 0) // node["GPU"]) for node in with_gpus)
            return cls(sum(int(node["GPU"]) for node in with_gpus), min(cpus, MAX_CPUS), gpu=True)
        counts = [int(node["CPU"]) for node in alive if node.get("CPU", 0) >= 1] or [1]
        cpus = min(counts) // -(-min(counts) // MAX_CPUS)  # the largest equal parts: 12 cores are 2 × 6
        return cls(sum(count // cpus for count in counts), cpus, gpu=False)


@contextmanager
def connected() -> Iterator[Capacity]:
    """A caller who has already connected to Ray stays connected."""
    if ray.is_initialized():
        yield Capacity.of(ray.nodes())
        return
    try:
        with _own_sigterm_handler():
            if os.environ.get("RAY_ADDRESS", "") in ("", "local"):
                start_local()
            else:
                ray.init()
        yield Capacity.of(ray.nodes())
    finally:
        disconnect()


def start_local(**options: Any) -> None:
    os.environ.update(LOCAL_ENVIRONMENT)
    os.environ.update(TUNING | dict(os.environ))
    ray_constants.ENABLE_RAY_CLUSTER = False  # this process read the variable when it imported Ray
    # Even with the dashboard and usage statistics off, Ray starts an API server, whose first act is
    # to ask cloud metadata addresses who hosts it. No option stops that, and nothing here needs that
    # server. Should Ray rename the method, this raises and nothing starts.
    with patch.object(Node, "start_api_server"):
        ray.init("local", include_dashboard=False, object_store_memory=2**28, **options)


def disconnect() -> None:
    """If another thread collects one of Ray's handles while Ray shuts down, Ray ends the whole process."""
    gc.disable()
    try:
        ray.shutdown()
    finally:
        gc.enable()


@contextmanager
def _own_sigterm_handler() -> Iterator[None]:
    """`ray.init` replaces it."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
