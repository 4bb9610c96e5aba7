"""A sweep's searches, one for each value of `search.per`, asked in turn."""

from collections import deque
from collections.abc import Mapping
from dataclasses import replace

from sweeps.config.search_checks import IN_ROUNDS
from sweeps.config.settings import Data
from sweeps.config.space import HEAD, Heads, Point, Space, ends
from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical
from sweeps.engine.stage_client import Outcome
from sweeps.engine.store import Artifact
from sweeps.results.ranking import by_search
from sweeps.results.records import Trial
from sweeps.search.optuna_sampler import Search
from sweeps.studies.fc.samplers import HeadSearch
from sweeps.studies.fc.screening import Screening


class Searches:
    def __init__(self, sweep: Sweep, data: Mapping[Data, Artifact], trials: Mapping[str, Trial]) -> None:
        self._turns: deque[Search | HeadSearch]
        if sweep.sampler in IN_ROUNDS:  # these choose only the head, so every other field divides them
            parts = sweep.parts(sweep.space.dimensions.keys() - {HEAD})
            self._turns = deque(HeadSearch(_with_classes(part, data), trials) for part in parts)
        else:
            earlier = by_search(trials.values())
            self._turns = deque(
                Search(_with_classes(part, data), earlier.get(_name(part), ()))
                for part in sweep.parts(sweep.per)
            )
        self._open: dict[str, Search | HeadSearch] = {}

    @property
    def remaining(self) -> int:
        """Open points, and those known to come. A search in rounds may add more."""
        return len(self._open) + sum(search.remaining for search in self._turns)

    @property
    def trainings(self) -> int:
        return len(self._open) + sum(
            s.trainings if isinstance(s, HeadSearch) else s.remaining for s in self._turns
        )

    def ask(self) -> tuple[Point, Screening | None] | None:
        """Null while `remaining` is not zero means that an open point must finish first."""
        for _ in range(len(self._turns)):
            search = self._turns[0]
            self._turns.rotate(-1)
            if (asked := search.ask()) is not None:
                point, screening = asked if isinstance(asked, tuple) else (asked, None)
                self._open[canonical(point)] = search
                return point, screening
        return None

    def tell(self, point: Point, outcome: Outcome) -> None:
        self._open.pop(canonical(point)).tell(point, outcome)


def _name(part: Sweep) -> str:
    return part.search_of({name: ends(part.space.dimensions[name])[0] for name in part.per})


def _with_classes(part: Sweep, data: Mapping[Data, Artifact]) -> Sweep:
    if not isinstance(heads := part.space.dimensions.get(HEAD), Heads):
        return part
    classes = max(len(data[section].result["classes"]) for section in part.data_sets())
    return replace(part, space=Space(part.space.dimensions | {HEAD: replace(heads, classes=classes)}))
