"""A sweep's searches, one for each value of `search.per`, asked in turn."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from sweeps.config.settings import Data
from sweeps.config.space import HEAD, Heads, Point, Space
from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical
from sweeps.engine.outcome import Outcome
from sweeps.engine.sampler import Sampler, Suggestion
from sweeps.engine.store import Artifact
from sweeps.results.records import Trial
from sweeps.search.budget import Budget
from sweeps.search.steps import StepsSampler


class Searches:
    def __init__(
        self,
        sweep: Sweep,
        data: Mapping[Data, Artifact],
        trials: Mapping[str, Trial],
        budget: Budget | None = None,
    ) -> None:
        """A sweep with steps needs a `budget`."""
        sampler, self._turns = sweep.sampler_class, deque[Sampler]()
        if budget:
            self._turns.append(StepsSampler(sweep, trials, budget))
        else:
            parts = sweep.parts(sampler.separate_by(sweep))
            self._turns.extend(sampler(_with_classes(part, data), trials) for part in parts)
        self._open: dict[str, Sampler] = {}

    @property
    def remaining(self) -> int:
        """The open points, and those known to come. A search in rounds may add more."""
        return len(self._open) + sum(search.remaining for search in self._turns)

    def ask(self) -> Suggestion | None:
        """Return the next point, or None if there is none until a running trial finishes."""
        for _ in range(len(self._turns)):
            search = self._turns[0]
            self._turns.rotate(-1)
            if suggestion := search.ask():
                self._open[canonical(suggestion.point)] = search
                return suggestion
        return None

    def tell(self, point: Point, outcome: Outcome) -> None:
        self._open.pop(canonical(point)).tell(point, outcome)


def _with_classes(part: Sweep, data: Mapping[Data, Artifact]) -> Sweep:
    """The widths of a head start at the number of classes, which is known only once the data is open."""
    if not isinstance(heads := part.space.dimensions.get(HEAD), Heads):
        return part
    classes = max(len(data[section].result["classes"]) for section in part.data_sets())
    return replace(part, space=Space(part.space.dimensions | {HEAD: replace(heads, classes=classes)}))
