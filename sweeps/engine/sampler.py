"""A sampler: chooses the points of a search space to try."""

from abc import ABC, abstractmethod
from collections.abc import Collection, Mapping
from typing import TYPE_CHECKING, Any, ClassVar, NamedTuple

from pydantic import Field

from sweeps.engine.frozen import FrozenModel

if TYPE_CHECKING:
    from sweeps.config.sweep import Sweep
    from sweeps.engine.outcome import Outcome
    from sweeps.results.records import Trial


class Screening(FrozenModel):
    """A request to score a trial cheaply, through `Study.screen`."""

    heads: tuple[tuple[int, ...], ...] = ()
    """The heads to train together."""
    share: float = 0
    """The fraction of the full training length that they get."""
    images: int = Field(default=0, exclude_if=lambda images: not images)
    """Or else the size of the sample to score the trial on."""


class Suggestion(NamedTuple):
    point: dict[str, Any]
    screening: Screening | None = None
    """None to train the point in full."""


class Sampler(ABC):
    """One search. It keeps no state on disk: a resumed search is rebuilt from the trial records."""

    in_rounds: ClassVar[bool] = False
    """True if it adds trials as results come in, and ends by itself."""
    stand_in: ClassVar[str | None] = None
    """The sampler that a dry run uses, if this one needs real results."""

    def __init__(self, sweep: Sweep, trials: Mapping[str, Trial]) -> None:
        """Start or resume the search.

        Args:
            sweep: The sweep, with its space cut down to this search.
            trials: All of the sweep's finished trials, by the canonical text of their points. It grows.
        """
        self.sweep, self.trials = sweep, trials

    @classmethod
    def separate_by(cls, sweep: Sweep) -> Collection[str]:
        """Return the swept fields for each combination of which there is a separate search."""
        return sweep.per

    @property
    @abstractmethod
    def remaining(self) -> int:
        """How many more points `ask` is known to give."""

    @abstractmethod
    def ask(self) -> Suggestion | None:
        """Return the next point, or None if there is none until a running trial finishes."""

    @abstractmethod
    def tell(self, point: dict[str, Any], outcome: Outcome) -> None:
        """Take in the outcome of a point that `ask` gave."""
