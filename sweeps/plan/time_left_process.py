"""Keeps a running sweep's time left up to date, from a process of its own.

A dry run imports torch and takes CPU time. In a thread, both would disturb the driver's loop over trials.
"""

import os
import pickle
import sys
import threading
import time
from collections.abc import Iterator, Sequence
from contextlib import contextmanager, suppress
from subprocess import PIPE, Popen

from sweeps.child_python import python_command, python_environment
from sweeps.config.sweep import Sweep
from sweeps.plan.time_left import Snapshot, TimeEstimator
from sweeps.run.progress import Running
from sweeps.run.sweep_run import SweepRun
from sweeps.sources.data import open_subsets

FIRST_AFTER = 8
"""Estimating starts after this many seconds of stages, so that a short sweep does not pay for it."""
PAUSE = 2
MAX_OVERHEAD = 0.05
"""The largest fraction of the time that is spent estimating."""


class TimeLeft:
    def __init__(self, run: SweepRun, device: str) -> None:
        self._run, self._device = run, device
        self._running: Sequence[Running] = ()
        self._ends_at: float | None = None
        self._process: Popen[bytes] | None = None
        self._stop, self._starting = threading.Event(), threading.Lock()

    def seconds(self, running: Sequence[Running]) -> float | None:
        """Return the latest estimate without waiting, or None if there is none yet."""
        self._running = running
        longest = max((stage.seconds_left for stage in running), default=0)
        return self._ends_at and max(self._ends_at - time.monotonic(), longest)

    @contextmanager
    def updating(self) -> Iterator[None]:
        """Renew the estimate in the background, until the block ends."""
        thread = threading.Thread(target=self._update, daemon=True)
        thread.start()
        try:
            yield
        finally:
            with self._starting:
                self._stop.set()
                if self._process:
                    self._process.kill()
            thread.join(1)

    def _update(self) -> None:
        run = self._run
        if run.budget:  # that says when it ends
            return
        while sum(s.seconds for s in run.built) + sum(s.seconds for s in self._running) < FIRST_AFTER:
            if self._stop.wait(PAUSE):
                return
        command = python_command(f"import {__name__} as time_left; time_left.serve()")
        environment = python_environment() | {"OMP_NUM_THREADS": "1"}
        with self._starting:
            if self._stop.is_set():
                return
            process = self._process = Popen(command, stdin=PIPE, stdout=PIPE, env=environment)
        assert process.stdin and process.stdout  # noqa: PT018
        # If it ends, the sweep does without an estimate. Its traceback is in the log.
        with suppress(EOFError, OSError, pickle.UnpicklingError), process:
            pickle.dump((run.sweep.written, run.stored.home, self._device), process.stdin)
            sent, pause, is_first = 0, 0.0, True
            while not self._stop.wait(pause):
                started, snapshot = time.monotonic(), Snapshot.of(run, self._running, sent)
                sent += len(snapshot.built)
                pickle.dump(snapshot, process.stdin)
                process.stdin.flush()
                left = pickle.load(process.stdout)
                self._ends_at = None if left is None else started + left
                taken = 0 if is_first else time.monotonic() - started  # the first is mostly imports
                pause, is_first = max(PAUSE, taken / MAX_OVERHEAD), False
        self._ends_at = None


def serve() -> None:
    """Answer each snapshot on standard input with the seconds left, until the input ends."""
    with (
        os.fdopen(os.dup(1), "wb", buffering=0) as answers,
        suppress(EOFError, BrokenPipeError, KeyboardInterrupt),
    ):
        os.dup2(2, 1)  # the user's code may print
        written, home, device = pickle.load(sys.stdin.buffer)
        sweep = Sweep.parse(written)
        estimator = TimeEstimator(sweep, open_subsets(sweep, home), home, device)
        while True:
            pickle.dump(estimator.estimate(pickle.load(sys.stdin.buffer)), answers)
