"""Counts the backbone's layers, by which the FC report tells deep nets from shallow ones."""

from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.net_stage import (
    NetStage,
)

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class DepthStage(NetStage):
    name, runs_on = "depth", "any"

    def build(self, context: StageContext) -> StageOutput:
        return StageOutput(result={"layers": self.load(context).untrained_net().depth})

    def estimate(self, context: EstimateContext) -> Estimate:
        return Estimate({"layers": self.profile(context).profile.depth})
