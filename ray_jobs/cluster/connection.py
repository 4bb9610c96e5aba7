"""Connects to the Ray that RAY_ADDRESS names, or starts a private one that stays on loopback."""

import gc
import os
import signal
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager
from subprocess import PIPE, Popen
from typing import Any

import ray

from ray_jobs.cluster.address import has_cluster
from ray_jobs.cluster.job_folder import job_folder_as_module
from ray_jobs.cluster.local_gpus import local_gpus
from ray_jobs.ray_internals import HEAD_NODE, LOCAL_ENVIRONMENT, loopback_only_start
from sweeps.dotted import fingerprint
from sweeps.engine.home import Home, already_running

WORKER_ENVIRONMENT = {
    "GOMP_SPINCOUNT": "3000",  # torch's idle threads share these cores with Ray's
    # glibc would hand a step's activations back to the system, and fault them in again for the next.
    "MALLOC_MMAP_THRESHOLD_": str(2**28),
    "MALLOC_TRIM_THRESHOLD_": str(2**30),
}
"""Variables that speed up the workers. The user's own values take precedence."""

_local = ExitStack()


@contextmanager
def connected() -> Iterator[None]:
    """Connect to Ray until the block ends. A caller who was already connected stays connected."""
    if ray.is_initialized():
        yield
        return
    try:
        with _keep_sigterm_handler():
            if has_cluster():
                with job_folder_as_module():
                    ray.init()
            else:
                start_local()
        yield
    finally:
        disconnect()


@contextmanager
def cluster_lock(home: Home, sweep: str) -> Iterator[None]:
    """Lock the sweep across the cluster with a named actor. The home's file lock covers one machine."""
    name = f"{sweep}-{fingerprint(str(home))[:16]}"
    lock = ray.remote(_Lock).options(
        name=name, namespace="hdsweep", num_cpus=0, resources={HEAD_NODE: 0.0001}
    )
    try:
        held: Any = lock.remote()
    except ray.exceptions.ActorAlreadyExistsError:
        raise already_running(sweep) from None
    try:
        yield
    finally:
        ray.kill(held)


class _Lock:
    pass


def start_local(**options: Any) -> None:
    """Start a private Ray, with the GPUs that torch can use. `options` go to `ray.init`."""
    gpus = local_gpus()
    options.setdefault("num_gpus", gpus.usable)
    os.environ.update(LOCAL_ENVIRONMENT | gpus.environment)
    for name in WORKER_ENVIRONMENT.keys() - os.environ.keys():
        os.environ[name] = WORKER_ENVIRONMENT[name]
        _local.callback(os.environ.pop, name, None)  # the caller's later programs must not inherit it
    # Ray gets a process group of its own, so that it outlives a signal to ours while the run closes. The
    # group's first member kills it once this process closes the pipe or dies.
    reaper = _local.enter_context(
        Popen(["/bin/sh", "-c", "read _; kill -KILL 0"], stdin=PIPE, process_group=0)
    )
    with loopback_only_start(reaper.pid):
        ray.init("local", include_dashboard=False, object_store_memory=2**28, **options)


def disconnect() -> None:
    """Shut Ray down, and stop the local Ray if there is one."""
    gc.disable()  # Ray ends the whole process if another thread collects one of its handles meanwhile
    try:
        ray.shutdown()
    finally:
        gc.enable()
        _local.close()


@contextmanager
def _keep_sigterm_handler() -> Iterator[None]:
    """Restore the SIGTERM handler after the block, since `ray.init` replaces it."""
    handler = signal.getsignal(signal.SIGTERM)
    yield
    if threading.current_thread() is threading.main_thread():
        signal.signal(signal.SIGTERM, handler)
