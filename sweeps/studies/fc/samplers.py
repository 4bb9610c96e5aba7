"""The `greedy` and `screen` samplers. What they want next is a function of the records, so they resume."""

from collections.abc import Callable, Collection, Iterator, Mapping
from typing import TYPE_CHECKING

from sweeps.config.settings import Head
from sweeps.config.space import HEAD, Heads, Point, ends
from sweeps.dotted import canonical
from sweeps.engine.outcome import Outcome
from sweeps.engine.sampler import Sampler, Screening, Suggestion
from sweeps.studies.fc.greedy import WORST, Score, rounds

if TYPE_CHECKING:
    from sweeps.config.sweep import Sweep
    from sweeps.results.records import Trial

SCREENED_AT_ONCE = 16
"""Of listed heads. All of a screening's heads are in memory together."""

Job = tuple[Head, Screening | None]
"""A head to screen, or else to train in full."""


class GreedySampler(Sampler):
    """The paper's search: it trains every width of one more layer, for as long as that brings a gain."""

    in_rounds = True

    def __init__(self, sweep: Sweep, trials: Mapping[str, Trial]) -> None:
        super().__init__(sweep, trials)
        self._search = sweep.search
        self._heads = sweep.space.dimensions[HEAD]
        self._first = {name: ends(dimension)[0] for name, dimension in sweep.space.dimensions.items()}
        self._failed: list[Head] = [
            trial.settings.model.head
            for trial in trials.values()
            if trial.record.outcome.state == "failed" and trial.point == self._point(trial.point[HEAD])
        ]
        self._given: set[Job] = set()
        self._open: dict[Head, Job] = {}
        self._waiting = self._wanted()

    @classmethod
    def separate_by(cls, sweep: Sweep) -> Collection[str]:
        """It chooses only the head, so every other field makes a search of its own."""
        return sweep.space.dimensions.keys() - {HEAD}

    @property
    def remaining(self) -> int:
        return len(self._waiting)

    def ask(self) -> Suggestion | None:
        if not self._waiting:
            return None
        head, screening = job = self._waiting.pop(0)
        self._given.add(job)
        self._open[head] = job
        return Suggestion(self._point(head), screening)

    def tell(self, point: Point, outcome: Outcome) -> None:
        del self._open[tuple(point[HEAD])]
        self._waiting = self._wanted()

    def _jobs(self) -> list[Job]:
        """Return every job of the search so far, finished or not."""
        return [(head, None) for heads in self._rounds(self._trained_scores) for head in heads]

    def _wanted(self) -> list[Job]:
        jobs = self._jobs()
        planned = {head for head, _ in jobs}
        if not (pending := [job for job in jobs if not self._outcome(job)]):
            pending = [
                (head, None) for head in self._failed if head not in planned and self._has_failed(head)
            ]
        return [job for job in pending if job not in self._given]

    def _rounds(self, scores: Callable[[list[Head]], list[Score] | None]) -> Iterator[list[Head]]:
        if isinstance(self._heads, Heads):
            return rounds(self._heads, scores)
        listed = [tuple(head) for head in ends(self._heads)]
        return (listed[at : at + SCREENED_AT_ONCE] for at in range(0, len(listed), SCREENED_AT_ONCE))

    def _trained_scores(self, heads: list[Head]) -> list[Score] | None:
        if not all(self._outcome((head, None)) for head in heads):
            return None
        outcomes = (self.trials[canonical(self._point(head))].record.outcome for head in heads)
        search = self._search
        return [
            tuple(search.losses(o.metrics)) if o.state == "complete" and search.allows(o.metrics) else WORST
            for o in outcomes
        ]

    def _outcome(self, job: Job) -> Outcome | None:
        """Return None while the job is still to be done. A failure counts only in the run that had it."""
        head, screening = job
        trial = self.trials.get(canonical(self._point(head)))
        if not trial or self._open.get(head) == job:
            return None
        record = trial.record
        outcome = (
            (record.screened if record.screening == screening else None) if screening else record.outcome
        )
        if outcome and job not in self._given:
            settled = outcome.state != "failed" if screening else outcome.is_settled(self._search)
            return outcome if settled else None
        return outcome

    def _has_failed(self, head: Head) -> bool:
        return self.trials[canonical(self._point(head))].record.outcome.state == "failed"

    def _point(self, head: Head) -> Point:
        return self._first | {HEAD: list(head)}


class ScreenSampler(GreedySampler):
    """Makes the same rounds on cheap estimates, and trains only the best heads in full."""

    def _jobs(self) -> list[Job]:
        jobs = [job for heads in self._rounds(self._screened_scores) for job in self._screenings(heads)]
        outcomes = [outcome for job in jobs if (outcome := self._outcome(job))]
        if len(outcomes) < len(jobs):
            return jobs
        if any(outcome.state in ("diverged", "infeasible") for outcome in outcomes):
            return super()._jobs()  # screening cannot work here
        if any(outcome.state == "failed" for outcome in outcomes):
            return jobs
        heads = [head for head, _ in jobs]
        ranked = sorted(zip(map(_screened_score, outcomes), map(sum, heads), heads, strict=True))
        usable = [head for *_, head in ranked if head and not self._cannot_train(head)]
        best = usable[: self._search.screening.keep]
        return jobs + [(head, None) for head in heads if head in best or not head]  # the trunk is trained

    def _screenings(self, heads: list[Head]) -> list[Job]:
        screening = Screening(heads=tuple(heads), share=self._search.screening.share)
        return [(head, screening) for head in heads]

    def _screened_scores(self, heads: list[Head]) -> list[Score] | None:
        outcomes = [outcome for job in self._screenings(heads) if (outcome := self._outcome(job))]
        return list(map(_screened_score, outcomes)) if len(outcomes) == len(heads) else None

    def _cannot_train(self, head: Head) -> bool:
        outcome = self._outcome((head, None))
        return bool(outcome and outcome.state in ("diverged", "infeasible"))


def _screened_score(outcome: Outcome) -> Score:
    return (outcome.metrics["screened_val_error"],) if outcome.state == "complete" else WORST
