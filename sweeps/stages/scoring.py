"""The stages that measure a model. One function a stage."""

from functools import partial

import torch
from torch import Tensor

from hdcnn_core import costs, metrics
from hdcnn_core.batches import EVALUATION_PIXELS, Images, Viewing
from hdcnn_core.errors import InfeasibleError
from hdcnn_core.gate import Gate
from hdcnn_core.gating import Mixture, mix
from hdcnn_core.nets import BaseNet, count_flops
from sweeps.stages import specs
from sweeps.stages.workbench import Built, Inputs, Tensors, as_file

TIMED_BATCHES = 48
"""Enough images that each component gets full batches, as it does on a test split."""
MEMORY_BATCH = 50
"""Images, as in the paper's Table 2."""
PIECE_BYTES = 2**30
"""The most that one piece of `outputs` would take if every group held every class."""
RESIDENT_BYTES = 2**33
"""Components that take more than this are timed as they are scored: read one at a time."""


def outputs(spec: specs.OutputsSpec, inputs: Inputs) -> Built:
    """One pass of every component over the validation split, from which any gating can be scored."""
    model, validation = inputs.hdcnn(spec), inputs.images(spec, "validation")
    dense = {} if isinstance(spec.views, int) else _dense_costs(model.base, validation.sample(1), spec.views)
    at_once = max(1, PIECE_BYTES // (4 * model.base.rear.classifier.out_features * (1 + len(model.fine))))

    def piece(start: int) -> Tensors:
        def progress(done: int, _: int) -> None:
            inputs.progress(start + done, len(validation))

        found = inputs.evaluated(model.outputs, validation.run(start, start + at_once), spec.views, progress)
        return dict(zip(["coarse", *map(str, model.fine)], found, strict=True))

    if len(validation) <= at_once:
        return Built(piece(0), dense)
    for tensors in map(piece, range(0, len(validation), at_once)):
        if inputs.compute.team.leads:
            inputs.shelf.put(as_file(tensors))
    return Built({name: torch.from_numpy(array) for name, array in inputs.shelf.listing().items()}, dense)


def score(spec: specs.ScoreSpec, inputs: Inputs) -> Built:
    def mixed(stored: Tensors) -> Mixture:
        return mix(stored["coarse"], spec.gate, lambda k, rows: stored[str(k)][rows])

    mixture, labels = Mixture.joined(map(mixed, inputs.in_pieces("outputs"))), inputs.labels("validation")
    inputs.progress(len(labels), len(labels))
    share_run = [count / len(labels) for count in mixture.executed.sum(dim=0).tolist()]
    return _scored("val", mixture, labels, spec.keep, share_run=share_run)


def final(spec: specs.FinalSpec, inputs: Inputs) -> Built:
    """The model as it would be deployed, skipping components, on the test split."""
    test = inputs.images(spec, "test")
    predict = partial(inputs.hdcnn(spec).predict, gate=spec.gate)
    mixture = Mixture(*inputs.evaluated(predict, test, spec.views, inputs.progress))
    return _scored("test", mixture, test.labels, spec.keep)


def average(spec: specs.AverageSpec, inputs: Inputs) -> Built:
    total = torch.as_tensor(sum(inputs.tensors(str(member))["probabilities"] for member in inputs.numbered))
    errors = _errors("test" if spec.split == "test" else "val", total, inputs.labels(spec.split))
    return Built(result={"errors": errors}, parts=_guesses(model=total))


def timing(spec: specs.TimingSpec, inputs: Inputs) -> Built:
    """The gated, compressed model beside its base net, on validation images."""
    validation, device = inputs.images(spec, "validation"), inputs.compute.device
    stored = sum(inputs.bench.store.size(inputs.digests[str(k)]) for k in inputs.numbered)
    if stored <= RESIDENT_BYTES:
        model = inputs.hdcnn(spec, resident=True)
        held = costs.resident_bytes([model.base, *model.fine.values()])
    else:
        model = inputs.hdcnn(spec)
        held = costs.resident_bytes([model.base]) + stored

    def predict(images: Images, gate: Gate) -> None:
        inputs.evaluated(partial(model.predict, gate=gate), images, spec.views, inputs.progress)

    pixels = sum(views.numel() for views in next(validation.sample(1).views(spec.views))) // 3
    timed = validation.sample(max(1, TIMED_BATCHES * EVALUATION_PIXELS[device.type] // pixels))
    runs = [lambda: predict(timed, Gate()), lambda: predict(timed, spec.gate)][: 1 + bool(spec.groups)]
    seconds = costs.median_seconds(runs, device)
    batch = validation.sample(MEMORY_BATCH)
    return Built(
        result={
            "latency_ms": 1000 * seconds[-1] / len(timed),
            "base_latency_ms": 1000 * seconds[0] / len(timed),
            "resident_bytes": held,
            "hardware": inputs.compute.describe(),
            "working_bytes": costs.peak_allocated_bytes(lambda: predict(batch, spec.gate), device),
        }
    )


@torch.no_grad()
def _dense_costs(net: BaseNet, image: Images, scales: Viewing) -> dict[str, float]:
    """In crops, for the base net and its rear. They are counted, since some nets resize what they get."""
    seen = [*(views[0] for views in next(image.views(scales))), image.centres()]
    try:
        flops = {"base": [count_flops(net, pixels) for pixels in seen]}
    except (RuntimeError, AssertionError) as error:
        raise InfeasibleError(f"score.views: this backbone cannot take dense views ({error})") from None
    flops["rear"] = [count_flops(net.rear, net.shared(pixels)) for pixels in seen]
    return {part: sum(counts[:-1]) / counts[-1] for part, counts in flops.items()}


def _scored(split: str, mixture: Mixture, labels: Tensor, keep: bool, **more: object) -> Built:
    errors = _errors(split, mixture.probabilities, labels)
    errors[f"base_{split}_error"] = metrics.errors(mixture.coarse, labels)["error"]
    kept = {"probabilities": mixture.probabilities} if keep else {}
    guesses = _guesses(model=mixture.probabilities, base=mixture.coarse)
    return Built(kept, {"errors": errors, **more}, parts=guesses)


def _guesses(**probabilities: Tensor) -> dict[str, Tensors]:
    """The class given to each image of the split, by which two models can be compared image for image."""
    return {specs.GUESSES: {name: values.argmax(dim=1).int() for name, values in probabilities.items()}}


def _errors(split: str, probabilities: Tensor, labels: Tensor) -> dict[str, float]:
    return {f"{split}_{name}": value for name, value in metrics.errors(probabilities, labels).items()}
