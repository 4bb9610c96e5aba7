"""Tells an autoscaler what the sweep could use, and asks it what can be had."""

import time
from collections.abc import Sequence
from typing import Any

import ray
from ray.core.generated import autoscaler_pb2
from ray.experimental.internal_kv import internal_kv_get_gcs_client

from ray_jobs.cluster.capacity import Shape

ANSWER_SECONDS = 20
"""An autoscaler looks at the cluster every five."""
MAX_WANTED = 64


def is_elastic() -> bool:
    """KubeRay and the cluster launcher name their instances, and `ray start` does not."""
    return any(node.instance_id for node in _status().cluster_resource_state.node_states)


def can_be_had(shape: Shape) -> bool | None:
    """Null if no autoscaler answers."""
    demand = Demand()
    demand.set([shape])
    try:
        [(_, group)], asked = demand.groups, None
        deadline = time.monotonic() + ANSWER_SECONDS
        while not group.wait(0.5):
            status = _status()
            cluster, answer = status.cluster_resource_state, status.autoscaling_state
            if any(group.id.hex() in wanted.details for wanted in cluster.pending_gang_resource_requests):
                asked = asked or cluster.cluster_resource_state_version
            if asked and answer.last_seen_cluster_resource_state_version >= asked:
                return not any(
                    group.id.hex() in no.details for no in answer.infeasible_gang_resource_requests
                )
            if time.monotonic() > deadline:
                return None
        return True
    finally:
        demand.set([])


class Demand:
    """A placement group for each worker group that finds no room.

    Unlike `request_resources`, these go with the job, so a killed driver leaves no node paid for.
    """

    def __init__(self) -> None:
        self.groups: list[tuple[Shape, Any]] = []

    def set(self, shapes: Sequence[Shape]) -> None:
        """One that has found room gives it up, to the worker group that it stood for."""
        missing, kept = list(shapes[:MAX_WANTED]), []
        for shape, group in self.groups:
            if shape in missing:
                missing.remove(shape)
                if ray.util.placement_group_table(group)["state"] != "CREATED":
                    kept.append((shape, group))
                    continue
            ray.util.remove_placement_group(group)
        self.groups = kept + [(s, ray.util.placement_group([s.bundle] * s.workers)) for s in missing]


def _status() -> Any:
    reply = autoscaler_pb2.GetClusterStatusReply  # type: ignore[attr-defined]  # it is generated
    return reply.FromString(internal_kv_get_gcs_client().get_cluster_status())
