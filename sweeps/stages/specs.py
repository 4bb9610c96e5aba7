"""What each stage is a function of, besides the content of its input files.

Raise a stage's version whenever its result changes. No path, device or worker count belongs here.
"""

from typing import ClassVar

from sweeps.settings import PQ, Frozen, Model, Training

Groups = tuple[tuple[int, ...], ...]


class Spec(Frozen):
    stage: ClassVar[str]
    version: ClassVar[int]


class DataSpec(Spec):
    stage, version = "data", 1
    source_digest: str
    classes: tuple[int, ...]
    per_class: int | None
    size: int | None


class NetSpec(Spec):
    """A stage that runs the building block."""

    model: Model


class TrainingSpec(NetSpec):
    training: Training
    flip: bool
    seed: int


class BaseSpec(TrainingSpec):
    stage, version = "base", 1


class ConfusionSpec(NetSpec):
    stage, version = "confusion", 1


class HierarchySpec(Spec):
    stage, version = "hierarchy", 1
    K: int
    gamma: float | None
    seed: int


class FineSpec(TrainingSpec):
    """Keyed by its classes, and not by the K or γ that led to them."""

    stage, version = "fine", 1
    classes: tuple[int, ...]


class CompressSpec(Spec):
    stage, version = "compress", 1
    pq: PQ
    seed: int


class OutputsSpec(NetSpec):
    stage, version = "outputs", 1
    views: int


class ScoreSpec(Spec):
    stage, version = "score", 1
    groups: Groups
    beta: float | None


class FinalSpec(NetSpec):
    """The only stage that reads the test split."""

    stage, version = "test", 1
    groups: Groups
    beta: float | None
    views: int


SPECS: tuple[type[Spec], ...] = (
    DataSpec,
    BaseSpec,
    ConfusionSpec,
    HierarchySpec,
    FineSpec,
    CompressSpec,
    OutputsSpec,
    ScoreSpec,
    FinalSpec,
)
VERSIONS = {spec.stage: spec.version for spec in SPECS}
