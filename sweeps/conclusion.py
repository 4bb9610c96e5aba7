"""What follows a search: its variants and controls, and each finalist's test and further seeds."""

import time
from collections.abc import Callable, Generator, Mapping
from concurrent.futures import ThreadPoolExecutor, as_completed
from contextlib import closing
from dataclasses import dataclass
from functools import partial
from typing import TypeVar

from sweeps.asking import Outcome, Runner
from sweeps.extras import Extra, all_trials, extras
from sweeps.orders import Order
from sweeps.proposals import Proposal
from sweeps.ranking import finalists
from sweeps.records import Ledger, Trial
from sweeps.sources import Sources
from sweeps.stages.specs import TimingSpec
from sweeps.store import stage_of
from sweeps.sweep import Sweep
from sweeps.trial import run_final, run_repeat, run_trial

K = TypeVar("K")


@dataclass(frozen=True)
class Conclusion:
    sweep: Sweep
    ledger: Ledger
    sources: Sources
    save: Callable[[Trial], None]

    @property
    def trials(self) -> list[Trial]:
        return all_trials(self.sweep, self.ledger)

    @property
    def has_work(self) -> bool:
        return bool(self._untested() or self._unfinished_extras() or self._unrepeated())

    @property
    def problems(self) -> list[str]:
        failures = [(trial, "tested", trial.record.final) for trial in self._untested()]
        failures += [(trial, "repeated", trial.record.repeats.get(n)) for trial, n in self._unrepeated()]
        lines = (f"finalist {t.record.trial} was not {what}: {why.cause}" for t, what, why in failures if why)
        return list(dict.fromkeys(lines))

    def run(self, runner: Runner, at_once: int) -> None:
        """A failure gets one try. Finalists are tested one at a time, since they are also timed."""
        tested, tried = set[str](), set[int]()
        while True:
            if waiting := [trial for trial in self._untested() if trial.record.id not in tested]:
                if self._confirm(trial := waiting[0], runner):
                    self._amend(
                        trial, final=run_final(trial.settings, self.sources.of(trial.settings), runner)
                    )
                    tested.add(trial.record.id)
            elif rows := [
                e for e in self._unfinished_extras() if not (e.trial and e.trial.record.trial in tried)
            ]:
                leaders = {row.leader.record.id: row.leader for row in rows}
                if all(self._confirm(leader, runner) for leader in leaders.values()):
                    proposals = {p.number: p for p in map(self._proposal, rows)}
                    tried.update(proposals)
                    work = {number: partial(p.order.run, runner) for number, p in proposals.items()}
                    with closing(_as_finished(work, at_once)) as outcomes:
                        for number, outcome in outcomes:
                            self.save(proposals[number].trial(outcome))
            else:
                return self._repeat(runner, at_once)

    def _repeat(self, runner: Runner, at_once: int) -> None:
        trials, work = {}, {}
        for trial, n in self._unrepeated():
            trials[trial.record.id], settings = trial, trial.settings
            settings = settings.model_copy(update={"seed": settings.seed + n * settings.ensemble})
            work[trial.record.id, n] = partial(run_repeat, settings, self.sources.of(settings), runner)
        with closing(_as_finished(work, at_once)) as outcomes:
            for (which, n), outcome in outcomes:
                trials[which] = self._amend(
                    trials[which], repeats=trials[which].record.repeats | {n: outcome}
                )

    def _proposal(self, extra: Extra) -> Proposal:
        number = extra.trial.record.trial if extra.trial else self.ledger.next_number()
        order = Order(extra.settings, self.sources.of(extra.settings))
        return Proposal(order, extra.point, extra.leader.search, number, extra.trial, extra)

    def _unfinished_extras(self) -> list[Extra]:
        return [extra for extra in extras(self.sweep, self.ledger) if not extra.done]

    def _untested(self) -> list[Trial]:
        """Latencies are compared, so once one finalist is timed in today's way, all must be."""
        chosen = finalists(self.trials, self.sweep.search)
        timings = [_timing_version(trial.record.final) for trial in chosen]
        outdated = set(timings) - {None, TimingSpec.version} if TimingSpec.version in timings else set()
        pairs = zip(chosen, timings, strict=True)
        return [trial for trial, timing in pairs if _is_owed(trial.record.final) or timing in outdated]

    def _unrepeated(self) -> list[tuple[Trial, int]]:
        chosen, further = finalists(self.trials, self.sweep.search), range(1, self.sweep.search.seeds)
        return [(trial, n) for n in further for trial in chosen if _is_owed(trial.record.repeats.get(n))]

    def _confirm(self, trial: Trial, runner: Runner) -> bool:
        """A lost stage may be rebuilt as another model, which must first earn its place on validation."""
        outcome = run_trial(trial.settings, self.sources.of(trial.settings), runner)
        if changed := outcome != trial.record.outcome:
            self._amend(trial, outcome=outcome, final=None, finished=time.time())
        return not changed

    def _amend(self, trial: Trial, **fields: object) -> Trial:
        self.save(amended := trial.model_copy(update={"record": trial.record.model_copy(update=fields)}))
        return amended


def _is_owed(outcome: Outcome | None) -> bool:
    return not outcome or outcome.state == "failed"


def _timing_version(final: Outcome | None) -> int | None:
    timings = [key for key in (final.stages if final else ()) if stage_of(key) == TimingSpec.stage]
    return int(timings[0].split("-")[1]) if timings else None


def _as_finished(
    work: Mapping[K, Callable[[], Outcome]], at_once: int
) -> Generator[tuple[K, Outcome], None, None]:
    threads = ThreadPoolExecutor(at_once)
    try:
        running = {threads.submit(call): name for name, call in work.items()}
        for future in as_completed(running):
            yield running[future], future.result()
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # a stopped run must not wait for its stages
