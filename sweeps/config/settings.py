"""The settings of one trial, with their limits, and the defaults that hold where a recipe gives none.

A stored record that lacks a field takes its default from here, so a new field's default must change nothing.
"""

import re
from typing import Annotated, Any, Literal, Self

from pydantic import (
    AfterValidator,
    BeforeValidator,
    Field,
    StrictBool,
    field_validator,
    model_validator,
)
from pydantic.json_schema import SkipJsonSchema

from hdcnn_core.backbones import BACKBONES, LIBRARIES
from hdcnn_core.errors import suggestion
from sweeps.engine.frozen import FrozenModel

MAX_WIDTH, MAX_COPIES = 8, 32
MAX_HEAD_WIDTH, MAX_HEAD_DEPTH = 16_384, 8
TRAINED = ("base", "fine", "finetune")
RESAMPLING = ("folds", "refit")
"""The fields of `Settings` that a sweep file gives under `search`."""
LENGTHS = ("epochs", "iterations")
IMPORT_PATH = r"\w+(\.\w+)*:\w+"
FOREIGN_BACKBONE = re.compile(rf"({'|'.join(LIBRARIES)})[\w.-]+|{IMPORT_PATH}")


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def as_list(value: Any) -> Any:
    return [value] if isinstance(value, str) else value


def _widths(value: Any) -> Any:
    return [] if value is None else [value] if isinstance(value, int) else value


def _frozen_blocks(value: Any) -> Any:
    """True is stored as `all`, since it would equal 1."""
    return "all" if value is True else 0 if value is False or value is None else value


def _known_backbone(name: str) -> str:
    if name not in BACKBONES and not FOREIGN_BACKBONE.fullmatch(name):
        raise ValueError(f"{suggestion(name, BACKBONES)} (or timm/NAME, torchvision/NAME, module:function)")
    return name


Number = Annotated[float, BeforeValidator(_no_flag)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_no_flag)]
Fraction = Annotated[Number, Field(ge=0, lt=1)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_no_flag)]
Seed = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_no_flag)]
HeadWidth = Annotated[Count, Field(le=MAX_HEAD_WIDTH)]
ImportPath = Annotated[str, Field(pattern=f"^{IMPORT_PATH}$")]
Head = tuple[int, ...]
"""The widths of the hidden layers, from the features to the classifier."""


class Data(FrozenModel):
    source: Annotated[str, Field(min_length=1)] = "digits"
    size: Annotated[Count, Field(le=1024)] | None = None
    classes: Count | tuple[str, ...] | None = None
    per_class: Count | None = None
    group: Annotated[str, Field(min_length=1)] | Literal[False] | None = None
    resize: Literal["crop", "whole"] | None = "crop"
    """None decides from the training images."""
    version: Annotated[Literal[1, 2], BeforeValidator(_no_flag)] = 1
    """How images are read. 1 is as in release 0.5: docs/data.md lists the differences."""

    @field_validator("classes", mode="before")
    @classmethod
    def _names_are_text(cls, value: Any) -> Any:
        return sorted({str(name) for name in value}) if isinstance(value, list) else value


class Augment(FrozenModel):
    flip: bool | None = None
    """None decides from the training images."""
    alternate: bool = False
    scale: Annotated[Number, Field(ge=1, le=4)] = 1
    cutout: Fraction = 0
    rotate: Annotated[Number, Field(ge=0, le=180)] = 0
    vertical: bool = False
    color: Fraction = 0
    mixup: Annotated[Number, Field(ge=0, le=10)] = 0
    copies: Annotated[Count, Field(le=MAX_COPIES)] | None = 1
    """The versions of each image whose frozen features are cached. None augments afresh, and caches none."""
    custom: Annotated[ImportPath | None, Field(exclude_if=lambda path: not path)] = None


class Model(FrozenModel):
    backbone: Annotated[str, AfterValidator(_known_backbone)] = "nin"
    pretrained: StrictBool | Annotated[str, Field(pattern=r"\.safetensors$")] | None = None
    size: Annotated[Count, Field(ge=8, le=1024)] | None = None
    """The side to which the net resizes the stored images."""
    frozen: Annotated[
        int | Literal["all"],
        BeforeValidator(_frozen_blocks, json_schema_input_type=bool | int | Literal["all"] | None),
    ] = 0
    """How many of the backbone's first blocks are not trained. A negative number counts from its end."""
    width: Annotated[Positive, Field(le=MAX_WIDTH)] = 1
    shared: Annotated[int, Field(ge=0), BeforeValidator(_no_flag)] | None = None
    batch_norm: bool = True
    dropout: Fraction = 0
    zca: bool = False
    init: Positive | Literal["he"] | None = None
    head: Annotated[tuple[HeadWidth, ...], Field(max_length=MAX_HEAD_DEPTH), BeforeValidator(_widths)] = ()
    head_dropout: Fraction = 0.1

    @property
    def weights(self) -> bool | str:
        """The effective value of `pretrained`: None means True for a library's model."""
        return self.backbone.startswith(LIBRARIES) if self.pretrained is None else self.pretrained


class Training(FrozenModel):
    epochs: Positive = 12
    iterations: Count | None = None
    batch_size: Annotated[Count, Field(ge=2)] = 128
    lr: Positive = 0.016
    weight_decay: Annotated[Number, Field(ge=0)] = 0.1
    optimizer: Literal["muon", "sgd", "adamw"] = "muon"
    decay_at: tuple[Fraction, ...] | None = None
    decay_factor: Annotated[Positive, Field(le=1)] = 0.1
    nesterov: bool = False
    fan_in: Count | None = None
    layer_decay: Annotated[Positive, Field(le=1)] = 1


class BaseTraining(Training):
    optimizer: Literal["muon", "sgd", "adamw", "lda"] = "muon"  # type: ignore[assignment]
    shrinkage: Annotated[Positive, Field(le=1)] = 0.3
    """For `lda`: how far the covariance is moved towards a multiple of the identity."""
    warm_start: bool = False
    """Start from the head that was trained on the frozen backbone."""
    calibrate: bool = False
    """If the held-out split is trained on, fit the temperature on the validation split."""
    label_smoothing: Fraction = 0
    held_out: bool = False
    classifier_boost: Positive = 1
    loss: Literal["cross_entropy", "hinge"] | ImportPath = "cross_entropy"


class FineTraining(Training):
    epochs: Positive = 2
    lr: Positive = 0.008
    label_smoothing: Fraction = 0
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

    study: str = "hdcnn"
    recipe: Literal["fast", "paper"] = "fast"
    seed: Seed = 0
    data: Data = Data()
    augment: Augment = Augment()
    model: Model = Model()
    base: BaseTraining = BaseTraining()
    hierarchy: Hierarchy | None = Hierarchy()
    """None trains only the flat base net."""
    fine: FineTraining = FineTraining()
    finetune: Finetuning | None = None
    pq: PQ | None = None
    compression: Compression = Compression()
    gating: Gating = Gating()
    score: Score = Score()
    ensemble: Annotated[Count, Field(le=16)] = 1
    params: dict[str, Any] = Field(default_factory=dict, exclude_if=lambda params: not params)
    """The fields of the study's `Params`."""
    folds: SkipJsonSchema[int | Literal["auto"]] = Field(1, exclude_if=lambda folds: folds == 1)
    """From `search.folds`. It and `refit` are the same for all of a sweep's trials."""
    refit: SkipJsonSchema[bool | None] = Field(None, exclude_if=lambda refit: refit is None)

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
