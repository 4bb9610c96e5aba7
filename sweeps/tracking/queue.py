"""Runs the tracker on its own thread, so that a slow or absent MLflow never holds up a sweep."""

import logging
import time
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sweeps.tracking.store import without_secrets
from sweeps.tracking.tracker import Tracker

logger = logging.getLogger(__name__)

RETRY_SECONDS = 5


class TrackingQueue:
    """A call that fails waits for MLflow to come back. If it never does, the next run catches up."""

    def __init__(self, connect: Callable[[], Tracker]) -> None:
        self.tracker: Tracker | None = None
        self.error: Exception | None = None
        self._connect = connect
        self._owed: dict[str, Callable[[Tracker], None]] = {}
        self._next_try = 0.0
        self._thread = ThreadPoolExecutor(1, "tracking")
        self.put("begin", Tracker.begin)

    def put(self, subject: str, call: Callable[[Tracker], None]) -> None:
        """It takes the place of any call on this `subject` that is still owed."""
        self._thread.submit(self._owed.__setitem__, subject, call)
        self.poke()

    def poke(self) -> None:
        self._thread.submit(self._catch_up, patient=True)

    def wait(self) -> None:
        """Until all is done, or one more try has failed."""
        self._thread.submit(self._catch_up).result()

    def runs(self) -> tuple[str | None, dict[str, str]]:
        """After a `wait`, the ids of the parent and of each record's run, as far as MLflow has them."""
        return (self.tracker.parent, dict(self.tracker.run_ids)) if self.tracker else (None, {})

    def _catch_up(self, patient: bool = False) -> None:
        if patient and time.monotonic() < self._next_try:
            return
        tracker, self.error = None if self.error else self.tracker, None
        for subject, call in list(self._owed.items()):
            try:
                tracker = self.tracker = tracker or self._connect()
                call(tracker)
                del self._owed[subject]
            except Exception as error:
                logger.warning("MLflow was not updated: %s", without_secrets(repr(error)))
                self.error, self._next_try = error, time.monotonic() + RETRY_SECONDS
                if not tracker:
                    return
                tracker = None  # the call may have arrived, so look afresh; a refused one holds up no other
