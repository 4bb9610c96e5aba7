"""What a stand-in for a stage is given, and what it gives back."""

from collections.abc import Mapping
from dataclasses import dataclass, field
from typing import Any

from sweeps.engine.store import Artifact
from sweeps.plan.data import DataSummary
from sweeps.stages import specs
from sweeps.stages.estimates.net_profile import anatomy
from sweeps.stages.estimates.tasks import Net, Step, Work


@dataclass(frozen=True)
class StandIn:
    result: dict[str, Any] = field(default_factory=dict)
    size: int = 0
    work: Work = field(default_factory=list)
    images: int = 0
    parts: dict[str, int] = field(default_factory=dict)
    """The size of each."""


@dataclass(frozen=True)
class Given:
    """A request's inputs, each as the stage that is its source, stored or not."""

    inputs: Mapping[str, Artifact]
    outlines: Mapping[str, DataSummary]
    """Every data set, by its digest."""
    device: str

    @property
    def data(self) -> DataSummary:
        data = self.inputs.get("data")
        return self.outlines[data.digest if data else self.inputs["confusion"].inputs["data"]]

    @property
    def classes(self) -> int:
        return len(self.data.trained)

    @property
    def components(self) -> dict[str, int]:
        """How many classes each has."""
        return {name: len(made.spec["classes"]) for name, made in self.inputs.items() if name.isdigit()}

    def net(self, spec: specs.NetSpec) -> Net:
        spec = spec.model_copy(update={"code": ""})  # nothing is kept of a timing, so no source is checked
        return Net(anatomy(spec.model, spec.shared, self.data.shape), self.data.shape, self.classes, spec)

    def training(self, spec: specs.TrainingSpec, images: int, *components: Any) -> tuple[Work, int]:
        batch_size, steps = min(spec.training.batch_size, images), spec.training.steps(images)
        return [(Step(self.net(spec), batch_size, *components), steps)], steps * batch_size
