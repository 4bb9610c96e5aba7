"""The time that a sweep with `steps` may take. `search.budget` counts all of its runs together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self

from pydantic import BaseModel

from sweeps.config.space import Point
from sweeps.config.sweep import Sweep
from sweeps.dotted import fingerprint
from sweeps.engine.files import Folder
from sweeps.engine.sampler import Suggestion
from sweeps.engine.store import Artifact

SPENT = "spent.json"
RELATED = 0.5
"""With at least this share of its images unchanged, a search starts from its earlier best trial."""


class Cost(NamedTuple):
    """The seconds of the stages that are still missing."""

    trial: float
    final: float
    """If it wins: for its refit, test and timing, and for the report."""


class Clock(Protocol):
    workers: int

    def use_workers(self, count: int, device: str, threads: int) -> None:
        """Take in what the run has, once Ray has started."""

    @property
    def elapsed(self) -> float:
        """The seconds since this run began."""

    def cost(self, suggestion: Suggestion, alone: bool = True) -> Cost:
        """Estimate a trial. Unless it runs `alone`, it gets one worker."""


class Spent(BaseModel):
    """What a sweep's earlier runs took."""

    format: Literal[1] = 1
    seconds: float = 0
    data_digest: str = ""
    sketch: list[int] = []
    """Of the images that they ran on."""
    finished: str = ""
    """The hash of the sweep file, if its search has nothing more to try."""
    best: dict[str, Any] = {}

    @classmethod
    def load(cls, folder: Folder) -> Self:
        return folder.load(SPENT, cls) or cls()

    def has_finished(self, sweep: Sweep) -> bool:
        return self.finished == fingerprint(sweep.written)


@dataclass(frozen=True)
class Budget:
    seconds: float
    """What this run may take."""
    earlier: float
    """The seconds of earlier runs that count against the budget."""
    start: Point
    """The best point on an earlier version of the data, or else empty."""
    clock: Clock

    @classmethod
    def of(cls, sweep: Sweep, spent: Spent, data: Artifact, clock: Clock) -> Self:
        """Earlier time counts for the share of the images that is unchanged, since their features serve."""
        is_same = spent.data_digest == data.digest
        kept = 1 if is_same else share_in(data.result.get("sketch", ()), spent.sketch)
        kept, total = kept * (kept >= RELATED), sweep.search.budget or math.inf
        seconds = total - kept * spent.seconds
        if spent.has_finished(sweep):  # what it left unspent was too little for any other trial
            seconds = 0 if kept == 1 else (1 - kept) * total
        return cls(seconds, kept * spent.seconds, spent.best if kept and not is_same else {}, clock)

    def spent(self, sweep: Sweep, data: Artifact, best: Point, finished: bool) -> Spent:
        """Return what to store for the next run."""
        return Spent(
            seconds=self.earlier + self.clock.elapsed,
            data_digest=data.digest,
            sketch=data.result.get("sketch", []),
            finished=fingerprint(sweep.written) * finished,
            best=best,
        )

    @property
    def left(self) -> float:
        return self.seconds - self.clock.elapsed


def share_in(new: Sequence[int], old: Sequence[int]) -> float:
    """Estimate the share of a data set's images that another has, from the smallest hashes of each."""
    comparable = [value for value in new if value <= max(old, default=-1)]
    return len(set(comparable) & set(old)) / len(comparable) if comparable else 0
