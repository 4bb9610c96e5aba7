"""Trains the base net and all components together (the HD-CNN paper's section 5.2)."""

import math
from typing import TYPE_CHECKING, Any

from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.net_stage import (
    Groups,
    TrainingStage,
    component_classes,
)
from sweeps.stages.shared.tasks import TrainingStep

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext
    from sweeps.stages.shared.probes import Probe


class FinetuneStage(TrainingStage):
    """It stores a part for the base net and for each component, so that they can be read one at a time."""

    name = "finetune"

    groups: Groups
    consistency: float

    def build(self, context: StageContext) -> StageOutput:
        import torch

        from hdcnn_core.training.finetuning import FinetuningLoss
        from sweeps.stages.shared.net_loader import finite_state

        loader = self.load(context)
        images, model = loader.images("fit", "held_out"), loader.hdcnn(resident=True)
        net, components, counts = model.base, model.fine, images.labels.bincount()
        joint = FinetuningLoss(
            net, components, self.groups, counts, self.consistency, context.compute.process_group
        )
        torch.manual_seed(self.seed)
        curves = loader.train(joint, joint, images)
        net.cut(None)
        return StageOutput(
            result={"share_run": [int(counts[list(group)].sum()) / len(images) for group in self.groups]},
            curves=curves,
            parts={str(name): finite_state(part) for name, part in (("base", net), *components.items())},
        )

    def estimate(self, context: EstimateContext) -> Estimate:
        counts, net, components = context.data.class_counts, self.profile(context), component_classes(context)
        shares = [sum(counts[c] for c in group) / sum(counts) for group in self.groups]
        per_image = sum(shares[int(k)] for k in components)
        work, seen = self.training_work(context, sum(counts), len(components), per_image)
        parts = {k: net.profile.component(classes).bytes for k, classes in components.items()}
        parts["base"] = net.profile.whole(net.classes).bytes
        return Estimate({"share_run": shares}, 0, work, seen, parts)

    def probe(self, probe: Probe, step: TrainingStep) -> tuple[dict[str, Any], dict[str, str]]:
        count, classes = max(1, step.components), step.net.classes
        size = min(classes, max(2, math.ceil(max(1, step.components_run) * classes / count)))
        starts = (k * classes // count for k in range(count))
        groups = tuple(tuple(sorted((start + c) % classes for c in range(size))) for start in starts)
        return {"groups": groups}, probe.model(step.components, size)
