"""One run of a sweep, wherever its trials execute: what to try next, and what to do with each outcome."""

import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sweeps import results
from sweeps.asking import Outcome
from sweeps.conclusion import Conclusion
from sweeps.dotted import canonical
from sweeps.fc.report import fc_report
from sweeps.files import Folder
from sweeps.forecast import Forecast, Running
from sweeps.halving import Halving
from sweeps.home import Home
from sweeps.orders import Order
from sweeps.proposals import Proposal
from sweeps.ranking import rank
from sweeps.recipes import pinned_recipes
from sweeps.records import Trial
from sweeps.searches import Searches
from sweeps.settings import EarlyStopping
from sweeps.sources import Sources
from sweeps.stages.data import Subset
from sweeps.store import Artifact, stage_of
from sweeps.stored import StoredSweep
from sweeps.sweep import Sweep
from sweeps.tracking import Tracker
from sweeps.tracking_queue import TrackingQueue


class SweepRun:
    """The caller holds the sweep's lock. A second thread may report stages and ask for the time left."""

    def __init__(self, sweep: Sweep, subsets: Sequence[Subset], home: Home) -> None:
        self.folder, self.kept = home.sweep(sweep.name), home.kept(sweep.name)
        self.store = home.store(sweep.name)
        self.sweep = sweep = replace(sweep, recipes=pinned_recipes(self.kept))
        self.sources = Sources.prepare(sweep, subsets, self.store)
        self._built = list(self.sources.built)
        self.stored = StoredSweep(home, sweep, self.sources)
        self.ledger = self.stored.ledger
        self.stored.save()
        self.conclusion = Conclusion(sweep, self.ledger, self.sources, self._save)

        earlier = list(self.ledger.trials.values())
        self._searches = Searches(sweep, self.sources.data, self.ledger.trials)
        self.wanted = self._searches.remaining
        """How many trials of the search this run sets out to do. A search in rounds adds to it."""
        self.finished = 0
        self.halving = _resumed_halving(sweep, earlier)
        self._forecast = Forecast(sweep, self.sources.data, earlier, self._searches.trainings)
        self._forecast_lock = threading.Lock()
        digests = [artifact.digest for artifact in self.sources.data.values()]
        self._tracking = TrackingQueue(partial(Tracker, home, sweep, digests, earlier))
        for trial in self.conclusion.trials:
            self._tracking.put(partial(Tracker.log_trial, trial=trial))

    @property
    def is_searching(self) -> bool:
        return self.finished < self.wanted

    @property
    def has_work(self) -> bool:
        return self.is_searching or self.conclusion.has_work

    def propose(self) -> Proposal | None:
        """Null while it `is_searching` means that an open trial must finish first."""
        if not (asked := self._searches.ask()):
            return None
        point, screening = asked
        settings, search = self.sweep.settings(point), self.sweep.search_of(point)
        race = search if self.sweep.search.early_stopping else ""
        earlier = self.ledger.trials.get(canonical(point))
        number = earlier.record.trial if earlier else self.ledger.next_number()
        return Proposal(
            Order(settings, self.sources.of(settings), screening, race), point, search, number, earlier
        )

    def complete(self, proposal: Proposal, outcome: Outcome) -> None:
        self._save(trial := proposal.trial(outcome))
        self._searches.tell(proposal.point, outcome)
        self.finished += 1
        self.wanted = self.finished + self._searches.remaining
        if not proposal.order.screening:
            with self._forecast_lock:
                self._forecast.trial_finished(trial)
                self._forecast.expect(self._searches.trainings)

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
        sweep, tracker, trials = self.sweep, self._tracking.tracker, self.conclusion.trials
        found = results.Results(
            name=sweep.name,
            folder=self.folder,
            trials=results.rows(sweep, trials, tracker.run_ids if tracker else {}),
            ranking=[trial.record.trial for trial in rank(trials, sweep.search)],
            swept=list(sweep.space.dimensions),
            stages=results.count_stages(trials, self._built),
            wall_seconds=time.time() - started,
            mlflow_run_id=tracker.parent if tracker else None,
            problems=self.conclusion.problems,
            report=fc_report(sweep, trials, self.sources.data) if sweep.settings({}).study == "fc" else None,
        )
        for folder in {str(f): f for f in (self.kept, Folder.local(self.folder))}.values():
            found.write(folder)
        self._tracking.put(partial(Tracker.finish, results=found, status=status))
        self._tracking.wait()
        if error := self._tracking.error:
            found.problems.append(f"MLflow was not updated ({type(error).__name__}; see the log)")
        return found

    def _save(self, trial: Trial) -> None:
        self.ledger.save(trial)
        self._tracking.put(partial(Tracker.log_trial, trial=trial))


def _resumed_halving(sweep: Sweep, earlier: Sequence[Trial]) -> Halving:
    halving = Halving(sweep.search.early_stopping or EarlyStopping())
    for trial in earlier if sweep.search.early_stopping else ():
        outcome = trial.record.outcome
        if errors := outcome.curves.get("base.val_error"):
            key = next(key for key in outcome.stages if stage_of(key) == "base")
            halving.enter(trial.search, key, errors, outcome.planned_epochs or len(errors))
    return halving
