"""The units of work in the built-in stages' estimates: a training step, a forward pass, a quantisation."""

import math
from collections.abc import Hashable
from dataclasses import dataclass, replace
from typing import TYPE_CHECKING, cast

from sweeps.stages.shared import guesses

if TYPE_CHECKING:
    from sweeps.engine.context import WorkerCache
    from sweeps.stages.shared.net_profile import Matrix, NetProfile
    from sweeps.stages.shared.net_stage import NetStage, TrainingStage, Views

TRAINING_PASSES = 3
"""The cost of a forward and a backward pass, in forward passes."""
OPTIMIZER_LOAD = 1000
"""Per weight and update. Like any load, it only places a task among those that were timed."""
RESIZING_LOAD = 8000
"""Per stored pixel. For a small net on large images, cropping and resizing are most of a step."""
KMEANS_LOAD = 200
"""Per weight and centre."""


@dataclass(frozen=True)
class Net:
    """A net that has not been built, and the stage that would run it."""

    profile: NetProfile
    shape: tuple[int, int]
    classes: int
    stage: NetStage
    on_features: bool = False
    """True if the output of its frozen layers is cached."""

    @property
    def skipped_flops(self) -> int:
        return self.profile.frozen.flops * self.on_features


@dataclass(frozen=True)
class TrainingStep:
    net: Net
    batch_size: int
    components: int = 0
    components_run: float = 0
    """How many of the components an image passes through."""

    @property
    def stage(self) -> TrainingStage:
        return cast("TrainingStage", self.net.stage)

    @property
    def family(self) -> Hashable:
        stage = self.stage
        warped = stage.variation.scale > 1 or stage.variation.rotate > 0
        return stage.name, stage.model.backbone, self.net.shape, stage.training.optimizer, warped

    @property
    def load(self) -> float:
        (frozen, trained), rear = self.stage.step_cost(self.net), self.net.profile.rear
        per_image = (
            frozen
            - self.net.skipped_flops
            + TRAINING_PASSES * (trained.flops + self.components_run * rear.flops)
        )
        if self.stage.model.size and not self.net.on_features:
            per_image += RESIZING_LOAD * math.prod(self.net.shape)
        return self.batch_size * per_image + OPTIMIZER_LOAD * (trained.params + self.components * rear.params)

    def measure(self, cache: WorkerCache) -> tuple[float, float]:
        from sweeps.stages.shared.probes import Probe

        if self.stage.model.frozen:
            return ForwardPass(self.net, 1).measure(cache)
        return Probe(self.net, cache).time_step(self)


@dataclass(frozen=True)
class ForwardPass:
    """One image, in all its views, through a base net and some components."""

    net: Net
    views: Views
    components_run: float = 0

    @property
    def family(self) -> Hashable:
        net = self.net
        return "pass", net.stage.model.backbone, net.shape, isinstance(self.views, int), net.on_features

    @property
    def load(self) -> float:
        profile = self.net.profile
        per_crop = profile.whole(self.net.classes).flops + self.components_run * profile.rear.flops
        return guesses.crops(self.views) * (per_crop - self.net.skipped_flops)

    def measure(self, cache: WorkerCache) -> tuple[float, float]:
        from sweeps.stages.shared.probes import Probe

        if (stage := self.net.stage).model.frozen:  # a probe has no weights to freeze; the pace is the same
            plain = stage.model_copy(update={"model": replace(stage.model, frozen=0)})
            return ForwardPass(replace(self.net, stage=plain, on_features=False), 1).measure(cache)
        return Probe(self.net, cache).time_pass(self)


@dataclass(frozen=True)
class Quantization:
    """The product quantisation of one component: each matrix with its s and k."""

    matrices: tuple[tuple[Matrix, int, int], ...]
    shared_centres: bool

    @property
    def family(self) -> Hashable:
        return "quantisation", self.shared_centres

    @property
    def load(self) -> float:
        return KMEANS_LOAD * sum(rows * columns * k / s for (rows, columns), s, k in self.matrices)

    def measure(self, cache: WorkerCache) -> tuple[float, float]:
        from sweeps.stages.shared.probes import time_quantization

        return self.load, time_quantization(self, cache.compute.device)


@dataclass(frozen=True)
class Arithmetic:
    """Work that is too slow to try. It is given the pace of the other tasks."""

    load: float
    family = "arithmetic"

    def measure(self, cache: WorkerCache) -> None:
        return None
