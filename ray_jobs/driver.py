"""Runs a sweep's remaining trials and its finalists on Ray, and follows their progress."""

import shutil
import threading
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager

from ray_jobs.cluster import connected
from ray_jobs.pool import Pool, worker_pool
from ray_jobs.terminal import Terminal
from sweeps.run import SweepRun

POLL_SECONDS = 1.0


def drive(run: SweepRun, terminal: Terminal) -> None:
    scratch = run.folder / "scratch"  # Tune and Train want a folder that every node sees
    shutil.rmtree(scratch, ignore_errors=True)
    with ExitStack() as stack:
        stack.callback(shutil.rmtree, scratch, ignore_errors=True)
        stack.enter_context(terminal.live())
        capacity = stack.enter_context(connected())
        pool = stack.enter_context(worker_pool(run.store, capacity, str(scratch), run.halving))
        stack.enter_context(_following(run, pool, terminal))
        if run.is_searching:
            from ray_jobs.tuning import run_trials  # slow to import, and the first worker is starting

            run_trials(run, pool, capacity.groups, str(scratch))
        run.conclusion.run(pool.build, at_once=capacity.groups)


@contextmanager
def _following(run: SweepRun, pool: Pool, terminal: Terminal) -> Iterator[None]:
    over = threading.Event()

    def follow() -> None:
        last = False
        while not last:
            last = over.wait(POLL_SECONDS)
            status = pool.status()
            for artifact in status.built:
                run.stage_built(artifact)
            terminal.show(run, status)

    thread = threading.Thread(target=follow, daemon=True)
    thread.start()
    try:
        yield
    finally:
        over.set()
        thread.join()
