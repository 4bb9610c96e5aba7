"""Runs the MLflow tracker on its own thread, so that a slow or absent MLflow never holds up a sweep."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor
from functools import partial

from sweeps.results.records import Trial
from sweeps.results.stored import StoredSweep
from sweeps.results.table import Results
from sweeps.run.tracking import Tracking
from sweeps.tracking.store import without_secrets
from sweeps.tracking.tracker import Tracker

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5


class MLflowTracking(Tracking):
    """A call that fails is retried when MLflow is back. If it never is, the next run catches up."""

    def __init__(self, stored: StoredSweep) -> None:
        digests = [artifact.digest for artifact in stored.sources.data.values()]
        self._connect = partial(
            Tracker, stored.home, stored.sweep, digests, list(stored.records.trials.values())
        )
        self._stored = stored
        self._tracker: Tracker | None = None
        self._error: Exception | None = None
        self._pending: dict[str, Callable[[Tracker], None]] = {}
        self._next_try = 0.0
        self._thread = ThreadPoolExecutor(1, "tracking")
        self._put("begin", Tracker.begin)

    def log_trial(self, trial: Trial) -> None:
        self._put(trial.record.id, partial(Tracker.log_trial, trial=trial))

    def log_model(self, trial: Trial) -> None:
        self._put(f"model of {trial.record.id}", partial(Tracker.log_model, stored=self._stored, trial=trial))

    def end(self, error: BaseException) -> None:
        self._put("end", partial(Tracker.end, status=_status(error)))

    def finish(self, results: Results, error: BaseException | None) -> None:
        self._put("end", partial(Tracker.finish, results=results, status=_status(error)))

    def poll(self) -> None:
        self._thread.submit(self._catch_up, patient=True)

    def run_ids(self) -> tuple[str | None, dict[str, str]]:
        self._thread.submit(self._catch_up).result()
        return (self._tracker.parent, dict(self._tracker.run_ids)) if self._tracker else (None, {})

    @property
    def problem(self) -> str | None:
        return f"MLflow was not updated ({type(self._error).__name__}; see the log)" if self._error else None

    def _put(self, subject: str, call: Callable[[Tracker], None]) -> None:
        """Queue a call. It replaces any pending call on the same subject."""
        self._thread.submit(self._pending.__setitem__, subject, call)
        self.poll()

    def _catch_up(self, patient: bool = False) -> None:
        if patient and time.monotonic() < self._next_try:
            return
        tracker, self._error = None if self._error else self._tracker, None
        for subject, call in list(self._pending.items()):
            try:
                tracker = self._tracker = tracker or self._connect()
                call(tracker)
                del self._pending[subject]
            except Exception as error:
                logger.warning("MLflow was not updated: %s", without_secrets(repr(error)))
                self._error, self._next_try = error, time.monotonic() + RETRY_SECONDS
                if not tracker:
                    return
                tracker = None  # the call may have arrived, so look afresh; a refused one holds up no other


def _status(error: BaseException | None) -> str:
    """Return MLflow's word for how a run ended."""
    return "FINISHED" if not error else "FAILED" if isinstance(error, Exception) else "KILLED"
