"""Requests nodes from Ray's autoscaler, and asks it which worker groups it can provide."""

import time
from collections.abc import Sequence
from typing import Any

import ray

from ray_jobs.cluster.capacity import GroupSpec
from ray_jobs.ray_internals import feasibility_poller

ANSWER_SECONDS = 20
"""An autoscaler looks at the cluster every 5 seconds."""
MAX_PENDING = 64


def autoscaler_can_provide(spec: GroupSpec) -> bool | None:
    """Return whether the cluster can grow to hold such a group, or None if no autoscaler answers."""
    group = ray.util.placement_group([spec.bundle] * spec.workers)
    is_feasible, deadline = feasibility_poller(group.id.hex()), time.monotonic() + ANSWER_SECONDS
    try:
        while not group.wait(0.5):
            if (answer := is_feasible()) is not None or time.monotonic() > deadline:
                return answer
        return True
    finally:
        ray.util.remove_placement_group(group)


class Demand:
    """Pending placement groups that show the autoscaler which worker groups do not fit yet.

    Unlike `request_resources`, they end with the job, so a killed driver keeps no node running.
    """

    def __init__(self) -> None:
        self.groups: list[tuple[GroupSpec, Any]] = []

    def set(self, specs: Sequence[GroupSpec]) -> None:
        """Keep one placement group per spec. One that was placed is removed, to make room for its workers."""
        missing, kept = list(specs[:MAX_PENDING]), []
        for spec, group in self.groups:
            if spec in missing:
                missing.remove(spec)
                if ray.util.placement_group_table(group)["state"] != "CREATED":
                    kept.append((spec, group))
                    continue
            ray.util.remove_placement_group(group)
        self.groups = kept + [(s, ray.util.placement_group([s.bundle] * s.workers)) for s in missing]
