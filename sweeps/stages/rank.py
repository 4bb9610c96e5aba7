"""Estimates how good a frozen backbone is, by cross-validating a closed-form head on a small sample."""

from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.features import SAMPLED_PER_CLASS
from sweeps.stages.shared.net_stage import FEATURES, NetStage

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext

FOLDS = SAMPLED_PER_CLASS // 2


class RankStage(NetStage):
    name = "rank"

    shrinkage: float

    def build(self, context: StageContext) -> StageOutput:
        import torch
        from torch import nn

        from hdcnn_core.inference.metrics import error
        from hdcnn_core.models.discriminant import best_scale, fit_discriminant
        from hdcnn_core.training.copies import CENTRE

        rows = context.shared_tensors(f"{FEATURES}0/0")["rows"]  # ordered by class
        sample = self.load(context).features(rows)
        features, (classes, labels) = sample.read(CENTRE, rows), sample.labels.unique(return_inverse=True)
        head = nn.Linear(features.shape[1], len(classes), device=context.device).requires_grad_(False)
        fold, logits = torch.arange(len(rows), device=context.device) % FOLDS, head(features)
        for scored in (fold == number for number in range(FOLDS)):
            fit_discriminant(head, [(features[~scored], labels[~scored])], self.shrinkage)
            logits[scored] = head(features[scored])
        probabilities = (best_scale(logits, labels) * logits).softmax(dim=1)
        log_loss = nn.functional.nll_loss(probabilities.clamp(min=1e-4).log(), labels).item()
        return StageOutput(result={"error": error(probabilities, labels), "log_loss": log_loss})

    def estimate(self, context: EstimateContext) -> Estimate:
        guess = 1 / self.profile(context).profile.frozen.flops ** 0.1  # the largest is taken to win
        return Estimate({"error": 100 * guess, "log_loss": guess}, seconds=0.3)
