"""A runner that finds the stages that are stored, and takes each other stage's own estimate."""

import copy
import statistics
import time
from collections import defaultdict
from collections.abc import Iterable, Sequence
from contextlib import suppress
from dataclasses import dataclass, field
from functools import cache
from typing import Literal, Self

from hdcnn_core.errors import InfeasibleError, InputError
from sweeps.dotted import fingerprint
from sweeps.engine.estimate import DataSummary, Estimate, EstimateContext, Work
from sweeps.engine.store import Artifact, File, Request, Store, stage_of

BUILD_SECONDS = 5
"""The most that is spent on stages that are `built_in_dry_run`. Any after that are estimated."""
SAMPLED_MANIFESTS = 20
Phase = Literal["preparation", "search", "finalists"]


@dataclass(frozen=True)
class Missing:
    """A stage that a run would have to build."""

    request: Request
    artifact: Artifact
    """Its estimated manifest."""
    phase: Phase
    estimate: Estimate | None = field(default_factory=Estimate)
    """None if the stage gives none, and no stage of its kind has been built."""
    after: tuple[str, ...] = ()
    """The keys of the missing stages that it reads."""
    trials: int = 0
    """How many trials the search has started when it is first asked for."""

    @property
    def work(self) -> Work:
        return self.estimate.work if self.estimate else []


class DryRunner:
    def __init__(self, store: Store, data_sets: Iterable[DataSummary], device: str) -> None:
        """`store` belongs to a `dry_home`."""
        self.stored: dict[str, Artifact] = {}
        self.missing: dict[str, Missing] = {}
        """By key, each after those that it reads."""
        self.phase: Phase = "preparation"
        self.trials = 0
        self._store, self._device = store, device
        self._data_sets = {summary.artifact.digest: summary for summary in data_sets}
        self._manifests: dict[str, Artifact] = {}
        """For a file's digest, the manifest that describes it."""
        self._makers: dict[str, str] = {}
        """For the digest of a file that is not stored, the key of its stage."""
        self._tried: dict[str, Artifact] = {}
        self._build_seconds = 0.0
        self._typical_seconds = cache(self._read_typical_seconds)

    def __call__(self, requests: Sequence[Request]) -> list[Artifact]:
        return [self._answer(request) for request in requests]

    def restart(self) -> None:
        """Forget which stages were missing, since some may have been built."""
        self.missing = {key: stage for key, stage in self.missing.items() if stage.phase == "preparation"}
        self._makers = {digest: key for digest, key in self._makers.items() if key in self.missing}
        self._typical_seconds.cache_clear()
        self.trials = 0

    def fork(self) -> Self:
        """Return a runner that notes its missing stages apart from this one's. Both note what is stored."""
        other = copy.copy(self)
        other.missing, other._makers = dict(self.missing), dict(self._makers)
        return other

    def note(self, artifact: Artifact, missing: Missing | None = None) -> Artifact:
        """Remember a stored or missing stage. A part that is named like an input is described as that is."""
        files = {artifact.digest: artifact} if artifact.digest else {}
        for name, part in artifact.parts.items():
            files[part.digest] = self._manifests.get(artifact.inputs.get(name, ""), artifact)
        self._manifests |= files
        if missing:
            self.missing[artifact.key] = missing
            self._makers |= dict.fromkeys(files, artifact.key)
        else:
            self.stored[artifact.key] = artifact
        return artifact

    def context(self, inputs: dict[str, str]) -> EstimateContext:
        return EstimateContext(inputs, self._manifests, self._data_sets, self._device)

    def _answer(self, request: Request) -> Artifact:
        if known := self.missing.get(request.key):
            return known.artifact
        if artifact := self.stored.get(request.key):
            return artifact
        after = tuple(self._makers[digest] for digest in request.inputs.values() if digest in self._makers)
        if not after and (artifact := self._store.find(request.key)):
            return self.note(artifact)
        estimate: Estimate | None
        if not after and request.stage.built_in_dry_run and (artifact := self._try(request)):
            estimate = Estimate(seconds=artifact.seconds)
        else:
            artifact, estimate = self._estimate(request)
        return self.note(artifact, Missing(request, artifact, self.phase, estimate, after, self.trials))

    def _try(self, request: Request) -> Artifact | None:
        """Build a quick stage for real, without storing it."""
        if request.key not in self._tried and (not request.inputs or self._build_seconds < BUILD_SECONDS):
            import torch  # a dry run of stages that estimate without torch need not wait for it

            from hdcnn_core.device import Compute
            from sweeps.engine.context import WorkerCache
            from sweeps.engine.execute import execute

            started, cpu = time.perf_counter(), Compute(torch.device("cpu"), torch.float32)
            self._tried[request.key] = execute(request, WorkerCache(self._store, cpu))
            self._build_seconds += time.perf_counter() - started
        return self._tried.get(request.key)

    def _estimate(self, request: Request) -> tuple[Artifact, Estimate | None]:
        try:
            estimate = request.stage.estimate(self.context(request.inputs))
            if not isinstance(estimate, Estimate | None):
                raise TypeError(f"estimate returned {type(estimate).__name__}; return an Estimate")
        except InfeasibleError as error:
            return request.artifact(state="infeasible", cause=str(error)), Estimate()
        except Exception as error:
            return request.artifact(state="failed", cause=f"{type(error).__name__}: {error}"), None
        if not estimate and (seconds := self._typical_seconds(request.stage.name)) is not None:
            assumption = f"each {request.stage.name} stage takes as long as the stored ones did"
            estimate = Estimate(seconds=seconds, assumption=assumption)
        known = estimate or Estimate()
        parts = {
            name: File(digest=fingerprint([request.key, name]), size=n) for name, n in known.parts.items()
        }
        artifact = request.artifact(
            digest=fingerprint(request.key), size=known.size, parts=parts, images=known.images
        )
        # Whatever else the trial reads gets a stand-in value.
        artifact.result, artifact.curves = defaultdict(lambda: 1.0, known.result), defaultdict(lambda: [1.0])
        return artifact, estimate

    def _read_typical_seconds(self, stage: str) -> float | None:
        """Return the mean time of some stored stages of this kind, the sweep's own if it has any."""
        for folder in (self._store.pins, self._store.root / "manifests"):
            names = [name for name in folder.names() if stage_of(name) == stage][:SAMPLED_MANIFESTS]
            with suppress(InputError):
                if stored := list(filter(None, (folder.load(name, Artifact) for name in names))):
                    return statistics.fmean(artifact.seconds for artifact in stored)
        return None
