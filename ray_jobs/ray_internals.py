"""Every use of Ray's private names, internal resources and undocumented variables.

tests/ray_jobs/test_ray_internals.py checks each against the installed Ray. Run it before raising Ray's upper
bound in pyproject.toml. Imports are inside the functions, so importing this module does not import Ray.
"""

from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any
from unittest.mock import patch

HEAD_NODE = "node:__internal_head__"
"""A resource that only the head node has, in the amount of 1."""
LOCAL_ENVIRONMENT = {
    "RAY_USAGE_STATS_ENABLED": "0",
    # Despite its name, this gives the node the address 127.0.0.1 on Linux too. Otherwise Ray looks
    # up a route to a public address, and listens on every interface.
    "RAY_ENABLE_WINDOWS_OR_OSX_CLUSTER": "0",
    "RAY_TRAIN_ENABLE_PREEMPTION_WATCHER": "0",
    "RAY_worker_niceness": "0",  # at Ray's 15, any other busy program starves the sweep
}
"""The variables of a local Ray."""
AUTO_CONNECT_VARIABLE = "RAY_ENABLE_AUTO_CONNECT"
"""Unless this is 0, a call made without a connection starts a Ray with Ray's own defaults."""
HEALTH_CHECK_VARIABLE = "RAY_TRAIN_HEALTH_CHECK_INTERVAL_S"
"""How often Ray Train polls its workers."""
JOB_CONFIG_VARIABLE = "RAY_JOB_CONFIG_JSON_ENV_VAR"
"""Where `ray job submit` leaves the runtime environment for `ray.init`."""
WORKING_DIR_VARIABLE = "RAY_RUNTIME_ENV_CREATE_WORKING_DIR"
"""A runtime environment uses this to refer to files in its `working_dir`."""
PY_MODULES_FOLDER = "py_modules_files"
"""The folder in which a node unpacks each `py_modules` entry."""
UNUSED_CALLBACKS = ("DatasetsCallback", "PlacementGroupCleanerCallback")
"""The first starts a process per worker group. The second waits 12 s for an API server in a local Ray."""


@contextmanager
def loopback_only_start(process_group: int) -> Iterator[None]:
    """Make a `ray.init` in this block stay on loopback, and put Ray's processes in this process group.

    Even with the dashboard and usage statistics off, Ray starts an API server, which asks cloud metadata
    addresses who hosts it. No public option stops that, so there is no fallback: if Ray has renamed any of
    these names, this raises and nothing starts.
    """
    from ray._private import ray_constants, services
    from ray._private.node import Node

    if ray_constants.ENABLE_RAY_CLUSTER:  # read from the environment when Ray was imported
        ray_constants.ENABLE_RAY_CLUSTER = False
    popen = partial(services.ConsolePopen, process_group=process_group)
    with patch.object(Node, "start_api_server"), patch.object(services, "ConsolePopen", popen):
        yield


def cpu_count() -> int:
    """Return the number of CPUs that a local Ray would have, which respects a container's limit."""
    from ray._private.utils import get_num_cpus

    return int(get_num_cpus())


def visible_gpus() -> tuple[list[str], str | None]:
    """Return the IDs of the GPUs that a local Ray would have, and the variable that selects among them."""
    from ray._private.accelerators import get_accelerator_manager_for_resource

    vendor = get_accelerator_manager_for_resource("GPU")
    assert vendor
    count = vendor.get_current_node_num_accelerators()
    visible = vendor.get_current_process_visible_accelerator_ids()
    ids = [str(number) for number in range(count)] if visible is None else visible[:count]
    return ids, vendor.get_visible_accelerator_ids_env_var()


def unpacked_folder_name(uri: str) -> str:
    """Return the name of the folder into which a node unpacks this upload."""
    from ray._private.runtime_env.packaging import get_local_dir_from_uri

    return get_local_dir_from_uri(uri, "").name


def has_autoscaler() -> bool:
    """True if the cluster can grow. An autoscaler gives its nodes instance IDs, and `ray start` does not."""
    return any(node.instance_id for node in _cluster_status().cluster_resource_state.node_states)


def feasibility_poller(placement_group_id: str) -> Callable[[], bool | None]:
    """Return a function that tells whether the autoscaler can make room for a pending placement group.

    That function returns None until the autoscaler has seen the request.
    """
    asked_at = 0

    def poll() -> bool | None:
        nonlocal asked_at
        status = _cluster_status()
        cluster, autoscaler = status.cluster_resource_state, status.autoscaling_state
        if any(placement_group_id in request.details for request in cluster.pending_gang_resource_requests):
            asked_at = asked_at or cluster.cluster_resource_state_version
        if not asked_at or autoscaler.last_seen_cluster_resource_state_version < asked_at:
            return None
        infeasible = autoscaler.infeasible_gang_resource_requests
        return not any(placement_group_id in request.details for request in infeasible)

    return poll


def _cluster_status() -> Any:
    from ray.core.generated import autoscaler_pb2
    from ray.experimental.internal_kv import internal_kv_get_gcs_client

    reply = autoscaler_pb2.GetClusterStatusReply  # type: ignore[attr-defined]  # it is generated
    return reply.FromString(internal_kv_get_gcs_client().get_cluster_status())


def make_trainer(train: Callable[[], None], backend: Any, **configs: Any) -> Any:
    """Return a Ray Train trainer: one that imports no torch if Ray has it, or else the public one."""
    try:
        from ray.train.v2.api.data_parallel_trainer import DataParallelTrainer
    except ImportError:
        from ray.train.torch import TorchTrainer

        return TorchTrainer(train, torch_config=backend, **configs)

    class Trainer(DataParallelTrainer):
        def _create_default_callbacks(self) -> list[Any]:
            callbacks = super()._create_default_callbacks()
            return [callback for callback in callbacks if type(callback).__name__ not in UNUSED_CALLBACKS]

    return Trainer(train, backend_config=backend, **configs)
