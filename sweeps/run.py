"""One run of a sweep, wherever its trials execute: what to try next, and what to do with each outcome."""

import threading
import time
from collections.abc import Sequence
from dataclasses import dataclass
from functools import partial

from sweeps import results
from sweeps.dotted import canonical
from sweeps.files import Folder
from sweeps.forecast import Forecast, Running
from sweeps.home import Home
from sweeps.records import Ledger, Record, Trial
from sweeps.search import Search
from sweeps.settings import Data, Settings
from sweeps.space import Point
from sweeps.stages.data import Subset
from sweeps.store import Artifact
from sweeps.study import Outcome, Runner, run_final, run_trial
from sweeps.sweep import Sweep
from sweeps.tracking import Tracker
from sweeps.tracking_queue import TrackingQueue


@dataclass(frozen=True)
class Proposal:
    point: Point
    settings: Settings
    data: Artifact
    number: int
    started: float


class SweepRun:
    """The caller holds the sweep's lock. A second thread may report stages and ask for the time left."""

    def __init__(self, sweep: Sweep, subsets: Sequence[Subset], home: Home) -> None:
        self.sweep, self.folder, self.store = sweep, home.sweep(sweep.name), home.store(sweep.name)
        self.data: dict[Data, Artifact] = {}
        self._built: list[Artifact] = []
        for subset in subsets:
            self.data[subset.data], built = subset.prepared(self.store)
            self._built += [self.data[subset.data]] * built
        self.ledger = Ledger(Folder.local(self.folder / "trials"), sweep, self.data)

        earlier = self.trials
        self._search = Search(sweep, earlier)
        self.wanted = self._search.remaining
        """How many trials this run sets out to do."""
        self.finished = 0
        self._forecast = Forecast(sweep, self.data, earlier, self.wanted)
        self._forecast_lock = threading.Lock()
        digests = [artifact.digest for artifact in self.data.values()]
        self._tracking = TrackingQueue(partial(Tracker, home, sweep, digests, earlier))
        for trial in earlier:
            self._tracking.put(partial(Tracker.log_trial, trial=trial))

    @property
    def trials(self) -> list[Trial]:
        return list(self.ledger.trials.values())

    def propose(self) -> Proposal | None:
        if (point := self._search.ask()) is None:
            return None
        failed = self.ledger.trials.get(canonical(point))
        number = failed.record.trial if failed else self.ledger.next_number()
        settings = self.sweep.settings(point)
        return Proposal(point, settings, self.data[settings.data], number, time.time())

    def complete(self, proposal: Proposal, outcome: Outcome) -> None:
        record = Record(
            trial=proposal.number,
            settings=proposal.settings,
            data_digest=proposal.data.digest,
            started=proposal.started,
            finished=time.time(),
            outcome=outcome,
        )
        if failed := self.ledger.trials.get(canonical(proposal.point)):
            record.id, record.settings = failed.record.id, failed.record.settings  # it keeps its MLflow run
        trial = Trial(point=proposal.point, record=record)
        self._save(trial)
        self._search.tell(proposal.point, outcome)
        self.finished += 1
        with self._forecast_lock:
            self._forecast.trial_finished(trial)

    def untested_finalists(self) -> list[Trial]:
        finalists = results.rank(self.trials, self.sweep.search)[: self.sweep.search.finalists]
        return [t for t in finalists if not t.record.final or t.record.final.state == "failed"]

    def test_finalists(self, runner: Runner) -> None:
        tested: set[str] = set()
        while waiting := [trial for trial in self.untested_finalists() if trial.record.id not in tested]:
            point, record = waiting[0].point, waiting[0].record
            settings = self.sweep.settings(point)
            arguments = (settings, self.data[settings.data], runner)
            # A lost stage may be rebuilt as another model, which must first earn its place on validation.
            if (outcome := run_trial(*arguments)).stages != record.outcome.stages:
                update = {"outcome": outcome, "finished": time.time()}
            else:
                update = {"final": run_final(*arguments)}
                tested.add(record.id)
            self._save(Trial(point=point, record=record.model_copy(update=update)))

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
        tracker = self._tracking.tracker
        found = results.Results(
            name=self.sweep.name,
            folder=self.folder,
            trials=results.rows(self.sweep, self.trials, tracker.run_ids if tracker else {}),
            ranking=[trial.record.trial for trial in results.rank(self.trials, self.sweep.search)],
            swept=list(self.sweep.space.dimensions),
            stages=results.count_stages(self.trials, self._built),
            wall_seconds=time.time() - started,
            mlflow_run_id=tracker.parent if tracker else None,
            problems=[
                f"finalist {trial.record.trial} was not tested: {trial.record.final.cause}"
                for trial in self.untested_finalists()
                if trial.record.final
            ],
        )
        found.write()
        self._tracking.put(partial(Tracker.finish, results=found, status=status))
        self._tracking.wait()
        if error := self._tracking.error:
            found.problems.append(f"MLflow was not updated ({type(error).__name__}; see the log)")
        return found

    def _save(self, trial: Trial) -> None:
        self.ledger.save(trial)
        self._tracking.put(partial(Tracker.log_trial, trial=trial))
