"""What follows a search: variants and controls, and each finalist's test, further seeds and timing."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from sweeps.engine.outcome import Outcome
from sweeps.engine.trial_context import Runner
from sweeps.results.ranking import finalists
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.results.variants import ExtraTrial
from sweeps.run.proposals import Proposal
from sweeps.run.trial_job import TrialJob


@dataclass(frozen=True)
class Finalizer:
    stored: StoredSweep
    save: Callable[[Trial], None]
    broken: set[str] = field(default_factory=set)
    """The record ids of the complete trials whose stages must be rebuilt."""
    _rerun: set[str] = field(default_factory=set, init=False)
    """The record ids whose outcome this run has replaced. Once is enough, even if a trial never repeats."""

    @property
    def has_work(self) -> bool:
        leaderboard = self.stored.leaderboard
        rows = [*leaderboard.extras, *filter(None, [leaderboard.recommended_extra])]
        untested = _untested(leaderboard.finalists)
        return bool(self.broken or untested or _unfinished(rows) or self._unrepeated() or self._untimed())

    @property
    def problems(self) -> list[str]:
        failures = [(t, "tested", t.record.final) for t in _untested(self.stored.leaderboard.finalists)]
        failures += [(trial, "repeated", trial.record.repeats.get(n)) for trial, n in self._unrepeated()]
        failures += [(trial, "timed", test) for trial, test in self._untimed()]
        lines = (
            f"finalist {trial.record.trial} was not {what}: {why.cause}"
            for trial, what, why in failures
            if why and why.cause
        )
        return list(dict.fromkeys(lines))

    def run(self, runner: Runner, at_once: int) -> None:
        """Do all that is pending. A failure gets one try, and the timing comes last, on idle workers."""
        self._rebuild(runner, at_once)
        tested, tried = set[str](), set[int]()

        def untested(trials: Iterable[Trial]) -> list[Trial]:
            return [trial for trial in _untested(trials) if trial.record.id not in tested]

        while True:
            leaderboard = self.stored.leaderboard
            asked, recommended = (
                [row for row in _unfinished(rows) if not (row.trial and row.trial.record.trial in tried)]
                for rows in (leaderboard.extras, filter(None, [leaderboard.recommended_extra]))
            )
            # The recommended model is not known until the variants and controls are done.
            known = (
                finalists(leaderboard.trials, self.stored.sweep.search) if asked else leaderboard.finalists
            )
            if waiting := untested(known):
                for trial in takewhile(partial(self._confirm, runner=runner), waiting):
                    self._amend(trial, final=self._job(trial).test(runner))
                    tested.add(trial.record.id)
            elif asked:
                leaders = {row.leader.record.id: row.leader for row in asked}
                if all(self._confirm(leader, runner) for leader in leaders.values()):
                    tried |= self._run_rows(asked, runner, at_once)
            elif recommended:
                tried |= self._run_rows(recommended, runner, at_once)
            else:
                break
        self._repeat(runner, at_once)
        self._time(runner)

    def _rebuild(self, runner: Runner, at_once: int) -> None:
        trials = {trial.record.id: trial for trial in self.stored.trials if trial.record.id in self.broken}
        work = {name: partial(self._job(t).run, runner) for name, t in trials.items()}
        with closing(_as_finished(work, at_once)) as outcomes:
            for name, outcome in outcomes:
                self._replace_outcome(trials[name], outcome)
        self.broken.clear()
        self.stored.refresh()

    def _run_rows(self, rows: list[ExtraTrial], runner: Runner, at_once: int) -> set[int]:
        """Run the rows, and return their trial numbers."""
        proposals = {p.number: p for p in (Proposal.of_extra(self.stored, row) for row in rows)}
        work = {number: partial(proposal.job.run, runner) for number, proposal in proposals.items()}
        with closing(_as_finished(work, at_once)) as outcomes:
            for number, outcome in outcomes:
                self.save(proposals[number].trial(outcome))
        return set(proposals)

    def _repeat(self, runner: Runner, at_once: int) -> None:
        trials, work = {}, {}
        for trial, n in self._unrepeated():
            trials[trial.record.id] = trial
            work[trial.record.id, n] = partial(self._job(trial, repeat=n).run_and_test, runner)
        with closing(_as_finished(work, at_once)) as outcomes:
            for (which, n), outcome in outcomes:
                trials[which] = self._amend(
                    trials[which], repeats=trials[which].record.repeats | {n: outcome}
                )

    def _time(self, runner: Runner) -> None:
        if untimed := self._untimed():
            tested = [(self._job(trial).context(runner), test) for trial, test in untimed]
            for (trial, _), timed in zip(untimed, self.stored.sweep.study.time(tested), strict=True):
                self._amend(trial, final=timed)

    def _untimed(self) -> list[tuple[Trial, Outcome]]:
        """Return all tested finalists with their tests, if the study wants them timed."""
        finals = [(trial, trial.record.final) for trial in self.stored.leaderboard.finalists]
        tested = [(trial, final) for trial, final in finals if final and final.state == "complete"]
        return tested if tested and self.stored.sweep.study.needs_timing([test for _, test in tested]) else []

    def _unrepeated(self) -> list[tuple[Trial, int]]:
        chosen, further = self.stored.leaderboard.finalists, range(1, self.stored.sweep.search.seeds)
        return [(trial, n) for n in further for trial in chosen if _is_pending(trial.record.repeats.get(n))]

    def _confirm(self, trial: Trial, runner: Runner) -> bool:
        """Rerun the trial, and return True if its outcome holds. A lost stage may be rebuilt differently."""
        return trial.record.id in self._rerun or not self._replace_outcome(
            trial, self._job(trial).run(runner)
        )

    def _replace_outcome(self, trial: Trial, outcome: Outcome) -> bool:
        """Record the outcome if it differs from the trial's, and return whether it does."""
        if changed := outcome != trial.record.outcome:
            self._rerun.add(trial.record.id)
            self._amend(trial, outcome=outcome, final=None, finished=time.time())
        return changed

    def _amend(self, trial: Trial, **fields: object) -> Trial:
        self.save(amended := trial.model_copy(update={"record": trial.record.model_copy(update=fields)}))
        return amended

    def _job(self, trial: Trial, repeat: int = 0) -> TrialJob:
        """Return the trial's job. A repeat takes the first seed that no earlier repeat has used."""
        settings = trial.settings.model_copy(
            update={"seed": trial.settings.seed + repeat * trial.settings.ensemble}
        )
        return TrialJob(settings, self.stored.sources.of(settings))


def _untested(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if _is_pending(trial.record.final)]


def _unfinished(rows: Iterable[ExtraTrial]) -> list[ExtraTrial]:
    return [row for row in rows if not row.done]


def _is_pending(outcome: Outcome | None) -> bool:
    return not outcome or outcome.state == "failed"


def _as_finished[K](work: Mapping[K, Callable[[], Outcome]], at_once: int) -> Generator[tuple[K, Outcome]]:
    threads = ThreadPoolExecutor(at_once)
    try:
        running = {threads.submit(call): name for name, call in work.items()}
        for future in as_completed(running):
            yield running[future], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # a stopped run must not wait for its stages
