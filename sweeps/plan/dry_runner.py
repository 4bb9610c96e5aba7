"""A runner that finds the stages that are stored, and stands in for the rest."""

import time
from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from typing import Literal

import torch

from hdcnn_core.device import Compute
from hdcnn_core.errors import InfeasibleError
from sweeps.dotted import fingerprint
from sweeps.engine.context import WorkerCache
from sweeps.engine.execute import execute
from sweeps.engine.store import Artifact, File, Request, Store
from sweeps.plan.data import DataSummary
from sweeps.plan.stand_ins import STAND_INS
from sweeps.stages import specs
from sweeps.stages.estimates.inputs import Given, StandIn
from sweeps.stages.estimates.tasks import Work

CLUSTERING_SECONDS = 5
"""For finding the true groups of stored base nets. Any after that are guessed."""
Phase = Literal["preparation", "search", "conclusion"]


@dataclass(frozen=True)
class Missing:
    request: Request
    artifact: Artifact
    """Its stand-in. A stage that was tried has its `seconds`."""
    phase: Phase
    work: Work = field(default_factory=list)
    after: tuple[str, ...] = ()
    """The keys of the missing stages that it takes."""
    guessed: bool = False
    trials: int = 0
    """How many the search has started when it is first asked for."""


class DryRunner:
    def __init__(self, store: Store, outlines: Iterable[DataSummary], device: str) -> None:
        """`store` is a dry one."""
        self.stored: dict[str, Artifact] = {}
        self.missing: dict[str, Missing] = {}
        """By key, each after those that it takes."""
        self.phase: Phase = "preparation"
        self.trials = 0
        self._store, self._device = store, device
        self._bench = WorkerCache(store, Compute(torch.device("cpu"), torch.float32))
        self._clustering = 0.0
        self._outlines = {outline.artifact.digest: outline for outline in outlines}
        self._sources: dict[str, Artifact] = {}
        """For a file's digest, the stage that says what it holds: for any component, its `fine`."""
        self._makers: dict[str, str] = {}
        """For the digest of a file that does not exist, the key of its stage."""

    def __call__(self, requests: Sequence[Request]) -> list[Artifact]:
        return [self._answer(request) for request in requests]

    def note(self, artifact: Artifact, missing: Missing | None = None) -> Artifact:
        inputs = {name: self._sources.get(digest, artifact) for name, digest in artifact.inputs.items()}
        files = {artifact.digest: inputs.get("component", artifact)}
        files |= {part.digest: inputs.get(name, artifact) for name, part in artifact.parts.items()}
        self._sources |= files
        if missing:
            self.missing[artifact.key] = missing
            self._makers |= dict.fromkeys(files, artifact.key)
        else:
            self.stored[artifact.key] = artifact
        return artifact

    def _answer(self, request: Request) -> Artifact:
        if known := self.missing.get(request.key):
            return known.artifact
        if artifact := self.stored.get(request.key):
            return artifact
        after = tuple(self._makers[digest] for digest in request.inputs.values() if digest in self._makers)
        if not after and (artifact := self._store.find(request.key)):
            return self.note(artifact)
        if isinstance(spec := request.spec, specs.HierarchySpec) and not after:
            # The true groups decide which components are stored, and take moments.
            started = time.perf_counter()
            if not request.inputs or self._clustering < CLUSTERING_SECONDS:
                artifact = execute(request, self._bench)
                self._clustering += time.perf_counter() - started
                return self.note(artifact, Missing(request, artifact, self.phase, trials=self.trials))
        try:
            found = STAND_INS[type(spec)](spec, self._given(request))
            artifact = _artifact(request, found)
        except InfeasibleError as error:
            found, artifact = StandIn(), request.artifact(state="infeasible", cause=str(error))
        return self.note(
            artifact, Missing(request, artifact, self.phase, found.work, after, True, self.trials)
        )

    def _given(self, request: Request) -> Given:
        inputs = {name: self._sources[digest] for name, digest in request.inputs.items()}
        return Given(inputs, self._outlines, self._device)


def _artifact(request: Request, found: StandIn) -> Artifact:
    parts = {name: File(digest=fingerprint([request.key, name]), size=n) for name, n in found.parts.items()}
    return request.artifact(
        digest=fingerprint(request.key),
        size=found.size,
        parts=parts,
        result=found.result,
        curves={"train_loss": []},
        images=found.images,
    )
