"""The fields of a sweep file, with their limits, and the defaults that hold where a recipe gives none.

A stored record that lacks a field takes its default from here, so a new field's default must change nothing.
"""

import math
import re
from typing import Annotated, Any, Literal, Self, get_args

from pydantic import (
    AfterValidator,
    BaseModel,
    BeforeValidator,
    ConfigDict,
    Field,
    StrictBool,
    field_validator,
    model_validator,
)

from hdcnn_core.backbones import BACKBONES, LIBRARIES
from hdcnn_core.errors import suggestion

MAX_TRIALS = 10_000
MAX_WIDTH = 8
MAX_HEAD_WIDTH, MAX_HEAD_DEPTH = 16_384, 8
TRAINED = ("base", "fine", "finetune")
LENGTHS = ("epochs", "iterations")
UNITS = {"s": 1, "m": 60, "h": 3600, "d": 86400}
FOREIGN_BACKBONE = re.compile(rf"({'|'.join(LIBRARIES)})[\w.-]+|\w+(\.\w+)*:\w+")

Metric = Literal[
    "val_error", "val_top5_error", "val_balanced_error", "params", "flops", "model_bytes", "components_run"
]
Control = Literal["base", "double_width", "ensemble", "equal_compute", "int8"]
METRICS: tuple[str, ...] = get_args(Metric)


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _listed(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _widths(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, int) else value


def _seconds(value: Any) -> Any:
    if not isinstance(value, str) or value.isdecimal():
        return value
    part = r"(\d+(?:\.\d+)?) *(s|sec|seconds?|m|min|minutes?|h|hours?|d|days?) *"
    if not re.fullmatch(f"({part})+", value := value.strip().lower()):
        raise ValueError("give a time such as 90s, 30m, 1h30m or 2d")
    return sum(float(number) * UNITS[unit[0]] for number, unit in re.findall(part, value))


def _known_backbone(name: str) -> str:
    if name not in BACKBONES and not FOREIGN_BACKBONE.fullmatch(name):
        raise ValueError(f"{suggestion(name, BACKBONES)} (or timm/NAME, torchvision/NAME, module:function)")
    return name


Number = Annotated[float, BeforeValidator(_no_flag)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_no_flag)]
Part = Annotated[Number, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_no_flag)]
Seed = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_no_flag)]
HeadWidth = Annotated[Count, Field(le=MAX_HEAD_WIDTH)]
Head = tuple[int, ...]
"""The widths of the hidden layers, from the features to the classifier."""


class FrozenModel(BaseModel):
    """Validated defaults and finite numbers make equal settings serialise to equal text."""

    model_config = ConfigDict(
        frozen=True, extra="forbid", validate_default=True, allow_inf_nan=False, serialize_by_alias=True
    )


class Data(FrozenModel):
    source: Annotated[str, Field(min_length=1)] = "digits"
    size: Annotated[Count, Field(le=1024)] | None = None
    classes: Count | tuple[str, ...] | None = None
    per_class: Count | None = None
    group: Annotated[str, Field(min_length=1)] | Literal[False] | None = None
    resize: Literal["crop", "whole"] | None = "crop"
    """Null decides from the training images."""
    version: Annotated[Literal[1, 2], BeforeValidator(_no_flag)] = 1
    """How images are read. 1 is as in release 0.5: docs/data.md lists the differences."""

    @field_validator("classes", mode="before")
    @classmethod
    def _names_are_text(cls, value: Any) -> Any:
        return sorted({str(name) for name in value}) if isinstance(value, list) else value


class Augment(FrozenModel):
    flip: bool | None = None
    """Null decides from the training images."""
    alternate: bool = False
    scale: Annotated[Number, Field(ge=1, le=4)] = 1
    cutout: Part = 0
    rotate: Annotated[Number, Field(ge=0, le=180)] = 0
    vertical: bool = False


class Model(FrozenModel):
    backbone: Annotated[str, AfterValidator(_known_backbone)] = "nin"
    pretrained: StrictBool | Annotated[str, Field(pattern=r"\.safetensors$")] | None = None
    width: Annotated[Positive, Field(le=MAX_WIDTH)] = 1
    shared: Annotated[int, Field(ge=0), BeforeValidator(_no_flag)] | None = None
    batch_norm: bool = True
    dropout: Part = 0
    zca: bool = False
    init: Positive | Literal["he"] | None = None
    head: Annotated[tuple[HeadWidth, ...], Field(max_length=MAX_HEAD_DEPTH), BeforeValidator(_widths)] = ()
    head_dropout: Part = 0.1

    @property
    def weights(self) -> bool | str:
        """What `pretrained` comes to: null means yes for a library's model."""
        return self.backbone.startswith(LIBRARIES) if self.pretrained is None else self.pretrained


class Training(FrozenModel):
    epochs: Positive = 12
    iterations: Count | None = None
    batch_size: Annotated[Count, Field(ge=2)] = 128
    lr: Positive = 0.016
    weight_decay: Annotated[Number, Field(ge=0)] = 0.1
    optimizer: Literal["muon", "sgd"] = "muon"
    decay_at: tuple[Part, ...] | None = None
    decay_factor: Annotated[Positive, Field(le=1)] = 0.1
    nesterov: bool = False
    fan_in: Count | None = None


class BaseTraining(Training):
    label_smoothing: Part = 0
    held_out: bool = False
    classifier_boost: Positive = 1
    loss: Literal["cross_entropy", "hinge"] = "cross_entropy"


class FineTraining(Training):
    epochs: Positive = 2
    lr: Positive = 0.008
    label_smoothing: Part = 0
    warm_classifier: bool = True


class Finetuning(Training):
    epochs: Positive = 1
    batch_size: Annotated[Count, Field(ge=2)] = 256
    lr: Positive = 0.0005
    consistency: Annotated[Number, Field(ge=0, alias="lambda")] = 20


class Hierarchy(FrozenModel):
    K: Count = 2
    gamma: Positive | None = None
    max_size: Count | None = None
    groups: Literal["cifar100"] | Annotated[tuple[tuple[str, ...], ...], Field(min_length=1)] | None = None

    @field_validator("groups", mode="before")
    @classmethod
    def _lists_of_names(cls, value: Any) -> Any:
        groups = list(value.values()) if isinstance(value, dict) else value
        if isinstance(groups, list) and all(isinstance(group, list) for group in groups):
            return sorted(sorted({str(name) for name in group}) for group in groups)
        return value


class Codes(FrozenModel):
    s: Count
    k: Annotated[Count, Field(le=256)]


class PQ(FrozenModel):
    s: Count | None = None
    k: Annotated[Count, Field(le=256)] | None = None
    layers: Annotated[dict[str, Codes | None] | None, Field(exclude_if=lambda layers: not layers)] = None
    """Exceptions to (s, k); or, without those, the only layers to compress."""

    @model_validator(mode="after")
    def _complete(self) -> Self:
        if self.s or self.k or not self.layers:
            Codes.model_validate({name: value for name, value in (("s", self.s), ("k", self.k)) if value})
        return self


class Compression(FrozenModel):
    delta: bool = False
    shared_centres: bool = False
    int8: bool = False


class Gating(FrozenModel):
    beta: Positive | None = None
    confidence: Annotated[Positive, Field(le=1)] | None = None
    mixture: Literal["paper", "by_class"] = "paper"


class Score(FrozenModel):
    views: Annotated[Literal[1, 2, 10, "dense"], BeforeValidator(_no_flag)] = 1
    scales: Annotated[tuple[Annotated[Positive, Field(ge=0.5, le=4)], ...], Field(min_length=1)] | None = None


class Settings(FrozenModel):
    """Everything that decides one trial's result. Any of it can be swept."""

    study: Literal["hdcnn", "fc"] = "hdcnn"
    recipe: Literal["fast", "paper"] = "fast"
    seed: Seed = 0
    data: Data = Data()
    augment: Augment = Augment()
    model: Model = Model()
    base: BaseTraining = BaseTraining()
    hierarchy: Hierarchy | None = Hierarchy()
    """Null: the flat base net."""
    fine: FineTraining = FineTraining()
    finetune: Finetuning | None = None
    pq: PQ | None = None
    compression: Compression = Compression()
    gating: Gating = Gating()
    score: Score = Score()
    ensemble: Annotated[Count, Field(le=16)] = 1

    def with_head(self, head: Head) -> Self:
        return self.model_copy(update={"model": self.model.model_copy(update={"head": head})})

    @property
    def viewing(self) -> int | tuple[float, ...]:
        """A number of crops, or the scales of dense testing: by default those that training jitters over."""
        if self.score.views != "dense":
            return self.score.views
        most = self.augment.scale
        return tuple(sorted(set(self.score.scales or (1.0, (1 + most) / 2, most))))


class Range(FrozenModel):
    low: Number
    high: Number
    log: bool = False
    step: Positive | None = None


class EarlyStopping(FrozenModel):
    reduction: Annotated[Count, Field(ge=2)] = 3
    grace: Annotated[Number, Field(ge=0.001, le=0.5)] = 0.1


class ScreeningSettings(FrozenModel):
    share: Annotated[Positive, Field(le=1)] = 0.25
    keep: Count = 1


class Workers(FrozenModel):
    workers: Annotated[Count, Field(le=1024)] = 1
    gpus: Annotated[Number, Field(ge=0)] | None = None
    """A worker. Null: one, if the cluster has any."""
    cpus: Count | None = None

    @model_validator(mode="after")
    def _usable(self) -> Self:
        if (self.gpus or 0) > 1:
            raise ValueError(
                f"a worker uses one GPU at most; for more, set workers: {math.ceil(self.gpus or 0)}"
            )
        if 0 < (self.gpus or 0) < (1 if self.workers > 1 else 0.01):
            raise ValueError("give gpus: 1 for several workers, and at least 0.01 for one")
        return self


class Resources(FrozenModel):
    """By the kind of stage. They are no part of a result's identity."""

    default: Workers = Workers()
    base: Workers | None = None
    screen: Workers | None = None
    confusion: Workers | None = None
    fine: Workers | None = None
    finetune: Workers | None = None
    compress: Workers | None = None
    outputs: Workers | None = None
    test: Workers | None = None


class SearchSettings(FrozenModel):
    sampler: Literal["grid", "random", "tpe", "nsga2", "greedy", "screen"] | None = None
    trials: Annotated[Count, Field(le=MAX_TRIALS)] | None = None
    budget: Annotated[
        Positive | None, BeforeValidator(_seconds, json_schema_input_type=float | str | None)
    ] = None
    """The seconds after which a run starts no more trials. It can be written as 90s, 30m, 1h30m or 2d."""
    objectives: Annotated[tuple[Metric, ...], Field(min_length=1), BeforeValidator(_listed)] = ("val_error",)
    constraints: dict[Metric, Number] = Field(default_factory=dict)
    """The most that each of these metrics may be."""
    finalists: Count = 1
    seed: Seed = 0
    seeds: Annotated[Count, Field(le=100)] = 1
    per: Annotated[tuple[str, ...], BeforeValidator(_listed)] | None = None
    max_width: HeadWidth = 4096
    max_depth: Annotated[Count, Field(le=MAX_HEAD_DEPTH)] | None = None
    early_stopping: EarlyStopping | None = None
    screening: ScreeningSettings = ScreeningSettings()

    @field_validator("early_stopping", mode="before")
    @classmethod
    def _switch(cls, value: Any) -> Any:
        return {} if value is True or value in ("asha", "ASHA") else None if value is False else value

    @property
    def by_error_alone(self) -> bool:
        return self.objectives == ("val_error",) and not self.constraints


class ReportSettings(FrozenModel):
    share_images: bool = False
    """Keep the validation images in copies of the report that leave the home."""


class SweepFile(Settings):
    name: str
    space: dict[str, Any] = Field(default_factory=dict)
    search: SearchSettings = SearchSettings()
    variants: dict[str, dict[str, Any]] | None = None
    controls: Annotated[tuple[Control, ...], BeforeValidator(_listed)] | None = None
    resources: Resources | None = None
    report: ReportSettings = ReportSettings()
