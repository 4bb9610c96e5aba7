"""One run of a sweep, from its file to its results."""

import time
from collections.abc import Sequence
from contextlib import ExitStack, suppress
from functools import cache, partial
from pathlib import Path
from typing import TYPE_CHECKING

from ray_jobs.cli.progress import ProgressDisplay
from ray_jobs.cluster.address import has_cluster
from ray_jobs.log import logged
from sweeps.config.sweep_file import SweepSource, load_sweep
from sweeps.engine.home import Home
from sweeps.plan.trial_costs import TrialCosts
from sweeps.report import sweep_report
from sweeps.results.definitions import project_folders
from sweeps.results.table import Results
from sweeps.run.sweep_run import SweepRun
from sweeps.sources.data import open_subsets
from sweeps.tracking.queue import MLflowTracking
from sweeps.tracking.store import tracking_uri

if TYPE_CHECKING:
    from ray_jobs.execution.driver import Driver


def run(
    sweep: SweepSource, overrides: Sequence[str] = (), *, home: str | Path | None = None, quiet: bool = True
) -> Results:
    """Run, resume or extend a sweep, as `hdsweep run` does. A user's mistake raises `InputError`.

    Args:
        sweep: A sweep file, the name of a built-in sweep, or a dict with a sweep file's content and a `name`.
        overrides: KEY=VALUE strings, as on the command line.
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
        quiet: False to show the progress and the summary.
    """
    started = time.time()
    checked = load_sweep(sweep, overrides)
    opened, folders = Home.open(home), project_folders(sweep, checked)
    subsets = open_subsets(checked, opened)
    tracking_uri(opened)  # refuses a home that has no place for MLflow's database
    with ExitStack() as stack:
        stack.enter_context(opened.lock(checked.name))
        display = ProgressDisplay(stack.enter_context(logged(opened, checked.name)), quiet)

        @cache
        def driver() -> Driver:
            from ray_jobs.execution.driver import Driver  # a finished sweep needs no Ray

            return stack.enter_context(Driver.on_ray(checked, opened, display))

        if has_cluster():  # its checks come before the data, which may take long
            driver()
        display.say(f"{checked.name}: reading the data")
        sweep_run = SweepRun(
            checked,
            subsets,
            opened,
            folders,
            tracking=MLflowTracking,
            report=sweep_report,
            clock=partial(TrialCosts, subsets=subsets, started=started),
        )
        try:
            display.announce(sweep_run)
            display.announce_repairs(sweep_run)
            if sweep_run.has_work:
                driver().drive(sweep_run)
        except BaseException as error:
            with suppress(OSError):  # a full disk has been reported once
                sweep_run.close(started, error)
            raise
        results = sweep_run.close(started)
        if sweep_run.is_over_budget:
            display.say(
                "search.budget was overrun: even the cheapest model needs more, or the machine was busy"
            )
        if sweep_run.unstarted:
            display.say(
                f"search.budget is spent, with {sweep_run.unstarted} trials not begun; run again for more"
            )
    if not quiet:
        from ray_jobs.cli.summary import print_results

        print_results(results, checked, opened)
    return results
