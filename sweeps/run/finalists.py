"""What follows a search: variants and controls, and each finalist's test, further seeds and timing."""

import time
from collections.abc import Callable, Generator, Iterable, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass, field
from functools import partial
from itertools import takewhile

from sweeps.engine.stage_client import Outcome, Runner
from sweeps.engine.store import TrialInputs
from sweeps.results.ranking import finalists
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.results.variants import ExtraTrial
from sweeps.run.proposals import Proposal
from sweeps.run.trial_job import TrialJob
from sweeps.stages.specs import TimingSpec
from sweeps.studies.hdcnn.evaluation import run_final, run_repeat, run_timing, run_trial

TIMED = ("latency_ms", "base_latency_ms", "peak_memory_bytes")


@dataclass(frozen=True)
class Finalizer:
    stored: StoredSweep
    save: Callable[[Trial], None]
    broken: set[str] = field(default_factory=set)
    """The record ids of the complete trials whose stages must be rebuilt."""

    @property
    def trials(self) -> list[Trial]:
        return self.stored.trials

    @property
    def has_work(self) -> bool:
        leaderboard = self.stored.leaderboard
        rows = [*leaderboard.extras, *filter(None, [leaderboard.base_row])]
        untested = _untested(leaderboard.finalists)
        return bool(self.broken or untested or _unfinished(rows) or self._unrepeated() or self._untimed())

    @property
    def problems(self) -> list[str]:
        failures = [(t, "tested", t.record.final) for t in _untested(self.stored.leaderboard.finalists)]
        failures += [(trial, "repeated", trial.record.repeats.get(n)) for trial, n in self._unrepeated()]
        failures += [(trial, "timed", trial.record.final) for trial in self._untimed()]
        lines = (
            f"finalist {trial.record.trial} was not {what}: {why.cause}"
            for trial, what, why in failures
            if why and why.cause
        )
        return list(dict.fromkeys(lines))

    def run(self, runner: Runner, at_once: int) -> None:
        """Do all that is owed. A failure gets one try, and the timing comes last, with nothing beside it."""
        self._rebuild(runner, at_once)
        tested, tried = set[str](), set[int]()

        def untested(trials: Iterable[Trial]) -> list[Trial]:
            return [trial for trial in _untested(trials) if trial.record.id not in tested]

        while True:
            leaderboard = self.stored.leaderboard
            asked, bases = (
                [row for row in _unfinished(rows) if not (row.trial and row.trial.record.trial in tried)]
                for rows in (leaderboard.extras, filter(None, [leaderboard.base_row]))
            )
            # The recommended model is not known until the variants and controls are done.
            known = (
                finalists(leaderboard.trials, self.stored.sweep.search) if asked else leaderboard.finalists
            )
            if waiting := untested(known):
                for trial in takewhile(partial(self._confirm, runner=runner), waiting):
                    self._amend(trial, final=run_final(trial.settings, self._origin(trial), runner))
                    tested.add(trial.record.id)
            elif asked:
                leaders = {row.leader.record.id: row.leader for row in asked}
                if all(self._confirm(leader, runner) for leader in leaders.values()):
                    tried |= self._run_rows(asked, runner, at_once)
            elif bases:
                tried |= self._run_rows(bases, runner, at_once)
            else:
                break
        self._repeat(runner, at_once)
        self._time(runner)

    def _rebuild(self, runner: Runner, at_once: int) -> None:
        trials = {trial.record.id: trial for trial in self.trials if trial.record.id in self.broken}
        work = {name: partial(run_trial, t.settings, self._origin(t), runner) for name, t in trials.items()}
        with closing(_as_finished(work, at_once)) as outcomes:
            for name, outcome in outcomes:
                self._replace_outcome(trials[name], outcome)
        self.broken.clear()
        self.stored.refresh()

    def _run_rows(self, rows: list[ExtraTrial], runner: Runner, at_once: int) -> set[int]:
        """Run the rows, and return their trial numbers."""
        proposals = {proposal.number: proposal for proposal in map(self._proposal, rows)}
        work = {number: partial(proposal.order.run, runner) for number, proposal in proposals.items()}
        with closing(_as_finished(work, at_once)) as outcomes:
            for number, outcome in outcomes:
                self.save(proposals[number].trial(outcome))
        return set(proposals)

    def _repeat(self, runner: Runner, at_once: int) -> None:
        trials, work = {}, {}
        for trial, n in self._unrepeated():
            trials[trial.record.id], settings = trial, trial.settings
            settings = settings.model_copy(update={"seed": settings.seed + n * settings.ensemble})
            work[trial.record.id, n] = partial(run_repeat, settings, self._origin(trial), runner)
        with closing(_as_finished(work, at_once)) as outcomes:
            for (which, n), outcome in outcomes:
                trials[which] = self._amend(
                    trials[which], repeats=trials[which].record.repeats | {n: outcome}
                )

    def _time(self, runner: Runner) -> None:
        """A timing that fails leaves each test as it was, with the cause and with no latency."""
        if not (trials := self._untimed()):
            return
        timings = run_timing([(trial.settings, self._origin(trial)) for trial in trials], runner)
        for trial, timing in zip(trials, timings, strict=True):
            final = trial.record.final
            assert final
            earlier = final.keys_of(TimingSpec.stage)
            changes = {
                "metrics": {name: v for name, v in final.metrics.items() if name not in TIMED}
                | timing.metrics,
                "stages": [key for key in final.stages if key not in earlier] + timing.stages,
                "timed_on": timing.timed_on,
                "cause": timing.cause,
            }
            self._amend(trial, final=final.model_copy(update=changes))

    def _proposal(self, extra: ExtraTrial) -> Proposal:
        number = extra.trial.record.trial if extra.trial else self.stored.ledger.next_number()
        order = TrialJob(extra.settings, self.stored.sources.of(extra.settings))
        return Proposal(order, extra.point, extra.leader.search, number, extra.trial, extra)

    def _untimed(self) -> list[Trial]:
        """Return all tested finalists, unless one and the same timing gave their latencies."""
        finals = [(trial, trial.record.final) for trial in self.stored.leaderboard.finalists]
        tested = [(trial, final) for trial, final in finals if final and final.state == "complete"]
        timings = {tuple(final.keys_of(TimingSpec.stage)) for _, final in tested}
        return [] if len(timings) == 1 and all(timings) else [trial for trial, _ in tested]

    def _unrepeated(self) -> list[tuple[Trial, int]]:
        chosen, further = self.stored.leaderboard.finalists, range(1, self.stored.sweep.search.seeds)
        return [(trial, n) for n in further for trial in chosen if _is_owed(trial.record.repeats.get(n))]

    def _confirm(self, trial: Trial, runner: Runner) -> bool:
        """A lost stage may be rebuilt as another model, which must first earn its place on validation."""
        return not self._replace_outcome(trial, run_trial(trial.settings, self._origin(trial), runner))

    def _replace_outcome(self, trial: Trial, outcome: Outcome) -> bool:
        """Record the outcome if it is another than the trial has, and return whether it is."""
        if changed := outcome != trial.record.outcome:
            self._amend(trial, outcome=outcome, final=None, finished=time.time())
        return changed

    def _amend(self, trial: Trial, **fields: object) -> Trial:
        self.save(amended := trial.model_copy(update={"record": trial.record.model_copy(update=fields)}))
        return amended

    def _origin(self, trial: Trial) -> TrialInputs:
        return self.stored.sources.of(trial.settings)


def _untested(trials: Iterable[Trial]) -> list[Trial]:
    return [trial for trial in trials if _is_owed(trial.record.final)]


def _unfinished(rows: Iterable[ExtraTrial]) -> list[ExtraTrial]:
    return [row for row in rows if not row.done]


def _is_owed(outcome: Outcome | None) -> bool:
    return not outcome or outcome.state == "failed"


def _as_finished[K](work: Mapping[K, Callable[[], Outcome]], at_once: int) -> Generator[tuple[K, Outcome]]:
    threads = ThreadPoolExecutor(at_once)
    try:
        running = {threads.submit(call): name for name, call in work.items()}
        for future in as_completed(running):
            yield running[future], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # a stopped run must not wait for its stages
