"""One run of a sweep, wherever its trials execute: what to try next, and what to do with each outcome."""

import contextlib
import logging
import math
import time
from collections.abc import Callable, Sequence
from dataclasses import replace
from typing import TYPE_CHECKING

from sweeps.config.recipes import pinned_recipes
from sweeps.config.sweep import Sweep
from sweeps.engine.files import Folder
from sweeps.engine.home import Home
from sweeps.engine.outcome import Outcome
from sweeps.engine.store import Artifact
from sweeps.results.integrity import broken_trials, remove_damaged_weights
from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.results.table import Results
from sweeps.run import progress
from sweeps.run.finalists import Finalizer
from sweeps.run.progress import Progress, Running
from sweeps.run.proposals import Proposal
from sweeps.run.tracking import Tracking
from sweeps.search.budget import Budget, Clock
from sweeps.search.halving import SuccessiveHalving
from sweeps.search.searches import Searches
from sweeps.sources.data import Subset
from sweeps.sources.prepared import Sources

if TYPE_CHECKING:
    from sweeps.report.page import Report

logger = logging.getLogger(__name__)


class SweepRun:
    """The caller holds the sweep's lock. A second thread may report stages and ask for the progress."""

    def __init__(
        self,
        sweep: Sweep,
        subsets: Sequence[Subset],
        home: Home,
        folders: Sequence[str] = (),
        *,
        tracking: Callable[[StoredSweep], Tracking] = lambda stored: Tracking(),
        report: Callable[[StoredSweep], Report | None] = lambda stored: None,
        clock: Callable[[StoredSweep], Clock] | None = None,
    ) -> None:
        """Prepare the data and open the records.

        Args:
            sweep: The checked sweep.
            subsets: Its data sets, from `open_subsets`.
            home: Where everything is stored.
            folders: Its project's folders, which tell it from other projects that use the same name.
            tracking: Opens the experiment tracker. By default nothing is tracked.
            report: Builds the report at the end. By default there is none.
            clock: Makes the clock of a sweep that has steps.
        """
        self.folder, self.sweep_folder = home.local_folder(sweep.name), home.sweep_folder(sweep.name)
        self.store = home.store(sweep.name)
        self.sweep = sweep = replace(sweep, recipes=pinned_recipes(self.sweep_folder))
        self.sources = Sources.prepare(sweep, subsets, self.store)
        self.built = list(self.sources.built)
        """The stages that this run has built."""
        self.stored = stored = StoredSweep(home, sweep, self.sources, folders)
        self.records = stored.records
        stored.save()
        remove_damaged_weights(stored)
        self.finalizer = Finalizer(stored, self._save, broken_trials(stored, stored.trials))
        self.halving = SuccessiveHalving.resumed(sweep.search, self.records.trials.values(), self.store)

        self.budget = Budget.of(stored, clock(stored)) if clock and sweep.has_steps else None
        self._searches = Searches(sweep, self.sources.data, self.records.trials, self.budget)
        self.wanted = self._searches.remaining
        """How many trials of the search this run sets out to do. A search in rounds adds to it."""
        self.finished = 0
        self.open: dict[int, Proposal] = {}
        """The trials that have been handed out and have not finished, by number."""
        self.unstarted = 0
        """Trials that the search still wanted when its time was up."""
        self._report, self._tracking = report, tracking(stored)
        for trial in stored.trials:
            self._tracking.log_trial(trial)
        self._started, self._progress_saved = time.time(), 0.0
        self._had_work = bool(self.budget) and self.has_work

    @property
    def is_searching(self) -> bool:
        return self.finished < self.wanted

    @property
    def has_work(self) -> bool:
        return self.is_searching or self.finalizer.has_work

    @property
    def is_over_budget(self) -> bool:
        """True if a sweep with steps has taken over a tenth more than its whole budget."""
        if not (self.budget and (total := self.sweep.search.budget)):
            return False
        return (
            self.budget.clock.elapsed > max(0, self.budget.seconds) + total / 10
            and self.budget.seconds > total / 10
        )

    def propose(self) -> Proposal | None:
        """Return the next trial, or None if there is none until a running one finishes."""
        if not self.budget and self._seconds_allowed <= 0 and (self.finished or self.open):
            self.wanted = self.finished + len(self.open)
            self.unstarted = self._searches.remaining - len(self.open)
            return None
        if not (suggestion := self._searches.ask()):
            if self.budget:  # it finds out only now that nothing else fits
                self.wanted = self.finished + self._searches.remaining
            return None
        proposal = Proposal.of_suggestion(self.stored, suggestion)
        self.open[proposal.number] = proposal
        return proposal

    def complete(self, proposal: Proposal, outcome: Outcome) -> None:
        self._save(proposal.trial(outcome))
        self._searches.tell(proposal.point, outcome)
        del self.open[proposal.number]
        self.finished += 1
        self.wanted = self.finished + (len(self.open) if self.unstarted else self._searches.remaining)

    def stage_built(self, artifact: Artifact) -> None:
        self.built.append(artifact)

    def progress(self, running: list[Running], queued: int, seconds_left: float | None) -> Progress:
        """Return the progress. Every few seconds this also saves it for `status`, and polls the tracker."""
        longest = max((stage.seconds_left for stage in running), default=0)
        if self.budget and self.sweep.search.budget:
            seconds_left = max(self.budget.left, longest)
        now = Progress(
            started=self._started,
            finished=self.finished,
            wanted=self.wanted,
            running=running,
            queued=queued,
            seconds_left=seconds_left and min(seconds_left, max(self._seconds_allowed, longest)),
        )
        if now.at - self._progress_saved >= progress.SECONDS:
            self._progress_saved = now.at
            self._tracking.poll()
            with contextlib.suppress(OSError):  # the stages and records will say what is wrong with the home
                self.sweep_folder.save(progress.PROGRESS, now)
                if self.budget:
                    self.budget.save(self.stored, is_finished=False)
        return now

    def announce_end(self, error: BaseException | None) -> None:
        """Mark the tracker's run as ended before the process is killed. `close` may take too long."""
        if error:
            self._tracking.end(error)

    def close(self, started: float, error: BaseException | None = None) -> Results:
        """Write the table, the summary and the report, also if an `error` has ended the run."""
        self.announce_end(error)
        self.sweep_folder.delete(progress.PROGRESS)
        problems, report = self.finalizer.problems, None
        for trial in () if error else self.stored.leaderboard.finalists:
            self._tracking.log_model(trial)
        try:
            report = self._report(self.stored)
        except Exception as failure:  # it must not cost the sweep its table
            logger.exception("the report was not built")
            problems.append(f"the report was not built ({failure})")
        written = None
        while written != (run_ids := self._tracking.run_ids()):  # MLflow may come back meanwhile
            results = Results.of(self.stored, self.built, time.time() - started, *run_ids, problems, report)
            for folder in {str(f): f for f in (self.sweep_folder, Folder.local(self.folder))}.values():
                results.write(folder)
            self._tracking.finish(results, error)
            written = run_ids
        if self.budget:
            self.budget.save(self.stored, not (error or self.is_searching), self._had_work)
        results.problems.extend(filter(None, [self._tracking.problem]))
        return results

    def _save(self, trial: Trial) -> None:
        self.records.save(trial)
        self._tracking.log_trial(trial)

    @property
    def _seconds_allowed(self) -> float:
        if self.budget:
            return self.budget.left
        return self._started + (self.sweep.search.budget or math.inf) - time.time()
