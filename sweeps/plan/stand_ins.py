"""For each stage, what it would give the study and what it would take. One function a stage."""

import math
from collections.abc import Callable, Sequence
from dataclasses import replace
from functools import cache
from typing import Any

import numpy as np

from hdcnn_core.inference import costs
from hdcnn_core.models.hierarchy import disjoint_groups
from hdcnn_core.training.batches import EVALUATION_PIXELS
from sweeps.config.settings import Head
from sweeps.stages import specs
from sweeps.stages.estimates import guesses
from sweeps.stages.estimates.inputs import Given, StandIn
from sweeps.stages.estimates.net_profile import Part
from sweeps.stages.estimates.tasks import Arithmetic, Pass, Quantisation, Work
from sweeps.stages.timing import MEMORY_BATCH, TIMED_BATCHES

FAVOURED_WIDTH = 256
"""Of the one hidden layer that is taken to win a search for a head."""


def zca(spec: specs.ZCASpec, given: Given) -> StandIn:
    side = 3 * math.prod(given.data.shape)  # a covariance, and its eigenvectors
    return StandIn(
        size=4 * side**2, work=[(Arithmetic(2 * side**2 * (given.data.count("fit") + 10 * side)), 1)]
    )


def base(spec: specs.BaseSpec, given: Given) -> StandIn:
    net, images = given.net(spec), given.data.count("fit", *["held_out"] * spec.held_out)
    work, seen = given.training(spec, images)
    work.append((Pass(net, 1), spec.training.epoch_count(images) * given.data.count("validation")))
    return _trained(net.anatomy.whole(given.classes), work, seen)


def depth(spec: specs.DepthSpec, given: Given) -> StandIn:
    return StandIn({"layers": given.net(spec).anatomy.depth})


def flops(spec: specs.FlopsSpec, given: Given) -> StandIn:
    return StandIn(
        {name: made.result["flops"] for name, made in given.inputs.items() if "flops" in made.result}
    )


def screen(spec: specs.ScreenSpec, given: Given) -> StandIn:
    work, seen = given.training(spec, given.data.count("fit", *["held_out"] * spec.held_out))
    work.append((Pass(given.net(spec), 1), given.data.count("validation")))
    return StandIn({"errors": [_error(head, 0) for head in spec.heads]}, work=work, images=seen)


def confusion(spec: specs.ConfusionSpec, given: Given) -> StandIn:
    return StandIn(size=8 * given.classes**2, work=[(Pass(given.net(spec), 1), given.data.count("held_out"))])


def hierarchy(spec: specs.HierarchySpec, given: Given) -> StandIn:
    own = spec.given or _disjoint(given.classes, spec.K, spec.max_size)
    return StandIn({"disjoint": own, "groups": guesses.grown(own, spec.gamma, spec.max_size)})


def fine(spec: specs.FineSpec, given: Given) -> StandIn:
    work, seen = given.training(spec, sum(given.data.trained[c] for c in spec.classes))
    return _trained(given.net(spec).anatomy.component(len(spec.classes)), work, seen)


def finetune(spec: specs.FinetuneSpec, given: Given) -> StandIn:
    counts, net = given.data.trained, given.net(spec).anatomy
    shares = [sum(counts[c] for c in group) / sum(counts) for group in spec.groups]
    run = sum(shares[int(k)] for k in given.components)
    work, seen = given.training(spec, sum(counts), len(given.components), run)
    parts = {k: net.component(classes).bytes for k, classes in given.components.items()}
    return StandIn({"share_run": shares}, 0, work, seen, parts | {"base": net.whole(given.classes).bytes})


def compress(spec: specs.CompressSpec, given: Given) -> StandIn:
    net = given.net(spec).anatomy
    matrices, saved = net.quantised(spec.pq, spec.options)
    size = net.component(len(given.inputs["component"].spec["classes"])).bytes - saved
    work: Work = [(Quantisation(tuple(matrices), spec.options.shared_centres), 1)] if matrices else []
    return StandIn({"bytes": size}, size, work)


def outputs(spec: specs.OutputsSpec, given: Given) -> StandIn:
    images, crops = given.data.count("validation"), guesses.views(spec.views)
    size = 4 * images * (given.classes + sum(given.components.values()))
    work: Work = [(Pass(given.net(spec), spec.views, len(given.components)), images)]
    return StandIn({"base": crops, "rear": crops}, size, work)


def score(spec: specs.ScoreSpec, given: Given) -> StandIn:
    run, scored = guesses.shares_run(spec.groups, spec.beta), given.inputs["outputs"]
    error = _error(tuple(scored.spec["model"].get("head", ())), scored.size * (1 + sum(run)))
    return _scored("validation", given, spec.keep, error, [], share_run=run)


def final(spec: specs.FinalSpec, given: Given) -> StandIn:
    return _scored("test", given, spec.keep, 0, [(_gated(spec, given), given.data.count("test"))])


def average(spec: specs.AverageSpec, given: Given) -> StandIn:
    return _scored(spec.split, given, False, 0, [])


def timing(spec: specs.TimingSpec, given: Given) -> StandIn:
    work: Work = []
    for number, model in enumerate(spec.models):
        own = replace(given, inputs=specs.model_inputs(given.inputs, number))
        gated, images = _gated(model, own), own.data.count("validation")
        pixels = guesses.views(model.views) * gated.net.anatomy.pixels
        timed = (1 + costs.ROUNDS) * min(images, TIMED_BATCHES * EVALUATION_PIXELS[given.device] / pixels)
        work.append((gated, timed + min(images, MEMORY_BATCH)))
    figures = dict.fromkeys(("latency_ms", "resident_bytes", "working_bytes"), 0)
    return StandIn({"models": [figures] * len(spec.models), "hardware": given.device}, work=work)


STAND_INS: dict[type[specs.Spec], Callable[[Any, Given], StandIn]] = {
    specs.ZCASpec: zca,
    specs.BaseSpec: base,
    specs.DepthSpec: depth,
    specs.FlopsSpec: flops,
    specs.ScreenSpec: screen,
    specs.ConfusionSpec: confusion,
    specs.HierarchySpec: hierarchy,
    specs.FineSpec: fine,
    specs.FinetuneSpec: finetune,
    specs.CompressSpec: compress,
    specs.OutputsSpec: outputs,
    specs.ScoreSpec: score,
    specs.AverageSpec: average,
    specs.FinalSpec: final,
    specs.TimingSpec: timing,
}


def _trained(part: Part, work: Work, images: int) -> StandIn:
    return StandIn(vars(part) | specs.COUNTED, part.bytes, work, images)


def _gated(spec: specs.FinalSpec | specs.TimedModel, given: Given) -> Pass:
    return Pass(given.net(spec), spec.views, sum(guesses.shares_run(spec.groups, spec.beta)))


def _scored(split: str, given: Given, keep: bool, error: float, work: Work, **more: Any) -> StandIn:
    names, images = (
        ("{}_error", "base_{}_error", "{}_top5_error", "{}_balanced_error"),
        given.data.count(split),
    )
    errors = {name.format("test" if split == "test" else "val"): error for name in names}
    size = 4 * images * given.classes * keep
    return StandIn({"errors": errors, **more}, size, work, parts={specs.GUESSES: 10 * images})


def _error(head: Head, bulk: float) -> float:
    """It only picks a winner, and beats any stored trial: the favoured head, and then the bulkiest model."""
    distance = abs(math.log2(head[0] / FAVOURED_WIDTH)) + 100 * (len(head) - 1) if head else 50
    return (distance + 1 / (2 + bulk)) / 1e6


@cache
def _disjoint(classes: int, K: int, max_size: int | None) -> Sequence[Sequence[int]]:
    mistakes = np.random.default_rng(0).dirichlet(np.ones(classes), classes)
    return disjoint_groups(mistakes, mistakes, K, 0, max_size)
