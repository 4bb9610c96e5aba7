"""The stages that make a model. One function a stage."""

from collections.abc import Iterator
from typing import Any

import torch
from torch import Tensor, nn

from hdcnn_core.backbones import BACKBONES
from hdcnn_core.compression import components as compression
from hdcnn_core.inference import metrics
from hdcnn_core.inference.fusion import fused
from hdcnn_core.inference.hdcnn import HDCNN
from hdcnn_core.models.heads import hidden_layers
from hdcnn_core.models.initialization import initialize, initialize_layers
from hdcnn_core.models.nets import Component, count_flops, count_parameters
from hdcnn_core.models.whitening import ZCA
from hdcnn_core.training.batches import Images
from hdcnn_core.training.calibration import calibrate
from hdcnn_core.training.finetuning import FinetuningLoss
from hdcnn_core.training.loop import require_finite, supervised_loss, train
from hdcnn_core.training.pixels import batches_of
from hdcnn_core.training.steps import Loss
from sweeps.engine.context import StageContext, StageOutput, Tensors
from sweeps.engine.store import Curves
from sweeps.stages import specs


def zca(spec: specs.ZCASpec, inputs: StageContext) -> StageOutput:
    return StageOutput(ZCA.fit(batches_of(inputs.pixels, inputs.tensors("data")["fit"], 1024)).state_dict())


def base(spec: specs.BaseSpec, inputs: StageContext) -> StageOutput:
    images = inputs.images(spec, "fit", *["held_out"] * spec.held_out)
    validation = inputs.images(spec, "validation")
    torch.manual_seed(spec.seed)
    weights = inputs.tensors("backbone") if "backbone" in inputs.digests else {}
    net = inputs.untrained_net(spec, **{"weights": weights} if weights else {})
    initialize(net, images, spec.init, weights, standardize="zca" not in inputs.digests)
    flat = HDCNN(net, {}, inputs.compute)
    curves, epochs = inputs.checkpoints.curves, spec.training.epoch_count(len(images))
    for epoch in _epochs(net, supervised_loss([net], spec.training), images, spec, inputs):
        [probabilities] = inputs.evaluated(flat.outputs, validation, 1)
        curves.setdefault("val_error", []).append(metrics.errors(probabilities, validation.labels)["error"])
        if not inputs.compute.process_group.run_on_main(lambda: inputs.judge(curves["val_error"], epochs)):
            return StageOutput(
                {}, {"epochs": epochs}, curves, stopped=f"stopped after epoch {epoch} of {epochs}"
            )
    if (spec.training.label_smoothing or spec.training.loss == "hinge") and not spec.held_out:
        held_out = inputs.images(spec, "held_out")
        calibrate(net.rear.classifier, inputs.evaluated(flat.outputs, held_out, 1)[0], held_out.labels)
    return _trained(net, images.sample(1).centre_crops(), curves)


def depth(spec: specs.DepthSpec, inputs: StageContext) -> StageOutput:
    return StageOutput(result={"layers": inputs.untrained_net(spec).depth})


def screen(spec: specs.ScreenSpec, inputs: StageContext) -> StageOutput:
    images = inputs.images(spec, "fit", *["held_out"] * spec.held_out)
    validation, trunk = inputs.images(spec, "validation"), inputs.base(spec)
    width, classes = trunk.rear.classifier.in_features, trunk.rear.classifier.out_features
    trunk.cut(trunk.blocks)
    rivals: dict[int, Component] = {}
    torch.manual_seed(spec.seed)
    for number, head in enumerate(spec.heads):
        hidden = nn.Sequential(*hidden_layers(width, head, spec.head_dropout))
        rivals[number] = inputs.compute.place(Component(hidden, nn.Linear([width, *head][-1], classes)))
    loss = supervised_loss(rivals.values(), spec.training, frozen=trunk.shared)
    with fused(trunk.trunk):
        curves = _train(nn.ModuleList(rivals.values()), loss, images, spec, inputs)
    _, *found = inputs.evaluated(HDCNN(trunk, rivals, inputs.compute).outputs, validation, 1)
    errors = [metrics.errors(probabilities, validation.labels)["error"] for probabilities in found]
    return StageOutput(result={"errors": errors}, curves=curves)


def confusion(spec: specs.ConfusionSpec, inputs: StageContext) -> StageOutput:
    held_out = inputs.images(spec, "held_out")
    [probabilities] = inputs.evaluated(inputs.hdcnn(spec).outputs, held_out, 1, inputs.progress)
    votes, mean = metrics.confusion(probabilities, held_out.labels)
    return StageOutput({"confusion": votes, "mean_probabilities": mean})


def groups(spec: specs.HierarchySpec, inputs: StageContext) -> StageOutput:
    from hdcnn_core.models import hierarchy  # scikit-learn takes a second, and a flat net has no use for it

    def found(name: str) -> Any:
        return inputs.tensors("confusion")[name].cpu().numpy()

    if spec.given:
        own = [list(group) for group in spec.given]
    else:
        own = hierarchy.disjoint_groups(
            found("confusion"), found("mean_probabilities"), spec.K, spec.seed, spec.max_size
        )
    grown = spec.gamma and hierarchy.overlapping_groups(
        own, found("mean_probabilities"), spec.gamma, spec.max_size
    )
    return StageOutput(result={"disjoint": own, "groups": grown or own})


def fine(spec: specs.FineSpec, inputs: StageContext) -> StageOutput:
    images = inputs.images(spec, "fit", "held_out").of_classes(spec.classes)
    net = inputs.base(spec)
    component = net.rear.for_classes(spec.classes)
    torch.manual_seed(spec.seed)
    if not spec.warm_classifier:
        component.classifier.reset_parameters()
        initialize_layers([component.classifier], spec.init)
    loss = supervised_loss([component], spec.training, frozen=net.shared)
    with fused(net.trunk):
        curves = _train(component, loss, images, spec, inputs)
    return _trained(component, net.shared(images.sample(1).centre_crops()).detach(), curves)


def finetune(spec: specs.FinetuneSpec, inputs: StageContext) -> StageOutput:
    images, model = inputs.images(spec, "fit", "held_out"), inputs.hdcnn(spec, resident=True)
    net, components, counts = model.base, model.fine, images.labels.bincount()
    complete = FinetuningLoss(
        net, components, spec.groups, counts, spec.consistency, inputs.compute.process_group
    )
    torch.manual_seed(spec.seed)
    curves = _train(complete, complete, images, spec, inputs)
    net.cut(None)
    return StageOutput(
        result={"share_run": [int(counts[list(group)].sum()) / len(images) for group in spec.groups]},
        curves=curves,
        parts={"base": _state(net)} | {str(k): _state(component) for k, component in components.items()},
    )


def compress(spec: specs.CompressSpec, inputs: StageContext) -> StageOutput:
    pq = spec.pq
    default = (pq.s, pq.k) if pq and pq.s and pq.k else None
    layers = {
        name: (codes.s, codes.k) if codes else None for name, codes in ((pq and pq.layers) or {}).items()
    }
    state = compression.compress(
        inputs.tensors("component"),
        inputs.base(spec),
        default,
        layers,
        **dict(spec.options),
        seed=spec.seed,
    )
    return StageOutput(state, {"bytes": _bytes(state)})


def _train(
    module: nn.Module, loss: Loss, images: Images, spec: specs.TrainingSpec, inputs: StageContext
) -> Curves:
    for _ in _epochs(module, loss, images, spec, inputs):
        pass
    return inputs.checkpoints.curves


def _epochs(
    module: nn.Module, loss: Loss, images: Images, spec: specs.TrainingSpec, inputs: StageContext
) -> Iterator[int]:
    """Trains, notes each epoch's loss in the checkpoints' curves, and yields its number."""
    for mean in train(
        module,
        loss,
        images,
        spec.training,
        inputs.compute,
        mirror=spec.flip,
        augmentation=spec.variation,
        seed=spec.seed,
        progress=inputs.progress,
        checkpointer=inputs.checkpoints,
        # Code from elsewhere may branch, and fine-tuning picks images for each component.
        static=spec.model.backbone in BACKBONES and not isinstance(module, FinetuningLoss),
    ):
        (losses := inputs.checkpoints.curves.setdefault("train_loss", [])).append(mean)
        yield len(losses)


def _trained(module: nn.Module, one_input: Tensor, curves: Curves) -> StageOutput:
    state = _state(module)
    costs = {
        "params": count_parameters(module),
        "flops": count_flops(module, one_input),
        "bytes": _bytes(state),
    }
    return StageOutput(state, costs | specs.COUNTED, curves)


def _state(module: nn.Module) -> Tensors:
    return {name: require_finite(tensor, "a weight") for name, tensor in module.state_dict().items()}


def _bytes(state: Tensors) -> int:
    return sum(tensor.nbytes for tensor in state.values())
