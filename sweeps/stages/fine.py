"""Trains one fine component on its group's classes, above the base net's frozen shared layers."""

from typing import TYPE_CHECKING, Any

from hdcnn_core.training.schedule import Init
from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.net_stage import (
    COUNTED,
    TrainingStage,
)
from sweeps.stages.shared.tasks import Net, TrainingStep

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext
    from sweeps.stages.shared.net_profile import Cost
    from sweeps.stages.shared.probes import Probe


class FineStage(TrainingStage):
    """It is keyed by its classes, and not by the K or γ that led to them."""

    name = "fine"

    classes: tuple[int, ...]
    warm_classifier: bool = True
    init: Init = None

    def build(self, context: StageContext) -> StageOutput:
        import torch

        from hdcnn_core.inference.fusion import fused
        from hdcnn_core.models.initialization import initialize_layers
        from hdcnn_core.training.loop import supervised_loss
        from sweeps.stages.shared.net_loader import trained_output

        loader = self.load(context)
        images, net = loader.images("fit", "held_out").of_classes(self.classes), loader.base()
        component = net.rear.for_classes(self.classes)
        torch.manual_seed(self.seed)
        if not self.warm_classifier:
            component.classifier.reset_parameters()
            initialize_layers([component.classifier], self.init)
        loss = supervised_loss([component], self.training, frozen=net.shared)
        with fused(net.trunk):
            curves = loader.train(component, loss, images)
        return trained_output(component, net.shared(images.sample(1).centre_crops()).detach(), curves)

    def estimate(self, context: EstimateContext) -> Estimate:
        work, seen = self.training_work(context, sum(context.data.class_counts[c] for c in self.classes))
        cost = self.profile(context).profile.component(len(self.classes))
        return Estimate(vars(cost) | COUNTED, cost.bytes, work, seen)

    def step_cost(self, net: Net) -> tuple[int, Cost]:
        return net.profile.front.flops, net.profile.rear

    def probe(self, probe: Probe, step: TrainingStep) -> tuple[dict[str, Any], dict[str, str]]:
        return {"classes": tuple(range(step.net.classes))}, {"base": probe.base()}
