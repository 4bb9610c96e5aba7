"""The splits on which a finalist is trained once more: the validation images join the fit split."""

from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import Stage, StageOutput

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class RefitStage(Stage):
    name, runs_on = "refit", "any"

    def build(self, context: StageContext) -> StageOutput:
        import torch

        fit = torch.cat([context.rows("fit"), context.rows("validation")])
        return StageOutput(
            {"fit": fit, "validation": fit[:0]}, {"splits": {"fit": len(fit), "validation": 0}}
        )

    def estimate(self, context: EstimateContext) -> Estimate:
        count = context.data.count("fit", "validation")
        return Estimate({"splits": {"fit": count, "validation": 0}}, 8 * count)
