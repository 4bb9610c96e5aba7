"""The stages that measure a model. One function a stage."""

from functools import partial

import torch
from torch import Tensor

from hdcnn_core.errors import InfeasibleError
from hdcnn_core.inference import metrics
from hdcnn_core.inference.gating import Mixture, mix
from hdcnn_core.models.nets import BaseNet, count_flops
from hdcnn_core.training.batches import Images, ViewSpec
from sweeps.engine.context import StageContext, StageOutput, Tensors, as_file
from sweeps.stages import specs

PIECE_BYTES = 2**30
"""The most that one piece of `outputs` would take if every group held every class."""


def outputs(spec: specs.OutputsSpec, inputs: StageContext) -> StageOutput:
    """One pass of every component over the validation split, from which any gating can be scored."""
    model, validation = inputs.hdcnn(spec), inputs.images(spec, "validation")
    dense = {} if isinstance(spec.views, int) else _dense_costs(model.base, validation.sample(1), spec.views)
    at_once = max(1, PIECE_BYTES // (4 * model.base.rear.classifier.out_features * (1 + len(model.fine))))

    def piece(start: int) -> Tensors:
        def progress(done: int, _: int) -> None:
            inputs.progress(start + done, len(validation))

        found = inputs.evaluated(
            model.outputs, validation.slice(start, start + at_once), spec.views, progress
        )
        return dict(zip(["coarse", *map(str, model.fine)], found, strict=True))

    if len(validation) <= at_once:
        return StageOutput(piece(0), dense)
    for tensors in map(piece, range(0, len(validation), at_once)):
        if inputs.compute.process_group.is_main:
            inputs.shelf.put(as_file(tensors))
    return StageOutput(
        {name: torch.from_numpy(array) for name, array in inputs.shelf.listing().items()}, dense
    )


def score(spec: specs.ScoreSpec, inputs: StageContext) -> StageOutput:
    def mixed(stored: Tensors) -> Mixture:
        return mix(stored["coarse"], spec.gate, lambda k, rows: stored[str(k)][rows])

    mixture, labels = (
        Mixture.concatenate(map(mixed, inputs.in_pieces("outputs"))),
        inputs.labels("validation"),
    )
    inputs.progress(len(labels), len(labels))
    share_run = [count / len(labels) for count in mixture.executed.sum(dim=0).tolist()]
    return _scored("val", mixture, labels, spec.keep, share_run=share_run)


def final(spec: specs.FinalSpec, inputs: StageContext) -> StageOutput:
    """The model as it would be deployed, skipping components, on the test split."""
    test = inputs.images(spec, "test")
    predict = partial(inputs.hdcnn(spec).predict, gate=spec.gate)
    mixture = Mixture(*inputs.evaluated(predict, test, spec.views, inputs.progress))
    return _scored("test", mixture, test.labels, spec.keep)


def average(spec: specs.AverageSpec, inputs: StageContext) -> StageOutput:
    total = torch.as_tensor(sum(inputs.tensors(str(member))["probabilities"] for member in inputs.numbered))
    labels = inputs.labels(spec.split)
    errors = _errors("test" if spec.split == "test" else "val", total, labels)
    return StageOutput(result={"errors": errors}, parts=_guesses(labels, model=total))


@torch.no_grad()
def flops(spec: specs.FlopsSpec, inputs: StageContext) -> StageOutput:
    model, pixels = inputs.hdcnn(spec), inputs.images(spec, "fit").sample(1).centre_crops()
    features = model.base.shared(pixels)
    counts = {str(k): count_flops(model.fine[k], features.clone()) for k in model.fine}
    return StageOutput(result={"base": count_flops(model.base, pixels), **counts})


@torch.no_grad()
def _dense_costs(net: BaseNet, image: Images, scales: ViewSpec) -> dict[str, float]:
    """In crops, for the base net and its rear. They are counted, since some nets resize what they get."""
    seen = [*(views[0] for views in next(image.views(scales))), image.centre_crops()]
    try:
        counted = {"base": [count_flops(net, pixels) for pixels in seen]}
    except (RuntimeError, AssertionError) as error:
        raise InfeasibleError(f"score.views: this backbone cannot take dense views ({error})") from None
    counted["rear"] = [count_flops(net.rear, net.shared(pixels)) for pixels in seen]
    return {part: sum(counts[:-1]) / counts[-1] for part, counts in counted.items()}


def _scored(split: str, mixture: Mixture, labels: Tensor, keep: bool, **more: object) -> StageOutput:
    errors = _errors(split, mixture.probabilities, labels)
    errors[f"base_{split}_error"] = metrics.errors(mixture.coarse, labels)["error"]
    kept = {"probabilities": mixture.probabilities} if keep else {}
    guesses = _guesses(labels, model=mixture.probabilities, base=mixture.coarse)
    return StageOutput(kept, {"errors": errors, **more}, parts=guesses)


def _guesses(labels: Tensor, **probabilities: Tensor) -> dict[str, Tensors]:
    """Each model's answer for each image of the split, by which two can be compared image for image."""
    answers = {}
    for name, values in probabilities.items():
        answers[name] = values.argmax(dim=1).int()
        answers[name + specs.MISSED_TOP5] = metrics.missed_top5(values, labels)
    return {specs.GUESSES: answers}


def _errors(split: str, probabilities: Tensor, labels: Tensor) -> dict[str, float]:
    return {f"{split}_{name}": value for name, value in metrics.errors(probabilities, labels).items()}
