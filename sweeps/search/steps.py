"""The `steps` sampler: it goes from cheap trials to expensive ones, and skips those that do not fit."""

import math
from collections.abc import Iterator, Mapping, Sequence
from dataclasses import dataclass
from typing import TYPE_CHECKING

from sweeps.config.space import Point
from sweeps.config.steps import Line, StepSpace, changed
from sweeps.dotted import canonical
from sweeps.engine.outcome import Outcome
from sweeps.engine.sampler import Sampler, Screening, Suggestion
from sweeps.results.ranking import leader, within_constraints
from sweeps.search.budget import Budget

if TYPE_CHECKING:
    from sweeps.config.sweep import Sweep
    from sweeps.results.records import Trial

RANKING_SHARE = 0.15
"""Of a run's time, the most that goes to ranking candidates on a sample."""
TIE = 0.02
"""In log loss on the sample: about what one wrong image in 200 adds. Of ties, the first listed wins."""
MARGIN = 2
"""A trial that needs this many times the time left is not estimated again, whatever pace is measured."""
HOPELESS = 2
"""A line goes no further once its error is this many times the best."""
EPOCHS, BACKBONE = "base.epochs", "model.backbone"


@dataclass(frozen=True)
class _Next:
    """What a line wants."""

    error: float | None
    """Its best validation error, or the estimate from the sample. None until it has one."""
    suggestion: Suggestion | None = None
    waits: bool = False
    """True if it depends on a running trial."""
    is_trained: bool = False
    """True if the error is a trial's. One from the sample is too rough to give a line up for."""


class StepsSampler(Sampler):
    """What it wants next is a function of the records and the time left, so it resumes."""

    in_rounds = True

    def __init__(self, sweep: Sweep, trials: Mapping[str, Trial], budget: Budget) -> None:
        super().__init__(sweep, trials)
        assert isinstance(sweep.space, StepSpace)
        self._lines, self._budget = sweep.space.lines, budget
        self._screening = Screening(images=sweep.search.screening.images)
        self._open: set[str] = set()
        self._given: set[tuple[str, bool]] = set()
        self._too_slow: set[str] = set()
        self._ranking_seconds, self._is_waiting = 0.0, False
        self._is_over = budget.seconds <= 0 and bool(self._best) and not self._failed

    @property
    def remaining(self) -> int:
        return int(not self._is_over and not self._open)

    def ask(self) -> Suggestion | None:
        if self._is_over or self._is_waiting or len(self._open) >= self._budget.clock.workers:
            return None
        if suggestion := self._choose():
            self._open.add(canonical(suggestion.point))
            self._given.add(_key(suggestion))
            if suggestion.screening:
                self._ranking_seconds += self._budget.clock.cost(suggestion).trial
        else:
            self._is_waiting, self._is_over = bool(self._open), not self._open
        return suggestion

    def tell(self, point: Point, outcome: Outcome) -> None:
        self._open.remove(canonical(point))
        self._is_waiting = False

    def _choose(self) -> Suggestion | None:
        """The first line begins, and any ranking is done. Then the line with the lowest error goes on."""
        if failed := self._failed:
            return failed[0]
        start = Suggestion(self._budget.start)
        if start.point and self._is_listed(start.point) and not self._outcome(start):
            return None if self._open else start
        if self._open and canonical(start.point) in self._open:
            return None
        if self._budget.left <= 0 and self._best:
            return None
        wanted = []
        for number, line in enumerate(self._lines):
            wanted.append(found := self._walk(line))
            is_ranking = found.suggestion and found.suggestion.screening
            if is_ranking or (found.error is None and not number and (found.suggestion or found.waits)):
                return found.suggestion
        least = min(
            (found.error for found in wanted if found.is_trained and found.error is not None),
            default=math.inf,
        )
        for found in sorted(wanted, key=lambda found: math.inf if found.error is None else found.error):
            is_hopeless = found.is_trained and (found.error or 0) > HOPELESS * least
            if (found.suggestion or found.waits) and not is_hopeless:
                return found.suggestion
        return None if self._best or self._open else self._cheapest()

    def _walk(self, line: Line) -> _Next:
        best: Trial | None = None
        error: float | None = None
        for step in line:
            points = [
                p
                for changes in step
                if self.sweep.is_valid(p := changed(best.point if best else {}, changes))
            ]
            wanted = points
            if not best and (sampled := [p for p in points if self._is_sampled(p)]):
                ranking = self._rank(sampled)
                if ranking.waits or (ranking.suggestion and ranking.suggestion.screening):
                    return ranking
                error, promoted = ranking.error, [ranking.suggestion.point] if ranking.suggestion else []
                wanted = [*promoted, *(p for p in points if p not in sampled)]
            for suggestion in map(Suggestion, wanted):
                if (
                    self._is_new(suggestion)
                    and not self._is_outdone(suggestion.point, points)
                    and self._fits(suggestion)
                ):
                    return _Next(error, suggestion, is_trained=bool(best))
            if any(canonical(point) in self._open for point in points):
                return _Next(error, waits=True, is_trained=bool(best))
            tried = filter(None, [best, *(self.trials.get(canonical(point)) for point in points)])
            if not (best := leader(list(tried), self.sweep.search)):
                break
            error = (
                best.record.outcome.metrics.get("val_error", 0)
                if within_constraints(best, self.sweep.search)
                else math.inf
            )
        return _Next(error, is_trained=bool(best))

    def _rank(self, points: Sequence[Point]) -> _Next:
        """Return the next candidate to score on the sample, or else the best one that there is time for."""
        share = RANKING_SHARE * min(self._budget.seconds, 1e9) - self._ranking_seconds
        screenings = [Suggestion(point, self._screening) for point in points]
        ranked = [
            (o.metrics, s.point) for s in screenings if (o := self._outcome(s)) and o.state == "complete"
        ]
        least = min((metrics["screened_log_loss"] for metrics, _ in ranked), default=0)
        ranked.sort(key=lambda pair: max(pair[0]["screened_log_loss"], least + TIE))
        usable = (pair for pair in ranked if self._is_usable(Suggestion(pair[1])))
        first, is_waiting = next(usable, None), any(canonical(point) in self._open for point in points)
        tried = [point.get(BACKBONE) for _, point in ranked]
        for screening in sorted(
            filter(self._is_new, screenings), key=lambda s: s.point.get(BACKBONE) in tried
        ):
            if not (first or is_waiting):  # its sample is not lost, but it must leave time to rank others
                if self._fits(Suggestion(screening.point), spare=max(0, share)):
                    return _Next(None, screening)
            elif (seconds := self._budget.clock.cost(screening).trial) <= share and all(
                self._fits(Suggestion(point), spare=seconds)
                for point in (screening.point, *(first or ())[1:])
            ):
                return _Next(None, screening)
        if is_waiting or not first:
            return _Next(None, waits=is_waiting)
        return _Next(first[0]["screened_val_error"], Suggestion(first[1]))

    def _is_usable(self, suggestion: Suggestion) -> bool:
        outcome = self._outcome(suggestion)
        if not outcome:
            return self._fits(suggestion)
        return outcome.state == "complete" and self.sweep.search.allows(outcome.metrics)

    def _fits(self, suggestion: Suggestion, spare: float = 0) -> bool:
        """True if there is time for the trial, and then to finish with either it or the best so far."""
        if (key := canonical(suggestion.point)) in self._too_slow:
            return False
        budget = self._budget
        cost = budget.clock.cost(suggestion, alone=not self._open)
        other = budget.clock.cost(Suggestion(best.point)).final if (best := self._best) else 0
        if (seconds := cost.trial + max(cost.final, other)) > MARGIN * budget.left:
            self._too_slow.add(key)
        return seconds + spare < budget.left

    def _cheapest(self) -> Suggestion | None:
        """Return the quickest way to any model, for a budget in which none fits."""
        firsts = (Suggestion(point) for line in self._lines for point in line[0])
        usable = [first for first in firsts if self._is_new(first)]
        return min(usable, key=lambda first: sum(self._budget.clock.cost(first)), default=None)

    def _outcome(self, suggestion: Suggestion) -> Outcome | None:
        """Return None while it is still to be done. A failure counts only in the run that had it."""
        if not (trial := self.trials.get(canonical(suggestion.point))):
            return None
        record = trial.record
        if suggestion.screening:
            outcome = record.screened if record.screening == suggestion.screening else None
            is_settled = bool(outcome and outcome.state != "failed")
        else:
            outcome = None if record.outcome.screened_out else record.outcome
            is_settled = record.outcome.is_settled(self.sweep.search)
        return outcome if is_settled or _key(suggestion) in self._given else None

    def _is_new(self, suggestion: Suggestion) -> bool:
        is_taken = canonical(suggestion.point) in self._open or _key(suggestion) in self._given
        return not (is_taken or self._outcome(suggestion))

    def _is_outdone(self, point: Point, rivals: Sequence[Point]) -> bool:
        """True if the same training has been tried with more epochs."""
        longer = (p for p in rivals if p.get(EPOCHS, 0) > point.get(EPOCHS, math.inf))
        return any(p == point | {EPOCHS: p[EPOCHS]} and not self._is_new(Suggestion(p)) for p in longer)

    def _is_listed(self, point: Point) -> bool:
        return self.sweep.is_valid(point) and point in self.sweep.points_of(self.sweep.settings(point))

    def _is_sampled(self, point: Point) -> bool:
        return self.sweep.study.ranks_on_sample(self.sweep.settings(point))

    @property
    def _best(self) -> Trial | None:
        return leader(self.trials.values(), self.sweep.search)

    @property
    def _failed(self) -> list[Suggestion]:
        """The trials that failed in an earlier run. They get another try, as with any sampler."""
        return list(filter(self._is_new, self._failures()))

    def _failures(self) -> Iterator[Suggestion]:
        for trial in self.trials.values():
            record = trial.record
            if record.outcome.state == "failed":
                was_screening = record.screened and record.screened.state == "failed"
                yield Suggestion(trial.point, self._screening if was_screening else None)


def _key(suggestion: Suggestion) -> tuple[str, bool]:
    return canonical(suggestion.point), bool(suggestion.screening)
