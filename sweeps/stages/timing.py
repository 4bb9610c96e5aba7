"""The timing stage: the latency and memory of all of a sweep's finalists, measured in turn."""

from collections.abc import Callable
from dataclasses import replace
from functools import partial

import torch
from torch import Tensor

from hdcnn_core.inference import costs
from hdcnn_core.inference.hdcnn import HDCNN
from hdcnn_core.training.batches import EVALUATION_PIXELS, Images
from hdcnn_core.training.pixels import batches_of
from sweeps.engine.context import StageContext, StageOutput
from sweeps.stages import specs

TIMED_BATCHES = 48
"""Enough images that each component gets full batches, as it does on a test split."""
MEMORY_BATCH = 50
"""Images, as in the paper's Table 2."""
RESIDENT_BYTES = 2**33
"""Components that take more than this are timed as they are scored: read one at a time."""


def timing(spec: specs.TimingSpec, inputs: StageContext) -> StageOutput:
    """Time each gated, compressed model on validation images.

    They take turns, in several rounds. Each is loaded for its turn, so that only one is in memory.
    """
    device, copies = inputs.compute.device, dict[tuple[str, int], Tensor]()
    files = [replace(inputs, digests=specs.model_inputs(inputs.digests, n)) for n in range(len(spec.models))]

    def sample(n: int, count: int) -> Images:
        """Its pixels are a copy, so that the models of many data sets do not hold all of them in memory."""
        images = files[n].images(spec.models[n], "validation").sample(count)
        if (key := (files[n].digests["data"], len(images))) not in copies:
            copies[key] = torch.cat(list(batches_of(images.pixels, images.rows, len(images))))
        return replace(images, pixels=copies[key], rows=torch.arange(len(images), device=device))

    def prediction(n: int, images: Images) -> Callable[[], object]:
        predict = partial(_load(spec.models[n], files[n])[0].predict, gate=spec.models[n].gate)
        return partial(files[n].evaluated, predict, images, spec.models[n].views, inputs.progress)

    timed = []
    for n, model in enumerate(spec.models):
        pixels = sum(views.numel() for views in next(sample(n, 1).views(model.views))) // 3
        timed.append(sample(n, max(1, TIMED_BATCHES * EVALUATION_PIXELS[device.type] // pixels)))
    seconds = costs.median_seconds([partial(prediction, *pair) for pair in enumerate(timed)], device)
    figures = [
        {
            "latency_ms": 1000 * seconds[n] / len(timed[n]),
            "resident_bytes": _load(spec.models[n], files[n])[1],
            "working_bytes": costs.peak_allocated_bytes(prediction(n, sample(n, MEMORY_BATCH)), device),
        }
        for n in range(len(timed))
    ]
    return StageOutput(result={"models": figures, "hardware": inputs.compute.describe()})


def _load(spec: specs.TimedModel, inputs: StageContext) -> tuple[HDCNN, int]:
    """Return the model, and the bytes that it holds."""
    stored = sum(inputs.bench.store.size(inputs.digests[str(k)]) for k in inputs.numbered)
    if stored <= RESIDENT_BYTES:
        model = inputs.hdcnn(spec, resident=True)
        return model, costs.resident_bytes([model.base, *model.fine.values()])
    model = inputs.hdcnn(spec)
    return model, costs.resident_bytes([model.base]) + stored
