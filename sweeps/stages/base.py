"""Trains the base net: a flat classifier over all classes."""

from functools import partial
from typing import TYPE_CHECKING, Any

from hdcnn_core.training.schedule import Init
from sweeps.engine.estimate import Estimate, EstimateContext
from sweeps.engine.stage import StageOutput
from sweeps.stages.shared.net_stage import (
    COUNTED,
    TrainingStage,
)
from sweeps.stages.shared.tasks import ForwardPass, TrainingStep

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext
    from sweeps.stages.shared.probes import Probe


class BaseStage(TrainingStage):
    name, stops_early = "base", True

    held_out: bool = False
    """Train on the held-out split too."""
    init: Init = None

    @property
    def splits(self) -> list[str]:
        return ["fit", "held_out"] if self.held_out else ["fit"]

    def build(self, context: StageContext) -> StageOutput:
        import torch

        from hdcnn_core.inference.hdcnn import HDCNN
        from hdcnn_core.inference.metrics import error
        from hdcnn_core.models.initialization import initialize
        from hdcnn_core.training.calibration import calibrate
        from hdcnn_core.training.loop import supervised_loss
        from sweeps.stages.shared.net_loader import trained_output

        loader, training = self.load(context), self.training
        images, validation = loader.images(*self.splits), loader.images("validation")
        torch.manual_seed(self.seed)
        weights = context.shared_tensors("backbone") if "backbone" in context.digests else {}
        net = loader.untrained_net(**{"weights": weights} if weights else {})
        initialize(net, images, self.init, weights, standardize="zca" not in context.digests)
        flat = HDCNN(net, {}, context.compute)
        curves, epochs = context.checkpoints.curves, training.epoch_count(len(images))
        for epoch in loader.epochs(net, supervised_loss([net], training), images):
            [probabilities] = loader.evaluate(flat.outputs, validation, 1)
            curves.setdefault("val_error", []).append(error(probabilities, validation.labels))
            if not context.compute.process_group.run_on_main(
                partial(context.should_continue, curves["val_error"], epochs)
            ):
                stopped = f"stopped after epoch {epoch} of {epochs}"
                return StageOutput({}, {"epochs": epochs}, curves, stopped=stopped)
        if training.needs_calibration and not self.held_out:
            held_out = loader.images("held_out")
            calibrate(net.rear.classifier, loader.evaluate(flat.outputs, held_out, 1)[0], held_out.labels)
        return trained_output(net, images.sample(1).centre_crops(), curves)

    def estimate(self, context: EstimateContext) -> Estimate:
        net, images = self.profile(context), context.data.count(*self.splits)
        work, seen = self.training_work(context, images)
        validated = self.training.epoch_count(images) * context.data.count("validation")
        cost = net.profile.whole(net.classes)
        return Estimate(vars(cost) | COUNTED, cost.bytes, [*work, (ForwardPass(net, 1), validated)], seen)

    def probe(self, probe: Probe, step: TrainingStep) -> tuple[dict[str, Any], dict[str, str]]:
        return {}, {}
