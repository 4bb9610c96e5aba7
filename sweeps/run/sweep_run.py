"""One run of a sweep, wherever its trials execute: what to try next, and what to do with each outcome."""

import contextlib
import logging
import math
import threading
import time
from collections.abc import Sequence
from dataclasses import replace
from functools import partial

from sweeps.config.recipes import pinned_recipes
from sweeps.config.settings import EarlyStopping
from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical
from sweeps.engine.files import Folder
from sweeps.engine.home import Home
from sweeps.engine.stage_client import Outcome
from sweeps.engine.store import Artifact, stage_of
from sweeps.plan.time_left import Forecast, Running
from sweeps.report import Report, sweep_report
from sweeps.results import table as results
from sweeps.results.integrity import broken_trials, remove_damaged_weights
from sweeps.results.ranking import rank
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.run import progress
from sweeps.run.finalists import Finalizer
from sweeps.run.progress import Progress
from sweeps.run.proposals import Proposal
from sweeps.run.trial_job import TrialJob
from sweeps.search.halving import SuccessiveHalving
from sweeps.search.searches import Searches
from sweeps.sources.data import Subset
from sweeps.sources.prepared import Sources
from sweeps.tracking.queue import TrackingQueue
from sweeps.tracking.tracker import Tracker

logger = logging.getLogger(__name__)


class SweepRun:
    """The caller holds the sweep's lock. A second thread may report stages and ask for the time left."""

    def __init__(
        self, sweep: Sweep, subsets: Sequence[Subset], home: Home, folders: Sequence[str] = ()
    ) -> None:
        """`folders` tell its project from others that use the same name."""
        self.folder, self.kept = home.sweep(sweep.name), home.kept(sweep.name)
        self.store = home.store(sweep.name)
        self.sweep = sweep = replace(sweep, recipes=pinned_recipes(self.kept))
        self.sources = Sources.prepare(sweep, subsets, self.store)
        self._built = list(self.sources.built)
        self.stored = StoredSweep(home, sweep, self.sources, folders)
        self.ledger = self.stored.ledger
        self.stored.save()
        remove_damaged_weights(self.stored)
        self.finalizer = Finalizer(self.stored, self._save, broken_trials(self.stored.trials, self.store))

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
        for trial in self.finalizer.trials:
            self._track(trial)
        self._opened, self._open, self._told = time.time(), 0, 0.0
        self.unstarted = 0
        """Trials that the search still wanted when its time was up."""

    @property
    def is_searching(self) -> bool:
        return self.finished < self.wanted

    @property
    def has_work(self) -> bool:
        return self.is_searching or self.finalizer.has_work

    def propose(self) -> Proposal | None:
        """Null while it `is_searching` means that an open trial must finish first."""
        if self._seconds_allowed <= 0 and (self.finished or self._open):
            self.wanted = self.finished + self._open
            self.unstarted = self._searches.remaining - self._open
            return None
        if not (asked := self._searches.ask()):
            return None
        self._open += 1
        point, screening = asked
        settings, search = self.sweep.settings(point), self.sweep.search_of(point)
        search_id = search if self.sweep.search.early_stopping else ""
        earlier = self.ledger.trials.get(canonical(point))
        number = earlier.record.trial if earlier else self.ledger.next_number()
        return Proposal(
            TrialJob(settings, self.sources.of(settings), screening, search_id),
            point,
            search,
            number,
            earlier,
        )

    def complete(self, proposal: Proposal, outcome: Outcome) -> None:
        self._save(trial := proposal.trial(outcome))
        self._searches.tell(proposal.point, outcome)
        self.finished, self._open = self.finished + 1, self._open - 1
        self.wanted = self.finished + (self._open if self.unstarted else self._searches.remaining)
        if not proposal.order.screening:
            with self._forecast_lock:
                self._forecast.trial_finished(trial)
                self._forecast.expect(self._searches.trainings)

    def stage_built(self, artifact: Artifact) -> None:
        self._built.append(artifact)
        with self._forecast_lock:
            self._forecast.stage_built(artifact)

    def progress(self, running: list[Running], queued: int) -> Progress:
        """Now and then this also tells other processes, and tries MLflow again if that is behind."""
        with self._forecast_lock:
            left = self._forecast.seconds_left(running, len(running))
        longest = max((stage.seconds_left for stage in running), default=0)
        now = Progress(
            started=self._opened,
            finished=self.finished,
            wanted=self.wanted,
            running=running,
            queued=queued,
            seconds_left=left and min(left, max(self._seconds_allowed, longest)),
        )
        if now.at - self._told >= progress.SECONDS:
            self._told = now.at
            self._tracking.poke()
            with contextlib.suppress(OSError):  # the stages and records will say what is wrong with the home
                self.kept.save(progress.PROGRESS, now)
        return now

    def announce_end(self, error: BaseException | None) -> None:
        """At once, since closing takes longer than some signals leave."""
        if error:
            self._tracking.put("end", partial(Tracker.end, status=_status(error)))

    def close(self, started: float, error: BaseException | None = None) -> results.Results:
        """Write the views of the records, also where an `error` has ended the run."""
        self.announce_end(error)
        self.kept.delete(progress.PROGRESS)
        sweep, leaderboard, problems = self.sweep, self.stored.leaderboard, self.finalizer.problems
        trials = leaderboard.trials
        for trial in () if error else leaderboard.finalists:
            log_model = partial(Tracker.log_model, stored=self.stored, trial=trial)
            self._tracking.put(f"model of {trial.record.id}", log_model)
        report, named = self._report(problems), None
        self._tracking.wait()
        while named != (now := self._tracking.runs()):  # MLflow may come back after the table is written
            parent, run_ids = named = now
            found = results.Results(
                name=sweep.name,
                folder=self.folder,
                trials=results.rows(sweep, leaderboard, run_ids),
                ranking=[trial.record.trial for trial in rank(trials, sweep.search)],
                swept=list(sweep.space.dimensions),
                stages=results.count_stages(trials, self._built),
                wall_seconds=time.time() - started,
                mlflow_run_id=parent,
                problems=problems,
                report=report,
                recommendation=leaderboard.recommendation,
                export_command=self.stored.export_command,
            )
            for folder in {str(f): f for f in (self.kept, Folder.local(self.folder))}.values():
                found.write(folder)
            self._tracking.put("end", partial(Tracker.finish, results=found, status=_status(error)))
            self._tracking.wait()
        if fault := self._tracking.error:
            found.problems.append(f"MLflow was not updated ({type(fault).__name__}; see the log)")
        return found

    def _report(self, problems: list[str]) -> Report | None:
        """Whatever goes wrong with it must not cost the sweep its table."""
        try:
            return sweep_report(self.stored)
        except Exception as error:
            logger.exception("the report was not built")
            problems.append(f"the report was not built ({error})")
            return None

    def _save(self, trial: Trial) -> None:
        self.ledger.save(trial)
        self._track(trial)

    def _track(self, trial: Trial) -> None:
        self._tracking.put(trial.record.id, partial(Tracker.log_trial, trial=trial))

    @property
    def _seconds_allowed(self) -> float:
        return self._opened + (self.sweep.search.budget or math.inf) - time.time()


def _status(error: BaseException | None) -> str:
    """MLflow's word for how a run ended."""
    return "FINISHED" if not error else "FAILED" if isinstance(error, Exception) else "KILLED"


def _resumed_halving(sweep: Sweep, earlier: Sequence[Trial]) -> SuccessiveHalving:
    halving = SuccessiveHalving(sweep.search.early_stopping or EarlyStopping())
    for trial in earlier if sweep.search.early_stopping else ():
        outcome = trial.record.outcome
        if errors := outcome.curves.get("base.val_error"):
            key = next(key for key in outcome.stages if stage_of(key) == "base")
            halving.enter(trial.search, key, errors, outcome.planned_epochs or len(errors))
    return halving
