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
    from hdcnn_core.models.nets import BaseNet
    from hdcnn_core.training.batches import Images
    from sweeps.engine.context import StageContext
    from sweeps.stages.shared.net_loader import NetLoader
    from sweeps.stages.shared.probes import Probe


class BaseStage(TrainingStage):
    """An input called `head` holds the head to start from. Frozen layers are left out of its file."""

    name, stops_early = "base", True

    held_out: bool = False
    """Train on the held-out split too."""
    init: Init = None
    shrinkage: float | None = None
    """If set, the classifier is fitted in closed form, by LDA with this shrinkage."""
    calibrate: bool = False
    """Fit the temperature on the validation split, if the held-out split is trained on."""
    logit_scale: float | None = None
    """The inverse temperature of a net that has no images left to fit one on."""

    @property
    def splits(self) -> list[str]:
        return ["fit", "held_out"] if self.held_out else ["fit"]

    def build(self, context: StageContext) -> StageOutput:
        from hdcnn_core.training.calibration import scale_logits
        from sweeps.stages.shared.net_loader import trained_output

        loader = self.load(context)
        images, curves = loader.images(*self.splits), context.checkpoints.curves
        net = self._initial_net(loader, images)
        if self.shrinkage:
            self._fit_in_closed_form(loader, net, images)
        elif stopped := self._train(loader, net, images):
            return stopped
        scale = self.logit_scale or self._fitted_scale(loader, net)
        scale_logits(net.rear.classifier, scale)
        output = trained_output(net, images.sample(1).centre_crops(), curves)
        if self.model.frozen:
            front = loader.backbone.front_costs(loader.backbone.net.frozen_blocks(self.model))
            output.result.update({name: output.result[name] + cost for name, cost in front.items()})
            output.result["frozen_flops"] = front["flops"]
        output.result["logit_scale"] = scale
        return output

    def _initial_net(self, loader: NetLoader, images: Images) -> BaseNet:
        import torch

        from hdcnn_core.models.initialization import copy_head, initialize

        context = loader.context
        torch.manual_seed(self.seed)
        weights = (
            context.shared_tensors("backbone")
            if "backbone" in context.digests and not self.model.frozen
            else {}
        )
        net = loader.untrained_net(**{"weights": weights} if weights else {})
        initialize(net, images, self.init, weights, standardize="zca" not in context.digests)
        if "head" in context.digests:
            copy_head(net, context.shared_tensors("head"), len(self.model.head))
        return net

    def _fit_in_closed_form(self, loader: NetLoader, net: BaseNet, images: Images) -> None:
        from hdcnn_core.models.discriminant import fit_discriminant
        from hdcnn_core.training.features import Features

        assert isinstance(images, Features)
        fit_discriminant(net.eval().rear.classifier, images.labelled(), self.shrinkage or 0)
        self._validate(loader, net)

    def _train(self, loader: NetLoader, net: BaseNet, images: Images) -> StageOutput | None:
        """Return the stage's output if it is stopped early."""
        from hdcnn_core.training.loop import supervised_loss

        context, epochs = loader.context, self.training.epoch_count(len(images))
        for epoch in loader.epochs(net, supervised_loss([net], self.training), images):
            errors = self._validate(loader, net)
            if errors and not context.compute.process_group.run_on_main(
                partial(context.should_continue, errors, epochs)
            ):
                stopped = f"stopped after epoch {epoch} of {epochs}"
                return StageOutput({}, {"epochs": epochs}, context.checkpoints.curves, stopped=stopped)
        return None

    def _validate(self, loader: NetLoader, net: BaseNet) -> list[float]:
        """Add the validation error to its curve, and return the curve. A refitted net has none."""
        from hdcnn_core.inference.metrics import error

        if not len(validation := loader.images("validation")):
            return []
        errors = loader.context.checkpoints.curves.setdefault("val_error", [])
        errors.append(error(loader.probabilities(net, validation), validation.labels))
        return errors

    def _fitted_scale(self, loader: NetLoader, net: BaseNet) -> float:
        import torch

        from hdcnn_core.models.discriminant import best_scale
        from hdcnn_core.training.calibration import best_logit_scale

        is_too_flat = self.training.needs_calibration or self.variation.mixup
        if not (self.shrinkage or (is_too_flat and (self.calibrate or not self.held_out))):
            return 1
        unseen = loader.images("validation" if self.held_out else "held_out")
        if not self.shrinkage:
            return best_logit_scale(loader.probabilities(net, unseen), unseen.labels)
        with torch.no_grad():  # its probabilities would underflow
            return best_scale(torch.cat([net(views[0][:, 0]) for views in unseen.views(1)]), unseen.labels)

    def estimate(self, context: EstimateContext) -> Estimate:
        net, images = self.profile(context), context.data.count(*self.splits)
        cost, frozen = net.profile.whole(net.classes), net.profile.frozen
        result = (
            vars(cost)
            | COUNTED
            | {"logit_scale": 1}
            | ({"frozen_flops": frozen.flops} if self.model.frozen else {})
        )
        if self.shrinkage:  # in passes through the classifier, which has one row per class
            passes = 4 * images * max(1, self.copies) * net.profile.features / net.classes
            return Estimate(
                result, (cost - frozen).bytes, [(ForwardPass(net, 1), passes if net.on_features else images)]
            )
        work, seen = self.training_work(context, images)
        validated = self.training.epoch_count(images) * context.data.count("validation")
        return Estimate(result, (cost - frozen).bytes, [*work, (ForwardPass(net, 1), validated)], seen)

    def probe(self, probe: Probe, step: TrainingStep) -> tuple[dict[str, Any], dict[str, str]]:
        return {}, {}
