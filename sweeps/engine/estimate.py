"""What a stage says about itself in a dry run, without being built."""

import math
from collections.abc import Hashable, Mapping
from dataclasses import dataclass, field, replace
from typing import TYPE_CHECKING, Any, Protocol

if TYPE_CHECKING:
    from sweeps.engine.context import WorkerCache
    from sweeps.engine.store import Artifact


class Task(Protocol):
    """A unit of work that can be timed, such as one training step."""

    @property
    def family(self) -> Hashable:
        """Within a family, a task's time is taken to depend on its load alone."""

    @property
    def load(self) -> float:
        """Roughly its floating-point operations."""

    def measure(self, cache: WorkerCache) -> tuple[float, float] | None:
        """Run it briefly, and return the load that was run and its seconds. None if it is too slow to try."""


class MeasurementError(Exception):
    """A task could not be timed."""


type Work = list[tuple[Task, float]]
"""Tasks, and how often each is done."""


@dataclass(frozen=True)
class Estimate:
    """What `Stage.estimate` returns."""

    result: dict[str, Any] = field(default_factory=dict)
    """Plausible values for the result, as far as the trial reads it."""
    size: int = 0
    """The bytes of its file."""
    work: Work = field(default_factory=list)
    images: int = 0
    parts: dict[str, int] = field(default_factory=dict)
    """The bytes of each further file."""
    seconds: float = 0
    """Time that it takes besides its `work`."""
    assumption: str | None = None
    """What had to be guessed. `plan` prints it."""


@dataclass(frozen=True)
class DataSummary:
    """A data set as it is stored, or as it will be once it is prepared."""

    artifact: Artifact
    shape: tuple[int, int]
    """Height and width."""
    class_counts: tuple[int, ...]
    """The images of each class in the fit and held-out splits."""

    def count(self, *splits: str) -> int:
        """Return the number of images in these splits."""
        return sum(self.artifact.result["splits"][split] for split in splits)

    def resplit(self, sizes: Mapping[str, int]) -> DataSummary:
        """Return the summary with these sizes of splits, as in a fold."""
        result = self.artifact.result | {"splits": self.artifact.result["splits"] | dict(sizes)}
        other = replace(self, artifact=self.artifact.model_copy(update={"result": result}))
        growth = other.count("fit", "held_out") / self.count("fit", "held_out")
        return replace(other, class_counts=tuple(math.ceil(growth * n) for n in self.class_counts))


@dataclass(frozen=True)
class EstimateContext:
    """What `Stage.estimate` is given."""

    digests: Mapping[str, str]
    """The digest of each input, by name."""
    manifests: Mapping[str, Artifact]
    """For each file's digest, the manifest that describes it."""
    data_sets: Mapping[str, DataSummary]
    """By digest."""
    device: str

    @property
    def inputs(self) -> dict[str, Artifact]:
        """The manifest of each input, stored or estimated."""
        return {name: self.manifests[digest] for name, digest in self.digests.items()}

    @property
    def data(self) -> DataSummary:
        """The data set that the stage's inputs come from."""
        digests = self.digests
        while "data" not in digests:
            digests = self.manifests[next(iter(digests.values()))].inputs
        data = self.data_sets[digests["data"]]
        return (
            data.resplit(self.inputs["splits"].result.get("splits", {})) if "splits" in self.digests else data
        )
