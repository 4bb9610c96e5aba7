"""Runs the tracker on its own thread, so that a slow or absent MLflow never holds up a sweep."""

import logging
from collections.abc import Callable
from concurrent.futures import ThreadPoolExecutor

from sweeps.tracking import Tracker

logger = logging.getLogger(__name__)


class TrackingQueue:
    """After one error it drops the rest. The records lose nothing, and the next run catches up."""

    def __init__(self, connect: Callable[[], Tracker]) -> None:
        self.tracker: Tracker | None = None
        self.error: Exception | None = None
        self._connect = connect
        self._thread = ThreadPoolExecutor(1, "tracking")
        self.put(lambda tracker: None)

    def put(self, call: Callable[[Tracker], None]) -> None:
        self._thread.submit(self._attempt, call)

    def wait(self) -> None:
        self._thread.submit(lambda: None).result()

    def _attempt(self, call: Callable[[Tracker], None]) -> None:
        if self.error:
            return
        try:
            self.tracker = self.tracker or self._connect()
            call(self.tracker)
        except Exception as error:
            logger.exception("MLflow was not updated")
            self.error = error
