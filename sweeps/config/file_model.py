"""The pydantic model of a whole sweep file. It depends on the study, which names metrics, stages and more."""

import math
from functools import cache
from types import GenericAlias
from typing import Annotated, Any, Literal, Self

from pydantic import BeforeValidator, Field, create_model, model_validator

from sweeps.config.registry import SAMPLERS
from sweeps.config.search_settings import SearchSettings
from sweeps.config.settings import Count, Number, Settings, as_list
from sweeps.config.steps import Written
from sweeps.config.validation import field_names
from sweeps.engine.frozen import FrozenModel
from sweeps.engine.metric import metric_table
from sweeps.engine.study import Study

COMMON_SECTIONS = ("study", "recipe", "seed", "data")


class Workers(FrozenModel):
    workers: Annotated[Count, Field(le=1024)] = 1
    gpus: Annotated[Number, Field(ge=0)] | None = None
    """Per worker. None means one, if the cluster has any."""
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
    """Each study's subclass adds a field per stage. Resources are no part of a result's identity."""

    default: Workers = Workers()


class ReportSettings(FrozenModel):
    share_images: bool = False
    """Keep the validation images in copies of the report that leave the home."""


class SweepFile(Settings):
    name: str
    space: dict[str, Any] = Field(default_factory=dict)
    steps: Written | None = None
    search: SearchSettings = SearchSettings()
    variants: dict[str, dict[str, Any]] | None = None
    controls: tuple[str, ...] | None = None
    resources: Resources | None = None
    report: ReportSettings = ReportSettings()


@cache
def file_model(study: Study) -> type[SweepFile]:
    """Return the model of a sweep file for this study."""
    as_tuple = BeforeValidator(as_list)
    objectives = [metric.name for metric in study.metrics if metric.objective]
    own: dict[str, Any] = {
        "sampler": (_one_of([*SAMPLERS, *study.samplers]) | None, None),
        "objectives": (Annotated[_some_of(objectives), Field(min_length=1), as_tuple], objectives[0]),
        "constraints": (GenericAlias(dict, (_one_of(objectives), Number)), {}),
    }
    search = create_model("SearchSettings", __base__=SearchSettings, **own)
    search.metrics = metric_table(study.metrics)
    stages: dict[str, Any] = {s.name: (Workers | None, None) for s in study.stages if s.runs_on != "any"}
    fields: dict[str, Any] = {
        "params": (study.Params, {}),
        "search": (search, {}),
        "resources": (create_model("Resources", __base__=Resources, **stages) | None, None),
    }
    if study.controls:
        fields["controls"] = (Annotated[_some_of(list(study.controls)), as_tuple] | None, None)
    return create_model("SweepFile", __base__=SweepFile, **fields)


@cache
def trial_fields(study: Study) -> list[str]:
    """Return the dotted name of each setting that this study reads. Any of them can be swept."""
    sections = {*COMMON_SECTIONS, *study.sections, *["params"] * bool(study.Params.model_fields)}
    return [name for name in field_names(file_model(study)) if name.partition(".")[0] in sections]


def _some_of(names: list[str]) -> Any:
    return GenericAlias(tuple, (_one_of(names), ...))


def _one_of(names: list[str]) -> Any:
    return Literal[*names]
