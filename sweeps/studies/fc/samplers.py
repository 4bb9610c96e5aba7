"""The `greedy` and `screen` samplers. What they want next is a function of the records, so they resume."""

from collections.abc import Callable, Iterator, Mapping

from sweeps.config.settings import Head
from sweeps.config.space import HEAD, Heads, Point, ends
from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical
from sweeps.engine.stage_client import Outcome
from sweeps.results.ranking import within_constraints
from sweeps.results.records import Trial
from sweeps.studies.fc.greedy import WORST, Score, rounds
from sweeps.studies.fc.screening import Screening

SCREENED_AT_ONCE = 16
"""Of listed heads. All of a screening's heads are in memory together."""

Job = tuple[Head, Screening | None]
"""A head to screen, or else to train in full."""


class HeadSearch:
    """The head is all that varies in `sweep`. `trials` is the ledger's, and grows as they finish."""

    def __init__(self, sweep: Sweep, trials: Mapping[str, Trial]) -> None:
        self._search, self._trials = sweep.search, trials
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

    @property
    def remaining(self) -> int:
        """Those that are known by now."""
        return len(self._waiting)

    @property
    def trainings(self) -> int:
        """About how many nets are still to be trained in full."""
        screens = any(screening for _, screening in self._waiting)
        return 1 + self._search.screening.keep if screens else self.remaining

    def ask(self) -> tuple[Point, Screening | None] | None:
        if not self._waiting:
            return None
        head, screening = job = self._waiting.pop(0)
        self._given.add(job)
        self._open[head] = job
        return self._point(head), screening

    def tell(self, point: Point, outcome: Outcome) -> None:
        del self._open[tuple(point[HEAD])]
        self._waiting = self._wanted()

    def _wanted(self) -> list[Job]:
        jobs = self._screening_jobs() if self._search.sampler == "screen" else None
        if jobs is None:
            jobs = [(head, None) for heads in self._rounds(self._trained_scores) for head in heads]
        planned = {head for head, _ in jobs}
        if not (pending := [job for job in jobs if not self._outcome(job)]):
            pending = [
                (head, None) for head in self._failed if head not in planned and self._has_failed(head)
            ]
        return [job for job in pending if job not in self._given]

    def _screening_jobs(self) -> list[Job] | None:
        """Null if screening cannot work here, since it or the net without a head diverged."""
        jobs = [job for heads in self._rounds(self._screened_scores) for job in self._screenings(heads)]
        outcomes = [outcome for job in jobs if (outcome := self._outcome(job))]
        if len(outcomes) < len(jobs):
            return jobs
        if any(outcome.state in ("diverged", "infeasible") for outcome in outcomes):
            return None
        if any(outcome.state == "failed" for outcome in outcomes):
            return jobs
        heads = [head for head, _ in jobs]
        ranked = sorted(zip(map(_screened_score, outcomes), map(sum, heads), heads, strict=True))
        best = [head for *_, head in ranked if head and not self._cannot_train(head)][
            : self._search.screening.keep
        ]
        return jobs + [(head, None) for head in heads if head in best or not head]  # the trunk is trained

    def _rounds(self, scores: Callable[[list[Head]], list[Score] | None]) -> Iterator[list[Head]]:
        if isinstance(self._heads, Heads):
            return rounds(self._heads, scores)
        listed = [tuple(head) for head in ends(self._heads)]
        return (listed[at : at + SCREENED_AT_ONCE] for at in range(0, len(listed), SCREENED_AT_ONCE))

    def _screenings(self, heads: list[Head]) -> list[Job]:
        screening = Screening(heads=tuple(heads), share=self._search.screening.share)
        return [(head, screening) for head in heads]

    def _screened_scores(self, heads: list[Head]) -> list[Score] | None:
        outcomes = [outcome for job in self._screenings(heads) if (outcome := self._outcome(job))]
        return list(map(_screened_score, outcomes)) if len(outcomes) == len(heads) else None

    def _trained_scores(self, heads: list[Head]) -> list[Score] | None:
        if not all(self._outcome((head, None)) for head in heads):
            return None
        return [
            tuple(trial.record.outcome.metrics[metric] for metric in self._search.objectives)
            if within_constraints(trial, self._search)
            else WORST
            for trial in (self._trials[canonical(self._point(head))] for head in heads)
        ]

    def _outcome(self, job: Job) -> Outcome | None:
        """Null while the job is still to be done. A failure counts only in the run that had it."""
        head, screening = job
        trial = self._trials.get(canonical(self._point(head)))
        if not trial or self._open.get(head) == job:
            return None
        record = trial.record
        outcome = (
            (record.screened if record.screening == screening else None) if screening else record.outcome
        )
        return outcome if outcome and (job in self._given or outcome.stands(self._search)) else None

    def _cannot_train(self, head: Head) -> bool:
        outcome = self._outcome((head, None))
        return bool(outcome and outcome.state in ("diverged", "infeasible"))

    def _has_failed(self, head: Head) -> bool:
        return self._trials[canonical(self._point(head))].record.outcome.state == "failed"

    def _point(self, head: Head) -> Point:
        return self._first | {HEAD: list(head)}


def _screened_score(outcome: Outcome) -> Score:
    return (outcome.metrics["screened_val_error"],) if outcome.state == "complete" else WORST
