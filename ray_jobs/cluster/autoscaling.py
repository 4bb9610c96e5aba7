"""Tells an autoscaler what the sweep could use, and asks it what can be had."""

import time
from collections.abc import Sequence
from typing import Any

import ray

from ray_jobs.cluster.capacity import Shape
from ray_jobs.ray_internals import feasibility_poller

ANSWER_SECONDS = 20
"""An autoscaler looks at the cluster every five."""
MAX_WANTED = 64


def can_be_had(shape: Shape) -> bool | None:
    """Null if no autoscaler answers."""
    group = ray.util.placement_group([shape.bundle] * shape.workers)
    is_feasible, deadline = feasibility_poller(group.id.hex()), time.monotonic() + ANSWER_SECONDS
    try:
        while not group.wait(0.5):
            if (answer := is_feasible()) is not None or time.monotonic() > deadline:
                return answer
        return True
    finally:
        ray.util.remove_placement_group(group)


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
