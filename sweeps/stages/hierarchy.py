"""Clusters the classes into K groups, and lets the groups overlap (the HD-CNN paper's section 4)."""

from collections.abc import Sequence
from functools import cache
from typing import TYPE_CHECKING, Any

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import Stage, StageOutput
from sweeps.stages.shared import guesses
from sweeps.stages.shared.net_stage import Groups

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext


class HierarchyStage(Stage):
    name, runs_on, stores_model, built_in_dry_run = "hierarchy", "any", True, True

    K: int
    gamma: float | None
    seed: int
    max_size: int | None = None
    given: Groups | None = None
    """The user's own disjoint groups, in place of learned ones."""

    def build(self, context: StageContext) -> StageOutput:
        from hdcnn_core.models.hierarchy import disjoint_groups, overlapping_groups

        def array(name: str) -> Any:
            return context.shared_tensors("confusion")[name].cpu().numpy()

        if self.given:
            disjoint = [list(group) for group in self.given]
        else:
            matrices = array("confusion"), array("mean_probabilities")
            disjoint = disjoint_groups(*matrices, self.K, self.seed, self.max_size)
        groups = self.gamma and overlapping_groups(
            disjoint, array("mean_probabilities"), self.gamma, self.max_size
        )
        return StageOutput(result={"disjoint": disjoint, "groups": groups or disjoint})

    def estimate(self, context: EstimateContext) -> Estimate:
        disjoint = self.given or _random_groups(len(context.data.class_counts), self.K, self.max_size)
        return Estimate(
            {"disjoint": disjoint, "groups": guesses.grown(disjoint, self.gamma, self.max_size)},
            assumption="the groups are not known until the base net is trained; their overlap is that of "
            f"a net with {guesses.STRAY:.0%} of its probability outside the right group",
        )


@cache
def _random_groups(classes: int, K: int, max_size: int | None) -> Sequence[Sequence[int]]:
    import numpy as np

    from hdcnn_core.models.hierarchy import disjoint_groups

    mistakes = np.random.default_rng(0).dirichlet(np.ones(classes), classes)
    return disjoint_groups(mistakes, mistakes, K, 0, max_size)
