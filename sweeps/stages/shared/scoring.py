"""The base class of the stages that compute metrics from probabilities."""

from collections.abc import Callable, Iterable
from typing import TYPE_CHECKING, Any

from hdcnn_core.inference.metrics import error, missed_top5
from hdcnn_core.user_code import imported
from sweeps.config.metrics import ERRORS, METRICS
from sweeps.engine.estimate import Estimate, EstimateContext, Work
from sweeps.engine.metric import SPLIT_NAMES, Metric
from sweeps.engine.stage import Stage, StageOutput, Tensors, is_built_in

if TYPE_CHECKING:
    from torch import Tensor

    from hdcnn_core.inference.gating import Mixture

PREDICTIONS = "guesses"
"""The part that holds each image's predicted class. Stages stored before release 0.4 lack it."""
MISSED_TOP5 = "_missed_top5"
"""Ends the name of a tensor in that part, since release 0.6."""
MoreMetrics = tuple[tuple[str, str], ...]
"""The name and the function's import path of each metric besides the three errors."""


class ScoringStage(Stage):
    more_metrics: MoreMetrics = ()

    def user_code(self) -> list[str]:
        paths = (path for _, path in self.more_metrics if not is_built_in(path))
        return [*super().user_code(), *paths]

    def metrics(self, split: str, probabilities: Tensor, labels: Tensor) -> dict[str, float]:
        functions: dict[str, Callable[[Tensor, Tensor], float]] = {
            **{
                metric.kind: metric.function
                for metric in METRICS
                if metric.function and metric.kind in ERRORS
            },
            **{kind: imported(path) for kind, path in self.more_metrics},
        }
        return {f"{split}_{kind}": float(of(probabilities, labels)) for kind, of in functions.items()}

    def output(self, split: str, mixture: Mixture, labels: Tensor, keep: bool, **more: object) -> StageOutput:
        """Return a model's metrics and its coarse component's error. `keep` stores the probabilities."""
        metrics = self.metrics(split, mixture.probabilities, labels)
        metrics[f"base_{split}_error"] = error(mixture.coarse, labels)
        kept = {"probabilities": mixture.probabilities} if keep else {}
        parts = predictions(labels, model=mixture.probabilities, base=mixture.coarse)
        return StageOutput(kept, {"errors": metrics, **more}, parts=parts)

    def estimated_output(
        self, split: str, context: EstimateContext, keep: bool, error: float, work: Work, **more: Any
    ) -> Estimate:
        kinds, images = [*ERRORS, *dict(self.more_metrics)], context.data.count(SPLIT_NAMES[split])
        metrics = dict.fromkeys([*(f"{split}_{kind}" for kind in kinds), f"base_{split}_error"], error)
        size = 4 * images * len(context.data.class_counts) if keep else 0
        return Estimate({"errors": metrics, **more}, size, work, parts={PREDICTIONS: 10 * images})


def more_metrics(metrics: Iterable[Metric]) -> MoreMetrics:
    """Return the value of `ScoringStage.more_metrics` for a study's metrics."""
    return tuple((m.kind, m.import_path) for m in metrics if m.import_path and m.kind not in ERRORS)


def predictions(labels: Tensor, **probabilities: Tensor) -> dict[str, Tensors]:
    """Return the part with each model's prediction per image, from which paired intervals are computed."""
    found = {}
    for name, values in probabilities.items():
        found[name] = values.argmax(dim=1).int()
        found[name + MISSED_TOP5] = missed_top5(values, labels)
    return {PREDICTIONS: found}
