"""The fields of a sweep file, with their limits and defaults."""

from typing import Annotated, Any, Literal, get_args

from pydantic import AfterValidator, BaseModel, BeforeValidator, ConfigDict, Field, field_validator

from hdcnn_core.backbones import BACKBONES
from hdcnn_core.errors import suggestion

MAX_TRIALS = 10_000

Metric = Literal[
    "val_error", "val_top5_error", "val_balanced_error", "params", "flops", "model_bytes", "components_run"
]
METRICS: tuple[str, ...] = get_args(Metric)


def _no_flag(value: Any) -> Any:
    if isinstance(value, bool):
        raise ValueError("give a number")
    return value


def _known_backbone(name: str) -> str:
    if name not in BACKBONES:
        raise ValueError(suggestion(name, BACKBONES))
    return name


Number = Annotated[float, BeforeValidator(_no_flag)]
Positive = Annotated[float, Field(gt=0), BeforeValidator(_no_flag)]
Count = Annotated[int, Field(ge=1), BeforeValidator(_no_flag)]
Seed = Annotated[int, Field(ge=0, lt=2**31), BeforeValidator(_no_flag)]


class Frozen(BaseModel):
    """Validated defaults and finite numbers make equal settings serialise to equal text."""

    model_config = ConfigDict(frozen=True, extra="forbid", validate_default=True, allow_inf_nan=False)


class Data(Frozen):
    source: Annotated[str, Field(min_length=1)] = "digits"
    size: Annotated[Count, Field(le=1024)] | None = None
    classes: Count | tuple[str, ...] | None = None
    per_class: Count | None = None

    @field_validator("classes", mode="before")
    @classmethod
    def _names_are_text(cls, value: Any) -> Any:
        return sorted({str(name) for name in value}) if isinstance(value, list) else value


class Augment(Frozen):
    flip: bool | None = None
    """Null leaves it to the source: digits are not mirrored, and photographs are."""


class Model(Frozen):
    backbone: Annotated[str, AfterValidator(_known_backbone)] = "nin"
    batch_norm: bool = True
    dropout: Annotated[Number, Field(ge=0, lt=1)] = 0


class Training(Frozen):
    epochs: Positive = 12
    iterations: Count | None = None
    batch_size: Annotated[Count, Field(ge=2)] = 128
    lr: Positive = 0.016
    weight_decay: Annotated[Number, Field(ge=0)] = 0.1


class FineTraining(Training):
    epochs: Positive = 2
    lr: Positive = 0.008


class Hierarchy(Frozen):
    K: Count = 2
    gamma: Positive | None = None


class PQ(Frozen):
    s: Count
    k: Annotated[Count, Field(le=256)]


class Gating(Frozen):
    beta: Positive | None = None


class Score(Frozen):
    views: Annotated[Literal[1, 2, 10], BeforeValidator(_no_flag)] = 1


class Settings(Frozen):
    """Everything that decides one trial's result. Any of it can be swept."""

    study: Literal["hdcnn"] = "hdcnn"
    recipe: Literal["fast"] = "fast"
    seed: Seed = 0
    data: Data = Data()
    augment: Augment = Augment()
    model: Model = Model()
    base: Training = Training()
    hierarchy: Hierarchy = Hierarchy()
    fine: FineTraining = FineTraining()
    finetune: None = None
    pq: PQ | None = None
    gating: Gating = Gating()
    score: Score = Score()


class Range(Frozen):
    low: Number
    high: Number
    log: bool = False
    step: Positive | None = None


class SearchSettings(Frozen):
    sampler: Literal["grid", "random", "tpe", "nsga2"] | None = None
    trials: Annotated[Count, Field(le=MAX_TRIALS)] | None = None
    objectives: Annotated[tuple[Metric, ...], Field(min_length=1)] = ("val_error",)
    constraints: dict[Metric, Number] = Field(default_factory=dict)
    """The most that each of these metrics may be."""
    finalists: Count = 1
    seed: Seed = 0

    @field_validator("objectives", mode="before")
    @classmethod
    def _one_is_a_list(cls, value: Any) -> Any:
        return [value] if isinstance(value, str) else value


class SweepFile(Settings):
    name: str
    space: dict[str, Any] = Field(default_factory=dict)
    search: SearchSettings = SearchSettings()
