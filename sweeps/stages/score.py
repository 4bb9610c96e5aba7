"""Scores one gate on the validation split, from the stored outputs. It runs no net."""

from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput, Tensors
from sweeps.stages.shared import guesses
from sweeps.stages.shared.net_stage import GatedStage
from sweeps.stages.shared.scoring import ScoringStage

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class ScoreStage(GatedStage, ScoringStage):
    name, runs_on = "score", "any"

    keep: bool = False
    """Store the probabilities too, for an ensemble's average."""

    def build(self, context: StageContext) -> StageOutput:
        from hdcnn_core.inference.gating import Mixture, mix

        def mixed(stored: Tensors) -> Mixture:
            return mix(stored["coarse"], self.gate, lambda k, rows: stored[str(k)][rows])

        mixture = Mixture.concatenate(map(mixed, context.sharded_tensors("outputs")))
        labels = context.labels("validation")
        context.progress(len(labels), len(labels))
        share_run = [count / len(labels) for count in mixture.executed.sum(dim=0).tolist()]
        return self.output("val", mixture, labels, self.keep, share_run=share_run)

    def estimate(self, context: EstimateContext) -> Estimate:
        shares, outputs = guesses.shares_run(self.groups, self.beta), context.inputs["outputs"]
        error = guesses.error(outputs.spec["model"].get("head", ()), outputs.size * (1 + sum(shares)))
        return self.estimated_output("val", context, self.keep, error, [], share_run=shares)
