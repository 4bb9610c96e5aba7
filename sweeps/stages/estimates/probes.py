"""Times a task by running its real stage for a moment, on noise, in a store of its own."""

import contextlib
import itertools
import math
import statistics
import time
from dataclasses import replace
from typing import Any

import torch

from hdcnn_core.compression.quantization import quantize
from hdcnn_core.training.steps import WARM_UP_STEPS
from sweeps.config.settings import Training
from sweeps.engine.context import WorkerCache, as_file
from sweeps.engine.execute import execute
from sweeps.engine.store import Artifact, Request
from sweeps.stages import specs
from sweeps.stages.estimates.tasks import Net, Pass, Quantisation, Step
from sweeps.studies.hdcnn.pipeline import schedule

SECONDS = 0.7
"""Of timed work, for each task."""
WARM_UP = {"cpu": 2, "cuda": WARM_UP_STEPS + 2}
"""The steps that do not count."""
STEPS = 3
"""The least that do."""
MAX_LOAD = {"cpu": 4e11, "cuda": 4e13}
"""A heavier task is timed on a smaller batch, or with fewer components."""
MAX_COMPONENTS, MAX_WEIGHTS = 16, 2**26
"""Of the components that are built for one task, and of their weights together."""
QUANTISED_WEIGHTS = 2**20
"""Of a matrix."""
DISTINCT_IMAGES = 64

Timed = tuple[float, float]
"""A load, and its seconds."""


class ProbeError(Exception):
    """The stage did not complete."""


class _Enough(BaseException):
    """Not an `Exception`, which would count as a failure of the stage."""


def time_step(task: Step, bench: WorkerCache) -> Timed:
    net, device = task.net, bench.compute.device
    if task.components > (most := _most_components(net)):
        task = replace(task, components=most, run=task.run * most / task.components)
    while task.load > MAX_LOAD[device.type] and task.batch_size > 3:
        task = replace(task, batch_size=task.batch_size // 2)
    spec, inputs = net.spec, {"data": _noise(net, bench, fit=8 * task.batch_size)}
    changes: dict[str, Any] = {"training": _schedule(spec, 10**6, task.batch_size)}
    if not isinstance(spec, specs.BaseSpec):
        inputs["base"] = _base(net, bench)
    if isinstance(spec, specs.FineSpec):
        changes["classes"] = tuple(range(net.classes))
    if isinstance(spec, specs.FinetuneSpec):
        count = max(1, task.components)
        size = min(net.classes, max(2, math.ceil(max(1, task.run) * net.classes / count)))
        firsts = (k * net.classes // count for k in range(count))
        changes["groups"] = tuple(tuple(sorted((at + c) % net.classes for c in range(size))) for at in firsts)
        inputs |= _components(net, bench, inputs["base"], task.components, size)
    ends, warm = list[float](), WARM_UP[device.type]

    def note(done: int, total: int) -> None:
        ends.append(_now(bench))
        if len(ends) >= warm + STEPS and ends[-1] - ends[warm - 1] >= SECONDS:
            raise _Enough

    with contextlib.suppress(_Enough):
        _run(spec.model_copy(update=changes), inputs, bench, note)
    return task.load, statistics.median(b - a for a, b in itertools.pairwise(ends[warm - 1 :]))


def time_pass(task: Pass, bench: WorkerCache) -> Timed:
    net, count = task.net, min(round(task.run), _most_components(task.net))
    task, base = replace(task, run=count), _base(net, bench)
    if task.load > MAX_LOAD[bench.compute.device.type] and isinstance(task.views, int):
        task = replace(task, views=1)
    inputs = {"base": base} | _components(net, bench, base, count, 2)
    spec = specs.OutputsSpec(**_net_fields(net), views=task.views)

    def seconds(images: int) -> float:
        data, started = _noise(net, bench, validation=images), _now(bench)
        _run(spec, inputs | {"data": data}, bench)
        return _now(bench) - started

    # What one image takes is mostly building and loading the nets, so only the rest counts.
    fixed, images = min(seconds(1), seconds(1)), 4
    while (taken := seconds(1 + images) - fixed) < SECONDS:
        images = math.ceil(images * min(8, 1.3 * SECONDS / max(taken, 1e-3)))
    taken = min(taken, seconds(1 + images) - fixed)  # the first time, kernels are made for each new shape
    return task.load, max(0, taken) / images


def time_quantisation(task: Quantisation, bench: WorkerCache) -> Timed:
    seconds, known = 0.0, {}
    for (rows, columns), s, k in task.matrices:
        if (rows, columns, s, k) not in known:
            matrix = torch.randn(rows, min(columns, max(s, QUANTISED_WEIGHTS // rows)))
            started = _now(bench)
            quantize(matrix.to(bench.compute.device), s, k, torch.Generator(), task.shared_centres)
            known[rows, columns, s, k] = (_now(bench) - started) * columns / matrix.shape[1]
        seconds += known[rows, columns, s, k]
    return task.load, seconds


def _now(bench: WorkerCache) -> float:
    if bench.compute.device.type == "cuda":
        torch.cuda.synchronize()
    return time.perf_counter()


def _most_components(net: Net) -> int:
    return max(1, min(MAX_COMPONENTS, MAX_WEIGHTS // max(1, net.anatomy.rear.params)))


def _run(spec: specs.Spec, inputs: dict[str, str], bench: WorkerCache, *progress: Any) -> Artifact:
    if (artifact := execute(Request(spec, inputs), bench, *progress)).state != "complete":
        raise ProbeError(f"{spec.stage}: {artifact.cause}")
    return artifact


def _noise(net: Net, bench: WorkerCache, fit: int = 2, validation: int = 2) -> str:
    """A data stage's file. The splits repeat a few images, and the first has the last class."""
    images = torch.randint(256, (DISTINCT_IMAGES, *net.shape, 3), dtype=torch.uint8)
    labels = (-1 - torch.arange(DISTINCT_IMAGES) * math.ceil(net.classes / DISTINCT_IMAGES)) % net.classes
    counts = {"fit": fit, "held_out": 2, "validation": validation}
    splits = {split: torch.arange(count) % DISTINCT_IMAGES for split, count in counts.items()}
    return bench.store.write(as_file({"images": images, "labels": labels, **splits})).digest


def _net_fields(net: Net) -> dict[str, Any]:
    return {name: getattr(net.spec, name) for name in specs.NetSpec.model_fields}


def _schedule(spec: specs.Spec, iterations: int, batch_size: int) -> Any:
    """At a rate that cannot diverge."""
    own = (
        spec.training if isinstance(spec, specs.TrainingSpec) else schedule(Training(optimizer="sgd"), False)
    )
    return replace(own, iterations=iterations, batch_size=batch_size, lr=1e-6, decay_at=())


def _barely_trained(
    kind: type[specs.TrainingSpec], net: Net, bench: WorkerCache, base: str, **own: Any
) -> str:
    spec = kind(**_net_fields(net), training=_schedule(specs.Spec(), 1, 2), flip=False, seed=0, **own)
    return _run(spec, {"data": _noise(net, bench)} | ({"base": base} if base else {}), bench).digest


def _base(net: Net, bench: WorkerCache) -> str:
    return _barely_trained(specs.BaseSpec, net, bench, "")


def _components(net: Net, bench: WorkerCache, base: str, count: int, size: int) -> dict[str, str]:
    classes = tuple(range(net.classes - size, net.classes))
    one = _barely_trained(specs.FineSpec, net, bench, base, classes=classes) if count else ""
    return {str(k): one for k in range(count)}
