"""How a trial asks for stages, and what it reports."""

from collections.abc import Callable, Iterable, Iterator, Sequence
from contextlib import contextmanager

from pydantic import BaseModel

from sweeps.config.settings import SearchSettings
from sweeps.engine.store import Artifact, Curves, Request, State, stage_of
from sweeps.stages.specs import Spec

Runner = Callable[[Sequence[Request]], list[Artifact]]
"""Finds or builds stages, in parallel where it can."""
Files = dict[str, Artifact]
"""A stage's inputs, by name."""


class Outcome(BaseModel):
    state: State = "complete"
    cause: str | None = None
    metrics: dict[str, int | float] = {}
    curves: Curves = {}
    stages: list[str] = []
    """The key of each stage that was asked for."""
    hardware: list[str] = []
    """What those stages were built on."""
    timed_on: str | None = None
    equal_iterations: int | None = None
    """How long the base net could train for the operations that all of this trial's training took."""
    planned_epochs: int | None = None
    """Of a trial that was stopped early."""
    counts_zca: bool = False
    """True if `flops` and `model_bytes` include a ZCA whitening."""

    def keys_of(self, stage: str) -> list[str]:
        """Return the keys of this kind of stage, in the order in which they were asked for."""
        return [key for key in self.stages if stage_of(key) == stage]

    @property
    def screened_out(self) -> bool:
        return self.state == "pruned" and not self.planned_epochs

    def stands(self, search: SearchSettings) -> bool:
        """Whether a search that wants this trial trained has its answer."""
        if self.state == "pruned":
            return bool(search.early_stopping) and not self.screened_out
        return self.state != "failed"


class _Stopped(Exception):
    """A stage did not complete, so the trial cannot go on."""


class StageClient:
    def __init__(self, runner: Runner) -> None:
        self._runner, self.outcome = runner, Outcome()

    def one(self, spec: Spec, **inputs: Artifact) -> Artifact:
        return self.each([(0, spec, inputs)])[0]

    def each(self, wanted: Iterable[tuple[int, Spec, Files]]) -> dict[int, Artifact]:
        requests = {
            index: Request(spec, {name: artifact.digest for name, artifact in inputs.items()})
            for index, spec, inputs in wanted
        }
        artifacts = self._runner(list(requests.values()))
        self.take(artifacts)
        return dict(zip(requests, artifacts, strict=True))

    def take(self, artifacts: Sequence[Artifact]) -> None:
        self.outcome.stages += [artifact.key for artifact in artifacts]
        self.outcome.hardware = sorted({*self.outcome.hardware, *(a.hardware for a in artifacts)} - {""})
        for artifact in artifacts:
            if artifact.state != "complete":
                raise _Stopped(artifact)


@contextmanager
def asking(runner: Runner) -> Iterator[StageClient]:
    """The block ends at the first stage that does not complete, and the outcome says why."""
    ask = StageClient(runner)
    try:
        yield ask
    except _Stopped as stopped:
        [artifact] = stopped.args
        ask.outcome.state, ask.outcome.cause = artifact.state, f"{stage_of(artifact.key)}: {artifact.cause}"
        if artifact.state == "pruned":
            ask.outcome.curves, ask.outcome.planned_epochs = named_curves(artifact), artifact.result["epochs"]


def named_curves(artifact: Artifact) -> Curves:
    return {f"{stage_of(artifact.key)}.{name}": curve for name, curve in artifact.curves.items()}
