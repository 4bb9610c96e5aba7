"""Scores the predictions of all folds together, so that each image outside the test split counts once."""

from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.scoring import ScoringStage

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class PoolStage(ScoringStage):
    """The input F/M is the score of fold F's member M, and base/F that of its base net."""

    name, runs_on = "pool", "any"

    folds: int
    members: int

    def build(self, context: StageContext) -> StageOutput:
        import torch

        from hdcnn_core.inference.gating import Mixture

        def mean(fold: int) -> torch.Tensor:
            scores = [context.tensors(f"{fold}/{member}")["probabilities"] for member in range(self.members)]
            return torch.stack(scores).mean(dim=0)

        model = torch.cat(list(map(mean, range(self.folds))))
        base = torch.cat([context.tensors(f"base/{fold}")["probabilities"] for fold in range(self.folds)])
        mixture = Mixture(probabilities=model, coarse=base, executed=model[:, :0])
        return self.output("val", mixture, context.labels("validation"), keep=False)

    def estimate(self, context: EstimateContext) -> Estimate:
        return self.estimated_output(
            "val", context, False, context.inputs["0/0"].result["errors"]["val_error"], []
        )
