"""The base net's confusion matrix on the held-out split. One serves every K and γ."""

from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.net_stage import (
    NetStage,
)
from sweeps.stages.shared.tasks import ForwardPass

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class ConfusionStage(NetStage):
    name, runs_on, stores_model = "confusion", "all", True

    def build(self, context: StageContext) -> StageOutput:
        from hdcnn_core.inference.metrics import confusion

        loader = self.load(context)
        held_out = loader.images("held_out")
        [probabilities] = loader.evaluate(loader.hdcnn().outputs, held_out, 1, context.progress)
        votes, mean = confusion(probabilities, held_out.labels)
        return StageOutput({"confusion": votes, "mean_probabilities": mean})

    def estimate(self, context: EstimateContext) -> Estimate:
        net = self.profile(context)
        return Estimate(size=8 * net.classes**2, work=[(ForwardPass(net, 1), context.data.count("held_out"))])
