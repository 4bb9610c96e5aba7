"""The time that a sweep with `steps` may take. `search.budget` counts all of its runs together."""

import math
from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any, Literal, NamedTuple, Protocol, Self

from pydantic import BaseModel

from sweeps.config.space import Point
from sweeps.dotted import fingerprint
from sweeps.engine.files import Folder
from sweeps.engine.sampler import Suggestion
from sweeps.results.ranking import leader
from sweeps.results.stored import StoredSweep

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
    """The `_identity` of the sweep, if its search has nothing more to try."""
    best: dict[str, Any] = {}

    @classmethod
    def load(cls, folder: Folder) -> Self:
        return folder.load(SPENT, cls) or cls()

    def has_finished(self, stored: StoredSweep) -> bool:
        return self.finished == _identity(stored)


@dataclass(frozen=True)
class Budget:
    seconds: float
    """What this run may take."""
    earlier: float
    """The seconds of earlier runs that count against the budget."""
    start: Point
    """The best point of the earlier runs, if they had much the same data. It is tried first."""
    clock: Clock

    @classmethod
    def of(cls, stored: StoredSweep, clock: Clock) -> Self:
        """Earlier time counts for the share of the images that is unchanged, since their features serve."""
        spent, [data] = Spent.load(stored.home.sweep_folder(stored.sweep.name)), stored.sources.data.values()
        is_same, total = spent.data_digest == data.digest, stored.sweep.search.budget or math.inf
        kept = 1 if is_same else share_in(data.result.get("sketch", ()), spent.sketch)
        if kept < RELATED:
            return cls(total, 0, {}, clock)
        if is_same and spent.best and not _best_point(stored):  # an edit has set all of its trials aside
            return cls(total, 0, spent.best, clock)
        seconds = total - kept * spent.seconds
        if spent.has_finished(stored):  # what it left unspent was too little for any other trial
            seconds = 0 if kept == 1 else (1 - kept) * total
        return cls(seconds, kept * spent.seconds, spent.best, clock)

    def save(self, stored: StoredSweep, is_finished: bool, has_worked: bool = True) -> None:
        """Store what the next run needs. A search with a failed trial is not finished."""
        [data], trials = stored.sources.data.values(), list(stored.records.trials.values())
        is_finished &= all(trial.record.outcome.state != "failed" for trial in trials)
        spent = Spent(
            seconds=self.earlier + self.clock.elapsed * has_worked,
            data_digest=data.digest,
            sketch=data.result.get("sketch", []),
            finished=_identity(stored) * is_finished,
            best=_best_point(stored) or self.start,
        )
        stored.home.sweep_folder(stored.sweep.name).save(SPENT, spent)

    @property
    def left(self) -> float:
        return self.seconds - self.clock.elapsed


def _identity(stored: StoredSweep) -> str:
    """Return a hash of the sweep file, the weights that could be had, and the user's code."""
    sources = stored.sources
    backbones = [stage and [stage.key, stage.digest] for stage in sources.backbones.values()]
    return fingerprint([stored.sweep.written, backbones, sources.code, sources.functions])


def _best_point(stored: StoredSweep) -> Point:
    best = leader(list(stored.records.trials.values()), stored.sweep.search)
    return best.point if best else {}


def share_in(new: Sequence[int], old: Sequence[int]) -> float:
    """Estimate the share of a data set's images that another has, from the smallest hashes of each."""
    comparable = [value for value in new if value <= max(old, default=-1)]
    return len(set(comparable) & set(old)) / len(comparable) if comparable else 0
