"""The shapes of worker groups, and how many of them a cluster's nodes hold."""

import math
from collections.abc import Collection, Iterator, Mapping, Sequence
from dataclasses import dataclass, replace
from typing import Any, Self

from sweeps.config.file_model import Workers
from sweeps.engine.stage import Stage

MAX_CPUS = 8
"""These nets gain little from more threads, so a larger machine runs several stages at once."""


@dataclass(frozen=True)
class Shape:
    """A group's workers, and what each of them takes."""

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
class Shapes:
    by_stage: Mapping[str, Shape]
    """It has a `default`."""

    @property
    def default(self) -> Shape:
        return self.by_stage["default"]

    def of(self, stage: Stage) -> Shape | None:
        """Return the shape that a stage needs, or None if any group will do."""
        return None if stage.runs_on == "any" else self.by_stage.get(stage.name, self.default)

    def __iter__(self) -> Iterator[Shape]:
        return iter(dict.fromkeys(self.by_stage.values()))


@dataclass(frozen=True)
class Capacity:
    nodes: Sequence[Mapping[str, float]]
    """The resources of each that is alive."""
    ids: Sequence[str] = ()
    """Ray's IDs of those nodes."""

    @classmethod
    def of(cls, nodes: Sequence[Mapping[str, Any]]) -> Self:
        alive = [node for node in nodes if node["Alive"]]
        return cls([node["Resources"] for node in alive], [node["NodeID"] for node in alive])

    def without_gpus_of(self, ids: Collection[str]) -> Self:
        """Return the capacity that is left if these nodes' GPUs are not used."""
        places = {place for place, node in enumerate(self.ids) if node in ids}
        return replace(
            self, nodes=[{**n, "GPU": 0} if at in places else n for at, n in enumerate(self.nodes)]
        )

    def total(self, resource: str) -> float:
        return sum(node.get(resource, 0) for node in self.nodes)

    def count(self, shape: Shape) -> int:
        """Of such groups, were there no others. A worker cannot take parts of two GPUs."""

        def on(node: Mapping[str, float]) -> float:
            by_cpus = node.get("CPU", 0) // shape.cpus if shape.cpus else math.inf
            return min(
                by_cpus, node.get("GPU", 0) * int(round(1 / shape.gpus, 6)) if shape.gpus else math.inf
            )

        return int(sum(map(on, self.nodes))) // shape.workers

    def holds(self, groups: Sequence[Shape]) -> bool:
        """By the sums. Where each goes is for Ray to say."""
        return all(groups.count(shape) <= self.count(shape) for shape in set(groups)) and all(
            round(sum(shape.workers * shape.bundle.get(name, 0) for shape in groups), 6) <= self.total(name)
            for name in ("CPU", "GPU")
        )

    def shape(self, asked: Workers, on_gpus: bool) -> Shape:
        """A GPU's worker reserves no core unless asked to, so that every GPU of any node can be used."""
        gpus = float(on_gpus) if asked.gpus is None else asked.gpus
        if gpus or asked.cpus:
            return Shape(asked.workers, asked.cpus or 0, gpus)
        smallest = min((int(node["CPU"]) for node in self.nodes if node.get("CPU", 0) >= 1), default=1)
        parts = range(-(-smallest // MAX_CPUS), smallest + 1)  # the largest equal ones: 12 cores are 2 × 6
        shapes = [Shape(asked.workers, smallest // n) for n in parts]
        return next(filter(self.count, shapes), shapes[-1])
