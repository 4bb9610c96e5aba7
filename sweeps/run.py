"""One run of a sweep, wherever its trials execute: what to try next, and what to do with each outcome."""

import threading
import time
from collections.abc import Callable, Sequence
from concurrent.futures import ThreadPoolExecutor, as_completed
from dataclasses import dataclass, replace
from functools import partial

from sweeps import results
from sweeps.asking import Outcome, Runner
from sweeps.dotted import canonical
from sweeps.extras import Extra, extras, leader
from sweeps.files import Folder
from sweeps.forecast import Forecast, Running
from sweeps.home import Home
from sweeps.ranking import finalists, rank
from sweeps.recipes import pinned_recipes
from sweeps.records import Ledger, Record, Trial
from sweeps.search import Search
from sweeps.settings import Settings
from sweeps.sources import Sources
from sweeps.space import Point
from sweeps.stages.data import Subset
from sweeps.store import Artifact, Origin
from sweeps.sweep import Sweep
from sweeps.tracking import Tracker
from sweeps.tracking_queue import TrackingQueue
from sweeps.trial import run_final, run_trial


@dataclass(frozen=True)
class Proposal:
    point: Point
    settings: Settings
    origin: Origin
    number: int
    started: float
    failed: Trial | None
    """The attempt that this one replaces."""
    extra: Extra | None = None


class SweepRun:
    """The caller holds the sweep's lock. A second thread may report stages and ask for the time left."""

    def __init__(self, sweep: Sweep, subsets: Sequence[Subset], home: Home) -> None:
        self.folder, self.store = home.sweep(sweep.name), home.store(sweep.name)
        self.sweep = sweep = replace(sweep, recipes=pinned_recipes(Folder.local(self.folder)))
        self.sources = Sources(sweep, subsets, self.store)
        self._built = list(self.sources.built)
        self.ledger = Ledger(Folder.local(self.folder / "trials"), sweep, self.sources)

        earlier = list(self.ledger.trials.values())
        self._search = Search(sweep, earlier)
        self.wanted = self._search.remaining
        """How many trials of the search this run sets out to do."""
        self.finished = 0
        self._forecast = Forecast(sweep, self.sources.data, earlier, self.wanted)
        self._forecast_lock = threading.Lock()
        digests = [artifact.digest for artifact in self.sources.data.values()]
        self._tracking = TrackingQueue(partial(Tracker, home, sweep, digests, earlier))
        for trial in self.trials:
            self._tracking.put(partial(Tracker.log_trial, trial=trial))

    @property
    def trials(self) -> list[Trial]:
        named = [extra.trial for extra in extras(self.sweep, self.ledger) if extra.trial]
        return [*self.ledger.trials.values(), *named]

    @property
    def has_work(self) -> bool:
        return bool(self.wanted or self._untested() or self._unfinished_extras())

    def propose(self) -> Proposal | None:
        if (point := self._search.ask()) is None:
            return None
        return self._proposal(point, self.sweep.settings(point), self.ledger.trials.get(canonical(point)))

    def complete(self, proposal: Proposal, outcome: Outcome) -> None:
        extra = proposal.extra
        record = Record(
            trial=proposal.number,
            settings=proposal.settings,
            variant=extra.name if extra else None,
            control=bool(extra and extra.control),
            data_digest=proposal.origin.data.digest,
            backbone_digest=proposal.origin.backbone_digest,
            started=proposal.started,
            finished=time.time(),
            outcome=outcome,
        )
        if failed := proposal.failed:
            record.id, record.settings = failed.record.id, failed.record.settings  # it keeps its MLflow run
        trial = Trial(point=proposal.point, settings=proposal.settings, record=record)
        self._save(trial)
        if not extra:
            self._search.tell(proposal.point, outcome)
            self.finished += 1
            with self._forecast_lock:
                self._forecast.trial_finished(trial)

    def conclude(self, runner: Runner, at_once: int = 1) -> None:
        """After the search: the variants and controls, and each finalist's test. A failure gets one try."""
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
                if (best := leader(self.sweep, self.ledger)) and not self._confirm(best, runner):
                    continue
                proposals = [self._proposal(row.point, row.settings, row.trial, row) for row in rows]
                tried.update(proposal.number for proposal in proposals)
                _run_all(proposals, runner, at_once, self.complete)
            else:
                return

    def stage_built(self, artifact: Artifact) -> None:
        self._built.append(artifact)
        with self._forecast_lock:
            self._forecast.stage_built(artifact)

    def seconds_left(self, running: Sequence[Running], workers: int) -> float | None:
        with self._forecast_lock:
            return self._forecast.seconds_left(running, workers)

    def close(self, started: float, status: str = "FINISHED") -> results.Results:
        """Write the views of the records. `status` is MLflow's word for how the run ended."""
        self._tracking.wait()
        tracker, trials = self._tracking.tracker, self.trials
        found = results.Results(
            name=self.sweep.name,
            folder=self.folder,
            trials=results.rows(self.sweep, trials, tracker.run_ids if tracker else {}),
            ranking=[trial.record.trial for trial in rank(trials, self.sweep.search)],
            swept=list(self.sweep.space.dimensions),
            stages=results.count_stages(trials, self._built),
            wall_seconds=time.time() - started,
            mlflow_run_id=tracker.parent if tracker else None,
            problems=[
                f"finalist {trial.record.trial} was not tested: {trial.record.final.cause}"
                for trial in self._untested()
                if trial.record.final
            ],
        )
        found.write()
        self._tracking.put(partial(Tracker.finish, results=found, status=status))
        self._tracking.wait()
        if error := self._tracking.error:
            found.problems.append(f"MLflow was not updated ({type(error).__name__}; see the log)")
        return found

    def _proposal(
        self, point: Point, settings: Settings, failed: Trial | None, extra: Extra | None = None
    ) -> Proposal:
        number = failed.record.trial if failed else self.ledger.next_number()
        return Proposal(point, settings, self.sources.of(settings), number, time.time(), failed, extra)

    def _unfinished_extras(self) -> list[Extra]:
        return [extra for extra in extras(self.sweep, self.ledger) if not extra.done]

    def _untested(self) -> list[Trial]:
        chosen = finalists(self.trials, self.sweep.search)
        return [trial for trial in chosen if not trial.record.final or trial.record.final.state == "failed"]

    def _confirm(self, trial: Trial, runner: Runner) -> bool:
        """A lost stage may be rebuilt as another model, which must first earn its place on validation."""
        outcome = run_trial(trial.settings, self.sources.of(trial.settings), runner)
        if changed := outcome != trial.record.outcome:
            self._amend(trial, outcome=outcome, final=None, finished=time.time())
        return not changed

    def _amend(self, trial: Trial, **fields: object) -> None:
        self._save(trial.model_copy(update={"record": trial.record.model_copy(update=fields)}))

    def _save(self, trial: Trial) -> None:
        self.ledger.save(trial)
        self._tracking.put(partial(Tracker.log_trial, trial=trial))


def _run_all(
    proposals: Sequence[Proposal], runner: Runner, at_once: int, complete: Callable[[Proposal, Outcome], None]
) -> None:
    threads = ThreadPoolExecutor(at_once)
    try:
        running = {threads.submit(run_trial, p.settings, p.origin, runner): p for p in proposals}
        for future in as_completed(running):
            complete(running[future], future.result())
    finally:
        threads.shutdown(wait=False, cancel_futures=True)  # a stopped run must not wait for its stages
