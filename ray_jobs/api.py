"""The Python API."""

import time
from collections.abc import Sequence
from pathlib import Path

from ray_jobs.log import output_to
from ray_jobs.terminal import Terminal
from sweeps.describe import describe
from sweeps.home import Home
from sweeps.results import Results
from sweeps.run import SweepRun
from sweeps.stages.data import open_subsets
from sweeps.sweep_file import load_sweep

__all__ = ["describe", "run"]


def run(
    sweep: str | Path, overrides: Sequence[str] = (), *, home: str | Path | None = None, quiet: bool = True
) -> Results:
    """Run, resume or extend a sweep, as `hdsweep run` does. A user's mistake raises `InputError`."""
    started = time.time()
    checked = load_sweep(sweep, overrides)
    place = Home.open(home)
    subsets = open_subsets(checked, place)
    log = place.sweep(checked.name) / "ray.log"
    with place.lock(checked.name), output_to(log) as screen:
        terminal = Terminal(screen, quiet)
        terminal.say(f"{checked.name}: reading the data")
        this = SweepRun(checked, subsets, place)
        terminal.introduce(this)
        try:
            if this.has_work:
                from ray_jobs.driver import drive  # a finished sweep needs no Ray

                drive(this, terminal)
        except BaseException as error:
            this.close(started, "FAILED" if isinstance(error, Exception) else "KILLED")
            raise
        results = this.close(started)
    if not quiet:
        from ray_jobs.closing import print_results

        print_results(results, checked, place)
    return results
