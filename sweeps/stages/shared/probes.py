"""Times a task by running its real stage briefly, on noise, in a scratch store."""

import contextlib
import itertools
import math
import statistics
import time
from dataclasses import dataclass, replace
from typing import Any

import torch

from hdcnn_core.compression.quantization import quantize
from hdcnn_core.training.schedule import Schedule
from hdcnn_core.training.steps import WARM_UP_STEPS
from sweeps.engine.context import WorkerCache, as_file
from sweeps.engine.estimate import MeasurementError
from sweeps.engine.execute import execute
from sweeps.engine.stage import Stage
from sweeps.engine.store import Request
from sweeps.stages.base import BaseStage
from sweeps.stages.fine import FineStage
from sweeps.stages.outputs import OutputsStage
from sweeps.stages.shared.net_stage import NetStage
from sweeps.stages.shared.tasks import ForwardPass, Net, Quantization, TrainingStep

SECONDS = 0.7
"""The least time for which a task is timed."""
WARM_UP = {"cpu": 2, "cuda": WARM_UP_STEPS + 2}
"""The first steps, which are not timed."""
MIN_STEPS = 3
MAX_LOAD = {"cpu": 4e11, "cuda": 4e13}
"""A heavier task is timed on a smaller batch, or with fewer views."""
MAX_COMPONENTS, MAX_WEIGHTS = 16, 2**26
"""The most components that are built for one task, and the most weights that they have together."""
QUANTIZED_WEIGHTS = 2**20
"""The most weights of one matrix that are quantised."""
DISTINCT_IMAGES = 64
SAFE_RATE = 1e-6
ONE_STEP: dict[str, Any] = {
    "training": Schedule(1, 1, 2, SAFE_RATE, 0, "sgd", decay_at=()),
    "flip": False,
    "seed": 0,
}


class _Enough(BaseException):
    """Ends a timed stage. An `Exception` would count as the stage's failure."""


@dataclass(frozen=True)
class Probe:
    net: Net
    cache: WorkerCache

    def time_step(self, step: TrainingStep) -> tuple[float, float]:
        device = self.cache.compute.device
        if step.components > (most := self._most_components):
            step = replace(step, components=most, components_run=step.components_run * most / step.components)
        while step.load > MAX_LOAD[device.type] and step.batch_size > 3:
            step = replace(step, batch_size=step.batch_size // 2)
        fields, inputs = step.stage.probe(self, step)
        endless = {"iterations": 10**6, "batch_size": step.batch_size, "lr": SAFE_RATE, "decay_at": ()}
        stage = step.stage.model_copy(update=fields | {"training": replace(step.stage.training, **endless)})  # type: ignore[arg-type]
        ends, warm = list[float](), WARM_UP[device.type]

        def note(done: int, total: int) -> None:
            ends.append(_now(device))
            if len(ends) >= warm + MIN_STEPS and ends[-1] - ends[warm - 1] >= SECONDS:
                raise _Enough

        with contextlib.suppress(_Enough):
            self._run(stage, inputs | self._noise(fit=8 * step.batch_size), note)
        return step.load, statistics.median(b - a for a, b in itertools.pairwise(ends[warm - 1 :]))

    def time_pass(self, task: ForwardPass) -> tuple[float, float]:
        device, count = self.cache.compute.device, min(round(task.components_run), self._most_components)
        task = replace(task, components_run=count)
        if task.load > MAX_LOAD[device.type] and isinstance(task.views, int):
            task = replace(task, views=1)
        stage, inputs = OutputsStage(**self._net_fields, views=task.views), self.model(count, 2)

        def seconds(images: int) -> float:
            data, started = self._noise(validation=images), _now(device)
            self._run(stage, inputs | data)
            return _now(device) - started

        # The time for one image is mostly building and loading the nets, so only the rest counts.
        fixed, images = min(seconds(1), seconds(1)), 4
        while (taken := seconds(1 + images) - fixed) < SECONDS:
            images = math.ceil(images * min(8, 1.3 * SECONDS / max(taken, 1e-3)))
        taken = min(taken, seconds(1 + images) - fixed)  # the first time, kernels are made for each new shape
        return task.load, max(0, taken) / images

    def base(self) -> str:
        """Return the digest of a barely trained base net."""
        return self._run(BaseStage(**self._net_fields | ONE_STEP), self._noise())

    def model(self, components: int, classes: int) -> dict[str, str]:
        """Return the digests of a barely trained base net, and of components with this many classes."""
        inputs, last = {"base": self.base()}, tuple(range(self.net.classes - classes, self.net.classes))
        stage = FineStage(**self._net_fields | ONE_STEP, classes=last)
        component = self._run(stage, inputs | self._noise()) if components else ""
        return inputs | {str(k): component for k in range(components)}

    @property
    def _most_components(self) -> int:
        return max(1, min(MAX_COMPONENTS, MAX_WEIGHTS // max(1, self.net.profile.rear.params)))

    @property
    def _net_fields(self) -> dict[str, Any]:
        return {name: getattr(self.net.stage, name) for name in NetStage.model_fields}

    def _run(self, stage: Stage, inputs: dict[str, str], *progress: Any) -> str:
        if (artifact := execute(Request(stage, inputs), self.cache, *progress)).state != "complete":
            raise MeasurementError(f"{stage.name}: {artifact.cause}")
        return artifact.digest

    def _noise(self, fit: int = 2, validation: int = 2) -> dict[str, str]:
        """Return a data input of noise. The splits repeat a few images, and the first has the last class."""
        classes = self.net.classes
        images = torch.randint(256, (DISTINCT_IMAGES, *self.net.shape, 3), dtype=torch.uint8)
        labels = (-1 - torch.arange(DISTINCT_IMAGES) * math.ceil(classes / DISTINCT_IMAGES)) % classes
        counts = {"fit": fit, "held_out": 2, "validation": validation}
        splits = {split: torch.arange(count) % DISTINCT_IMAGES for split, count in counts.items()}
        return {
            "data": self.cache.store.write(as_file({"images": images, "labels": labels, **splits})).digest
        }


def time_quantization(task: Quantization, device: torch.device) -> float:
    seconds = {}
    for (rows, columns), s, k in set(task.matrices):
        matrix, started = torch.randn(rows, min(columns, max(s, QUANTIZED_WEIGHTS // rows))), _now(device)
        quantize(matrix.to(device), s, k, torch.Generator(), task.shared_centres)
        seconds[(rows, columns), s, k] = (_now(device) - started) * columns / matrix.shape[1]
    return sum(seconds[matrix] for matrix in task.matrices)


def _now(device: torch.device) -> float:
    if device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()
