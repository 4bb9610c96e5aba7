"""What each stage is a function of, besides the content of its input files.

Raise a stage's version when its result changes by more than rounding, which differs between devices too.
No path, device or worker count belongs here.
A field at its default stays out of the key, so a new option leaves stored stages valid.
"""

from collections.abc import Mapping
from typing import ClassVar, Literal

from hdcnn_core.backbones import Architecture
from hdcnn_core.inference.gate import Gate
from hdcnn_core.training.schedule import Augmentation, Init, Schedule
from sweeps.config.settings import PQ, Compression, FrozenModel, Head

Groups = tuple[tuple[int, ...], ...]
GUESSES = "guesses"
"""A part of `score`, `test` and `average`. Those that were stored before release 0.4 lack it."""
COUNTED = {"counted": "with attention"}
"""In the result of `base` and `fine`. Up to release 0.5, their `flops` left out attention on a CPU."""
MISSED_TOP5 = "_missed_top5"
"""Ends the name of a tensor in that part, since release 0.6."""


class Spec(FrozenModel):
    stage: ClassVar[str]
    version: ClassVar[int]


class DataSpec(Spec):
    stage, version = "data", 1
    source_digest: str
    classes: tuple[int, ...]
    per_class: int | None
    size: int | None
    group: str | Literal[False] | None = None
    resize: Literal["crop", "whole"] | None = "crop"
    data_version: int = 1


class CensusSpec(Spec):
    """For `hdsweep data`. No trial asks for it."""

    stage, version = "census", 2
    source_digest: str


class BackboneSpec(Spec):
    """A building block from elsewhere, checked, with its pretrained weights as the stage's file."""

    stage, version = "backbone", 1
    backbone: str
    code: str
    weights: bool | str
    """The digest of the user's file, or whether to take the publisher's."""


class ZCASpec(Spec):
    stage, version = "zca", 1


class NetSpec(Spec):
    """A stage that runs the building block."""

    model: Architecture
    code: str = ""
    """The digest of the source of a user's own backbone."""
    shared: int | None = None
    """The cut, unless it is the backbone's own."""


class TrainingSpec(NetSpec):
    training: Schedule
    flip: bool
    variation: Augmentation = Augmentation()
    seed: int


class BaseSpec(TrainingSpec):
    stage, version = "base", 1
    held_out: bool = False
    init: Init = None


class DepthSpec(NetSpec):
    stage, version = "depth", 1


class FlopsSpec(NetSpec):
    """Counts again the operations of a base net and its components, for stages that lack `COUNTED`."""

    stage, version = "flops", 1


class ScreenSpec(TrainingSpec):
    """Trains several heads at once on the frozen features of a base net that has none."""

    stage, version = "screen", 1
    heads: tuple[Head, ...]
    head_dropout: float
    held_out: bool


class ConfusionSpec(NetSpec):
    stage, version = "confusion", 1


class HierarchySpec(Spec):
    stage, version = "hierarchy", 1
    K: int
    gamma: float | None
    seed: int
    max_size: int | None = None
    given: Groups | None = None


class FineSpec(TrainingSpec):
    """Keyed by its classes, and not by the K or γ that led to them."""

    stage, version = "fine", 1
    classes: tuple[int, ...]
    warm_classifier: bool = True
    init: Init = None


class FinetuneSpec(TrainingSpec):
    stage, version = "finetune", 1
    groups: Groups
    consistency: float


class CompressSpec(NetSpec):
    stage, version = "compress", 1
    pq: PQ | None
    options: Compression
    seed: int


class OutputsSpec(NetSpec):
    stage, version = "outputs", 1
    views: int | tuple[float, ...]


class GatedSpec(Spec):
    groups: Groups
    beta: float | None
    confidence: float | None = None
    mixture: Literal["paper", "by_class"] = "paper"

    @property
    def gate(self) -> Gate:
        return Gate(self.groups, self.beta, self.confidence, self.mixture)


class ScoreSpec(GatedSpec):
    stage, version = "score", 1
    keep: bool = False
    """Store the probabilities too, for an average."""


class FinalSpec(NetSpec, GatedSpec):
    """The only stage that runs a net on the test split."""

    stage, version = "test", 1
    views: int | tuple[float, ...]
    keep: bool = False


class AverageSpec(Spec):
    stage, version = "average", 1
    split: Literal["validation", "test"]


class TimedModel(NetSpec, GatedSpec):
    """One of the models of a `TimingSpec`."""

    views: int | tuple[float, ...]


class TimingSpec(Spec):
    """Times several models in turn, so that their latencies compare. Model n's inputs are named n/NAME."""

    stage, version = "timing", 3
    models: tuple[TimedModel, ...]


def model_inputs[T](inputs: Mapping[str, T], number: int) -> dict[str, T]:
    """Return the inputs of one model of a `TimingSpec`, under their plain names."""
    return {name.partition("/")[2]: file for name, file in inputs.items() if name.startswith(f"{number}/")}


SPECS: tuple[type[Spec], ...] = (
    DataSpec,
    BackboneSpec,
    ZCASpec,
    BaseSpec,
    DepthSpec,
    FlopsSpec,
    ScreenSpec,
    ConfusionSpec,
    HierarchySpec,
    FineSpec,
    FinetuneSpec,
    CompressSpec,
    OutputsSpec,
    ScoreSpec,
    AverageSpec,
    FinalSpec,
    TimingSpec,
)
VERSIONS = {spec.stage: spec.version for spec in SPECS}
