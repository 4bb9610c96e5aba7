"""Recounts the operations of a base net and its components that were stored without `COUNTED`."""

from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.net_stage import (
    NetStage,
)

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class FlopsStage(NetStage):
    name = "flops"

    def build(self, context: StageContext) -> StageOutput:
        import torch

        from hdcnn_core.models.nets import count_flops

        loader = self.load(context)
        with torch.no_grad():
            model, pixels = loader.hdcnn(), loader.images("fit").sample(1).centre_crops()
            features = model.base.shared(pixels)
            counts = {str(k): count_flops(model.fine[k], features.clone()) for k in model.fine}
            return StageOutput(result={"base": count_flops(model.base, pixels), **counts})

    def estimate(self, context: EstimateContext) -> Estimate:
        results = {name: made.result for name, made in context.inputs.items()}
        return Estimate({name: result["flops"] for name, result in results.items() if "flops" in result})
