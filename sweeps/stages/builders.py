"""One function a stage."""

from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import torch
from torch import Tensor, nn

from hdcnn_core import hierarchy, metrics, quantization
from hdcnn_core.batches import Images
from hdcnn_core.gating import mix
from hdcnn_core.inference import HDCNN
from hdcnn_core.nets import count_flops, count_parameters
from hdcnn_core.training import Schedule, require_finite, train
from sweeps.stages import specs
from sweeps.stages.workbench import Inputs, Tensors
from sweeps.store import Curves


@dataclass(frozen=True)
class Built:
    tensors: Tensors = field(default_factory=dict)
    result: dict[str, Any] = field(default_factory=dict)
    curves: Curves = field(default_factory=dict)


def base(spec: specs.BaseSpec, inputs: Inputs) -> Built:
    fit, validation = inputs.images(spec.model, "fit"), inputs.images(spec.model, "validation")
    torch.manual_seed(spec.seed)
    net = inputs.untrained_net(spec.model)
    net.normalize.mean, net.normalize.std = fit.statistics()
    flat = HDCNN(net, {}, inputs.compute)
    curves: Curves = {"train_loss": [], "val_error": []}
    for loss in _train(net, fit, spec, inputs):
        probabilities = torch.cat([flat.outputs(views)[0] for views in validation.views(1)])
        curves["train_loss"].append(loss)
        curves["val_error"].append(metrics.errors(probabilities, validation.labels)["error"])
    return _trained(net, next(fit.views(1))[0], curves)


def confusion(spec: specs.ConfusionSpec, inputs: Inputs) -> Built:
    held_out = inputs.images(spec.model, "held_out")
    [probabilities] = _pass(inputs.hdcnn(spec.model).outputs, held_out, 1, inputs)
    votes, mean = metrics.confusion(probabilities, held_out.labels)
    return Built({"confusion": votes, "mean_probabilities": mean})


def groups(spec: specs.HierarchySpec, inputs: Inputs) -> Built:
    found = inputs.tensors("confusion")
    votes, mean = found["confusion"].cpu().numpy(), found["mean_probabilities"].cpu().numpy()
    disjoint = hierarchy.disjoint_groups(votes, mean, spec.K, spec.seed)
    final = hierarchy.overlapping_groups(disjoint, mean, spec.gamma) if spec.gamma else disjoint
    return Built(result={"disjoint": disjoint, "groups": final})


def fine(spec: specs.FineSpec, inputs: Inputs) -> Built:
    images = inputs.images(spec.model, "fit", "held_out").of_classes(spec.classes)
    net = inputs.hdcnn(spec.model).base
    component = net.rear.narrowed(spec.classes)
    torch.manual_seed(spec.seed)
    losses = list(_train(component, images, spec, inputs, frozen=net.shared))
    return _trained(component, net.shared(next(images.views(1))[0]).detach(), {"train_loss": losses})


def compress(spec: specs.CompressSpec, inputs: Inputs) -> Built:
    state = quantization.compress(inputs.tensors("component"), spec.pq.s, spec.pq.k, spec.seed)
    return Built(state, {"bytes": _bytes(state)})


def outputs(spec: specs.OutputsSpec, inputs: Inputs) -> Built:
    """One pass of every component over the validation split, from which any β can be scored."""
    model = inputs.hdcnn(spec.model)
    found = _pass(model.outputs, inputs.images(spec.model, "validation"), spec.views, inputs)
    return Built(dict(zip(["coarse", *map(str, model.fine)], found, strict=True)))


def score(spec: specs.ScoreSpec, inputs: Inputs) -> Built:
    stored, labels = inputs.tensors("outputs"), inputs.labels("validation")
    mixture = mix(stored["coarse"], spec.groups, spec.beta, lambda k, rows: stored[str(k)][rows])
    inputs.progress(len(labels), len(labels))
    return Built(
        result={
            "errors": _errors("val", mixture.probabilities, stored["coarse"], labels),
            "share_run": [count / len(labels) for count in mixture.executed.sum(dim=0).tolist()],
        }
    )


def final(spec: specs.FinalSpec, inputs: Inputs) -> Built:
    """The model as it would be deployed, skipping components, on the test split."""
    model, test = inputs.hdcnn(spec.model), inputs.images(spec.model, "test")

    def predict(views: Tensor) -> list[Tensor]:
        mixture = model.predict(views, spec.groups, spec.beta)
        return [mixture.probabilities, mixture.coarse]

    probabilities, coarse = _pass(predict, test, spec.views, inputs)
    return Built(result={"errors": _errors("test", probabilities, coarse, test.labels)})


BUILDERS: dict[type[specs.Spec], Callable[[Any, Inputs], Built]] = {
    specs.BaseSpec: base,
    specs.ConfusionSpec: confusion,
    specs.HierarchySpec: groups,
    specs.FineSpec: fine,
    specs.CompressSpec: compress,
    specs.OutputsSpec: outputs,
    specs.ScoreSpec: score,
    specs.FinalSpec: final,
}


def _train(
    module: nn.Module, images: Images, spec: specs.TrainingSpec, inputs: Inputs, **options: Any
) -> Iterator[float]:
    schedule = Schedule(**spec.training.model_dump())
    options |= {"mirror": spec.flip, "seed": spec.seed, "progress": inputs.progress}
    return train(module, images, schedule, inputs.compute, **options)


def _trained(module: nn.Module, one_input: Tensor, curves: Curves) -> Built:
    state = {name: require_finite(tensor, "a weight") for name, tensor in module.state_dict().items()}
    costs = {
        "params": count_parameters(module),
        "flops": count_flops(module, one_input),
        "bytes": _bytes(state),
    }
    return Built(state, costs, curves)


def _bytes(state: Tensors) -> int:
    return sum(tensor.nbytes for tensor in state.values())


def _pass(run: Callable[[Tensor], list[Tensor]], images: Images, views: int, inputs: Inputs) -> list[Tensor]:
    batches, done = [], 0
    for batch in images.views(views):
        batches.append(run(batch))
        inputs.progress(done := done + len(batch), len(images))
    return [torch.cat(parts) for parts in zip(*batches, strict=True)]


def _errors(split: str, probabilities: Tensor, coarse: Tensor, labels: Tensor) -> dict[str, float]:
    found = {f"{split}_{name}": value for name, value in metrics.errors(probabilities, labels).items()}
    return found | {f"base_{split}_error": metrics.errors(coarse, labels)["error"]}
