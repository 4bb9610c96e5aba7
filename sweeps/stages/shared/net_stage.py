"""The base classes of the stages that run or train a net."""

from typing import TYPE_CHECKING, Any, Literal

from hdcnn_core.backbones import Architecture
from hdcnn_core.inference.gate import Gate
from hdcnn_core.training.copies import Copy, training_copies
from hdcnn_core.training.schedule import Augmentation, Schedule
from sweeps.engine.estimate import EstimateContext, Work
from sweeps.engine.stage import Stage
from sweeps.stages.shared import guesses
from sweeps.stages.shared.tasks import ForwardPass, Net, TrainingStep

if TYPE_CHECKING:
    from sweeps.engine.context import StageContext
    from sweeps.stages.shared.net_loader import NetLoader
    from sweeps.stages.shared.net_profile import Cost
    from sweeps.stages.shared.probes import Probe

Groups = tuple[tuple[int, ...], ...]
"""The class indices of each group of a hierarchy."""
Views = int | tuple[float, ...]
"""A number of crops, or the scales of dense testing."""
COUNTED = {"counted": "with attention"}
"""In the result of `base` and `fine`. Up to release 0.5, their `flops` left out attention on a CPU."""
FEATURES = "features/"
"""Starts the name of an input of cached features. The numbers of the copy and of the part follow."""


class NetStage(Stage):
    """A stage that runs the base net. An input named by a number is that group's fine component."""

    model: Architecture
    code: str = ""
    """The source digest of a user's own backbone."""
    shared: int | None = None
    """The number of shared blocks, unless it is the backbone's default."""

    def load(self, context: StageContext) -> NetLoader:
        from sweeps.stages.shared.net_loader import NetLoader

        return NetLoader(self, context)

    def profile(self, context: EstimateContext) -> Net:
        from sweeps.stages.shared.net_profile import profile

        data, stage = context.data, self.model_copy(update={"code": ""})  # a timing need not check the source
        on_features = any(name.startswith(FEATURES) for name in context.digests)
        found = profile(self.model, self.shared, data.shape)
        return Net(found, data.shape, len(data.class_counts), stage, on_features)


class TrainingStage(NetStage):
    runs_on, stores_model = "all", True

    training: Schedule
    flip: bool
    variation: Augmentation = Augmentation()
    seed: int
    copies: int = 0
    """How many fixed copies of each image a frozen net trains on. With 0, each batch is augmented afresh."""

    @property
    def training_copies(self) -> list[Copy]:
        return training_copies(self.copies, self.flip, self.variation)

    def user_code(self) -> list[str]:
        paths = (self.training.loss, self.variation.custom)
        return [*super().user_code(), *(path for path in paths if path and ":" in path)]

    def training_work(self, context: EstimateContext, images: int, *components: Any) -> tuple[Work, int]:
        """Return the steps of training on this many images, and the images that they see in all."""
        batch_size, steps = min(self.training.batch_size, images), self.training.steps(images)
        return [(TrainingStep(self.profile(context), batch_size, *components), steps)], steps * batch_size

    def step_cost(self, net: Net) -> tuple[int, Cost]:
        """Return the operations of the frozen layers, and the cost of the trained ones."""
        return net.profile.frozen.flops, net.profile.whole(net.classes) - net.profile.frozen

    def probe(self, probe: Probe, step: TrainingStep) -> tuple[dict[str, Any], dict[str, str]]:
        """Return the fields and the inputs with which to time a step on noise."""
        return {}, {"base": probe.base()}


class GatedStage(Stage):
    """A stage that combines the components' predictions."""

    groups: Groups
    beta: float | None
    confidence: float | None = None
    mixture: Literal["paper", "by_class"] = "paper"

    @property
    def gate(self) -> Gate:
        return Gate(self.groups, self.beta, self.confidence, self.mixture)


class DeployedModel(NetStage, GatedStage):
    """A model as it would be deployed: it skips the components that its gate leaves out."""

    views: Views

    def forward_pass(self, context: EstimateContext) -> ForwardPass:
        return ForwardPass(self.profile(context), self.views, sum(guesses.shares_run(self.groups, self.beta)))


def component_classes(context: EstimateContext) -> dict[str, int]:
    """Return the number of classes of each component among a stage's inputs."""
    components = {name: made for name, made in context.inputs.items() if name.isdigit()}
    return {
        name: len(context.manifests.get(made.inputs.get("component", ""), made).spec["classes"])
        for name, made in components.items()
    }
