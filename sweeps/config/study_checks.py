"""Finds what is wrong with the declarations of a user's study, before anything runs."""

import re
from collections import Counter
from collections.abc import Hashable, Iterator
from typing import Any

from sweeps.config.settings import Settings
from sweeps.engine.frozen import FrozenModel
from sweeps.engine.metric import Metric
from sweeps.engine.stage import Stage
from sweeps.engine.study import Study

RESERVED_STAGES = ("data", "backbone", "census", "default")
RESERVED_METRICS = {
    *("trial", "state", "variant", "search", "control", "within_constraints", "pareto", "finalist"),
    *("recommended", "timed_on", "cause", "mlflow_run_id", "seeds"),
    *Settings.model_fields.keys() - {"params"},
}
"""The results table has other uses for these names."""


def study_fault(study: Study) -> str | None:
    """Return the first fault, as the rest of a sentence about the study."""
    return next(_faults(study), None)


def is_metric_name(name: str) -> bool:
    return name.isidentifier() and name not in RESERVED_METRICS


def _faults(study: Any) -> Iterator[str]:
    if not isinstance(study, Hashable):
        yield "cannot be hashed; make it a plain class, or a frozen dataclass"
    if not _is_subclass(study.Params, FrozenModel):
        yield "needs Params that are a subclass of FrozenModel"
    if not (isinstance(study.stages, tuple | list) and all(_is_subclass(s, Stage) for s in study.stages)):
        yield "needs a tuple of Stage classes as its stages, such as (Train,)"
    if not (isinstance(study.metrics, tuple | list) and all(isinstance(m, Metric) for m in study.metrics)):
        yield "needs a tuple of Metric objects as its metrics, such as (Metric('val_loss'),)"
    for stage in study.stages:
        if not re.fullmatch("[a-z][a-z_]*", name := getattr(stage, "name", "")) or name in RESERVED_STAGES:
            yield (
                f"has the stage {stage.__name__}, which needs a name of lower-case letters and '_', "
                f"other than {', '.join(RESERVED_STAGES)}"
            )
        if stage.runs_on not in ("one", "all", "any"):
            yield f"has the stage {stage.__name__}, whose runs_on must be one, all or any"
    for name, count in Counter(stage.name for stage in study.stages).items():
        if count > 1:
            yield f"has {count} stages named {name}; give each a name of its own"
    if not any(metric.objective and metric.split == "val" for metric in study.metrics):
        yield "has no validation metric; give it metrics such as (Metric('val_accuracy', maximize=True),)"
    for metric in study.metrics:
        if not is_metric_name(metric.name):
            yield f"has the metric {metric.name!r}, which cannot be a column; give it another name"
        if metric.objective and metric.split == "test":
            yield "lists a test metric, which must not guide a search; list val_NAME, which brings test_NAME"
        if not callable(metric.format):
            yield f"has the metric {metric.name}, whose format must be a function, such as '{{:.2%}}'.format"
        if metric.function and (metric.split != "val" or "<" in str(metric.import_path)):
            yield f"has the metric {metric.name}; name it val_NAME, and give it a top-level function"


def _is_subclass(value: Any, base: type) -> bool:
    return isinstance(value, type) and issubclass(value, base)
