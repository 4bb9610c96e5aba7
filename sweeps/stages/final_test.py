"""Scores a finalist on the test split. No other stage runs a net on that split."""

from functools import partial
from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext, Work
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.net_stage import (
    DeployedModel,
)
from sweeps.stages.shared.scoring import ScoringStage

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class FinalTestStage(DeployedModel, ScoringStage):
    name, runs_on = "test", "all"

    keep: bool = False
    """Store the probabilities too, for an ensemble's average."""

    def build(self, context: StageContext) -> StageOutput:
        from hdcnn_core.inference.gating import Mixture

        loader = self.load(context)
        test, predict = loader.images("test"), partial(loader.hdcnn().predict, gate=self.gate)
        mixture = Mixture(*loader.evaluate(predict, test, self.views, context.progress))
        return self.output("test", mixture, test.labels, self.keep)

    def estimate(self, context: EstimateContext) -> Estimate:
        work: Work = [(self.forward_pass(context), context.data.count("test"))]
        return self.estimated_output("test", context, self.keep, 0, work)
