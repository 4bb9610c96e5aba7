"""The units of work whose time a plan measures: a training step, an image's pass, a matrix's quantisation."""

from collections.abc import Hashable
from dataclasses import dataclass

from sweeps.stages import specs
from sweeps.stages.estimates import guesses
from sweeps.stages.estimates.net_profile import Matrix, NetProfile, dense
from sweeps.studies.hdcnn.evaluation import TRAINING_PASSES

OPTIMIZER_LOAD = 1000
"""A weight's update. Like any load, it only places a task among those that were timed."""
KMEANS_LOAD = 200
"""For each weight and centre."""


@dataclass(frozen=True)
class Net:
    anatomy: NetProfile
    shape: tuple[int, int]
    classes: int
    spec: specs.NetSpec
    """Of a stage that runs it."""


@dataclass(frozen=True)
class Step:
    """One batch of the stage that trains `net`."""

    net: Net
    batch_size: int
    components: int = 0
    run: float = 0
    """How many of them an image passes through."""

    @property
    def family(self) -> Hashable:
        """Within one, time is taken to depend on the load alone."""
        spec = self.net.spec
        assert isinstance(spec, specs.TrainingSpec)
        warped = spec.variation.scale > 1 or spec.variation.rotate > 0
        return spec.stage, spec.model.backbone, self.net.shape, spec.training.optimizer, warped

    @property
    def load(self) -> float:
        anatomy, spec, classes = self.net.anatomy, self.net.spec, self.net.classes
        frozen, trained, rear = 0, anatomy.whole(classes), anatomy.rear
        if isinstance(spec, specs.FineSpec):
            frozen, trained = anatomy.front.flops, rear
        elif isinstance(spec, specs.ScreenSpec):
            heads = (dense([anatomy.features, *head, classes]) for head in spec.heads)
            frozen, trained = trained.flops, sum(heads, dense([]))
        an_image = frozen + TRAINING_PASSES * (trained.flops + self.run * rear.flops)
        return self.batch_size * an_image + OPTIMIZER_LOAD * (trained.params + self.components * rear.params)


@dataclass(frozen=True)
class Pass:
    """One image, in all its views, through a base net and `run` components."""

    net: Net
    views: int | tuple[float, ...]
    run: float = 0

    @property
    def family(self) -> Hashable:
        return "pass", self.net.spec.model.backbone, self.net.shape, isinstance(self.views, int)

    @property
    def load(self) -> float:
        anatomy = self.net.anatomy
        a_crop = anatomy.whole(self.net.classes).flops + self.run * anatomy.rear.flops
        return guesses.views(self.views) * a_crop


@dataclass(frozen=True)
class Quantisation:
    """Of one component: each matrix with its s and k."""

    matrices: tuple[tuple[Matrix, int, int], ...]
    shared_centres: bool

    @property
    def family(self) -> Hashable:
        return "quantisation", self.shared_centres

    @property
    def load(self) -> float:
        return KMEANS_LOAD * sum(rows * columns * k / s for (rows, columns), s, k in self.matrices)


@dataclass(frozen=True)
class Arithmetic:
    """Too slow to try. It goes at the pace of the others."""

    load: float
    family = "arithmetic"


Task = Step | Pass | Quantisation | Arithmetic
Work = list[tuple[Task, float]]
"""Tasks, and how often each is done."""
