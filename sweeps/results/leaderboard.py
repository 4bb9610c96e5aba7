"""A sweep's current rows: which there are, which is recommended, and which are finalists."""

from functools import cached_property
from typing import TYPE_CHECKING

from sweeps.results.ranking import finalists, rank
from sweeps.results.recommendation import Recommendation
from sweeps.results.records import Trial
from sweeps.results.seeds import seed_metrics
from sweeps.results.variants import ExtraTrial, extra_trials

if TYPE_CHECKING:
    from sweeps.results.stored import StoredSweep


class Leaderboard:
    """Recommends the best trial by the objectives. A study may subclass it for another rule."""

    def __init__(self, stored: StoredSweep) -> None:
        self.search = stored.sweep.search
        self.extras = extra_trials(stored.sweep, stored.records)
        """The variants and controls that the sweep asks for."""
        self.trials = [*stored.records.trials.values(), *(e.trial for e in self.extras if e.trial)]
        self.recommended_extra: ExtraTrial | None = None
        """The row that the recommended model needs, if it is none of the sweep's own."""

    @property
    def recommended(self) -> Trial | None:
        """The recommended model's row, if it has one."""
        return self._best

    @cached_property
    def recommendation(self) -> Recommendation | None:
        if not self._best:
            return None
        record = self._best.record
        name = f"trial {record.trial}" + f" (variant {record.variant})" * bool(record.variant)
        metrics = record.metrics | seed_metrics(record, self.search)
        return Recommendation.of(record.trial, name, metrics, self.search, self.best_reason("trial"))

    @cached_property
    def finalists(self) -> list[Trial]:
        """The best of each search, every variant and control, and the recommended model."""
        chosen = (*finalists(self.trials, self.search), *filter(None, [self.recommended]))
        return list({trial.record.id: trial for trial in chosen}.values())

    def best_reason(self, rivals: str) -> str:
        first = self.search.metrics[self.search.objectives[0]]
        within = " within the constraints" * bool(self.search.constraints)
        return f"No {rivals}{within} does better in {first.words}."

    @cached_property
    def _best(self) -> Trial | None:
        return next(iter(rank(self.trials, self.search)), None)
