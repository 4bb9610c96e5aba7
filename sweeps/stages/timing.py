"""Measures the latency and memory of all of a sweep's finalists, in turn, so that they compare."""

import math
from collections.abc import Callable, Mapping
from dataclasses import replace
from functools import partial
from typing import TYPE_CHECKING

from sweeps.engine.estimate import Estimate, EstimateContext, Work
from sweeps.engine.stage import Stage, StageOutput
from sweeps.stages.shared import guesses
from sweeps.stages.shared.net_stage import DeployedModel

if TYPE_CHECKING:
    from hdcnn_core.inference.hdcnn import HDCNN
    from hdcnn_core.training.batches import Images
    from sweeps.engine.context import StageContext
    from sweeps.stages.shared.net_loader import NetLoader


TIMED_BATCHES = 48
"""Enough images that each component gets full batches, as it does on a test split."""
MEMORY_BATCH = 50
"""Images, as in the HD-CNN paper's Table 2."""
FROZEN_FLOPS = {"cpu": 5e10, "cuda": 1e13}
"""The most per round for a frozen net, whose timing could otherwise take longer than its training."""
RESIDENT_BYTES = 2**33
"""Components that take more than this are timed as they are scored: read one at a time."""


class TimingStage(Stage):
    """The inputs of model n are named n/NAME."""

    name, version, affects_ranking = "timing", 3, False

    models: tuple[DeployedModel, ...]

    def build(self, context: StageContext) -> StageOutput:
        """Time the models in several rounds. Each is loaded for its turn, so that only one is in memory."""
        import torch

        from hdcnn_core.inference import costs
        from hdcnn_core.training.pixels import batches_of
        from sweeps.stages.shared.net_loader import NetLoader

        device, copies, models = context.device, dict[tuple[str, int], torch.Tensor](), self.models
        loaders = [
            NetLoader(m, replace(context, digests=model_inputs(context.digests, n)), whole=True)
            for n, m in enumerate(models)
        ]

        def sample(n: int, count: int) -> Images:
            """Copy some validation images, so that the models' data sets need not all stay in memory."""
            images = loaders[n].images("validation").sample(count)
            if (key := (loaders[n].context.digests["data"], len(images))) not in copies:
                copies[key] = torch.cat(list(batches_of(images.pixels, images.rows, len(images))))
            return replace(images, pixels=copies[key], rows=torch.arange(len(images), device=device))

        def prediction(n: int, images: Images) -> Callable[[], object]:
            predict = partial(_load(loaders[n])[0].predict, gate=models[n].gate)
            return partial(loaders[n].evaluate, predict, images, models[n].views, context.progress)

        timed, measured = [], []
        for n, (model, loader) in enumerate(zip(models, loaders, strict=True)):
            pixels = sum(views.numel() for views in next(sample(n, 1).views(model.views))) // 3
            flops = (
                loader.backbone.front_costs(loader.backbone.net.blocks)["flops"] if model.model.frozen else 0
            )
            counts = _image_counts(
                model, pixels * loader.window.net_pixels // math.prod(loader.window.size), flops, device.type
            )
            timed.append(sample(n, counts[0]))
            measured.append(counts[1])
        seconds = costs.median_seconds([partial(prediction, *pair) for pair in enumerate(timed)], device)
        figures = [
            {
                "latency_ms": 1000 * seconds[n] / len(timed[n]),
                "resident_bytes": _load(loaders[n])[1],
                "working_bytes": costs.peak_allocated_bytes(prediction(n, sample(n, measured[n])), device),
            }
            for n in range(len(timed))
        ]
        return StageOutput(result={"models": figures, "hardware": context.compute.describe()})

    def estimate(self, context: EstimateContext) -> Estimate:
        from hdcnn_core.inference.costs import ROUNDS

        work: Work = []
        for number, model in enumerate(self.models):
            own = replace(context, digests=model_inputs(context.digests, number))
            task, images = model.forward_pass(own), own.data.count("validation")
            pixels = guesses.crops(model.views) * task.net.profile.pixels
            flops = task.net.profile.whole(task.net.classes).flops
            timed, measured = (min(images, n) for n in _image_counts(model, pixels, flops, context.device))
            work.append((task, (1 + ROUNDS) * timed + measured))
        figures = dict.fromkeys(("latency_ms", "resident_bytes", "working_bytes"), 0)
        return Estimate({"models": [figures] * len(self.models), "hardware": context.device}, work=work)


def _image_counts(model: DeployedModel, pixels: float, flops: float, device: str) -> tuple[int, int]:
    """Return the images on which a model is timed, and those on which its memory is measured."""
    from hdcnn_core.training.batches import EVALUATION_PIXELS

    timed = max(1, int(TIMED_BATCHES * EVALUATION_PIXELS[device] // pixels))
    most = max(1, int(FROZEN_FLOPS[device] // flops)) if model.model.frozen else math.inf
    return int(min(timed, most)), int(min(MEMORY_BATCH, most))


def model_inputs(inputs: Mapping[str, str], number: int) -> dict[str, str]:
    """Return the inputs of one model, under their plain names."""
    return {name.partition("/")[2]: file for name, file in inputs.items() if name.startswith(f"{number}/")}


def _load(loader: NetLoader) -> tuple[HDCNN, int]:
    """Return the model, and the bytes that it holds."""
    from hdcnn_core.inference.costs import resident_bytes

    context = loader.context
    stored = sum(context.cache.store.size(context.digests[str(k)]) for k in loader.component_numbers)
    if stored <= RESIDENT_BYTES:
        model = loader.hdcnn(resident=True)
        return model, resident_bytes([model.base, *model.fine.values()])
    model = loader.hdcnn()
    return model, resident_bytes([model.base]) + stored
