"""The resources of worker groups, and how many groups fit on a cluster."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from itertools import zip_longest
from typing import Any, Self

from sweeps.config.file_model import Workers
from sweeps.engine.stage import Stage

MAX_CPUS = 8
"""These nets gain little from more threads, so a larger machine runs several stages at once."""


@dataclass(frozen=True)
class GroupSpec:
    """A worker group's number of workers, and the CPUs and GPUs of each worker."""

    workers: int = 1
    cpus: int = 0
    gpus: float = 0

    @property
    def bundle(self) -> dict[str, float]:
        return {name: amount for name, amount in (("CPU", self.cpus), ("GPU", self.gpus)) if amount}

    def __str__(self) -> str:
        each = " and ".join(f"{amount:g} {name}" for name, amount in self.bundle.items())
        return f"{self.workers} worker{'s' * (self.workers > 1)} with {each}{' each' * (self.workers > 1)}"


@dataclass(frozen=True)
class GroupSpecs:
    by_stage: Mapping[str, GroupSpec]
    """The spec for each stage name, and for `default`."""

    @property
    def default(self) -> GroupSpec:
        return self.by_stage["default"]

    def of(self, stage: Stage) -> GroupSpec | None:
        """Return the spec that a stage needs, or None if any group will do."""
        return None if stage.runs_on == "any" else self.by_stage.get(stage.name, self.default)

    def __iter__(self) -> Iterator[GroupSpec]:
        return iter(dict.fromkeys(self.by_stage.values()))


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[Mapping[str, float]]
    """The resources of each live node."""
    ids: Sequence[str] = ()
    """Ray's IDs of those nodes."""

    @classmethod
    def of(cls, nodes: Sequence[Mapping[str, Any]]) -> Self:
        alive = [node for node in nodes if node["Alive"]]
        return cls([node["Resources"] for node in alive], [node["NodeID"] for node in alive])

    def without_gpus_of(self, ids: Collection[str]) -> Self:
        """Return the capacity that is left if these nodes' GPUs are not used."""
        nodes = zip_longest(self.nodes, self.ids)
        return replace(self, nodes=[{**node, "GPU": 0} if id_ in ids else node for node, id_ in nodes])

    def total(self, resource: str) -> float:
        return sum(node.get(resource, 0) for node in self.nodes)

    def count(self, spec: GroupSpec) -> int:
        """Return how many such groups fit on the empty cluster. A worker cannot use parts of two GPUs."""

        def on(node: Mapping[str, float]) -> float:
            by_cpus = node.get("CPU", 0) // spec.cpus if spec.cpus else math.inf
            return min(by_cpus, node.get("GPU", 0) * int(round(1 / spec.gpus, 6)) if spec.gpus else math.inf)

        return int(sum(map(on, self.nodes))) // spec.workers

    def fits(self, groups: Sequence[GroupSpec]) -> bool:
        """True if the groups fit together in the cluster's total resources. Ray chooses their nodes."""
        return all(groups.count(spec) <= self.count(spec) for spec in set(groups)) and all(
            round(sum(spec.workers * spec.bundle.get(name, 0) for spec in groups), 6) <= self.total(name)
            for name in ("CPU", "GPU")
        )

    def resolve(self, asked: Workers, on_gpus: bool) -> GroupSpec:
        """Fill in a `resources` entry. By default a GPU worker reserves no CPU, so every GPU can be used."""
        gpus = float(on_gpus) if asked.gpus is None else asked.gpus
        if gpus or asked.cpus:
            return GroupSpec(asked.workers, asked.cpus or 0, gpus)
        smallest = min((int(node["CPU"]) for node in self.nodes if node.get("CPU", 0) >= 1), default=1)
        parts = range(-(-smallest // MAX_CPUS), smallest + 1)  # the largest equal ones: 12 cores are 2 × 6
        specs = [GroupSpec(asked.workers, smallest // n) for n in parts]
        return next(filter(self.count, specs), specs[-1])
