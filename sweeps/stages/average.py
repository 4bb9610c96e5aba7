"""Scores the average of an ensemble's stored probabilities."""

from typing import TYPE_CHECKING, Literal

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.scoring import ScoringStage, predictions

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class AverageStage(ScoringStage):
    name, runs_on = "average", "any"

    split: Literal["validation", "test"]

    @property
    def prefix(self) -> str:
        return "test" if self.split == "test" else "val"

    def build(self, context: StageContext) -> StageOutput:
        members = sorted(filter(str.isdigit, context.digests), key=int)
        first, *others = (context.tensors(member)["probabilities"] for member in members)
        mean, labels = sum(others, first) / len(members), context.labels(self.split)
        metrics = self.metrics(self.prefix, mean, labels)
        return StageOutput(result={"errors": metrics}, parts=predictions(labels, model=mean))

    def estimate(self, context: EstimateContext) -> Estimate:
        return self.estimated_output(self.prefix, context, False, 0, [])
