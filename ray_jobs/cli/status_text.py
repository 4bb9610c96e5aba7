"""Prints a sweep's status for `hdsweep status`."""

import time
from dataclasses import asdict
from typing import Any

from ray_jobs.cli.console import Printer
from ray_jobs.cli.summary import counted, print_failures, print_leaders
from sweeps.commands.status import Status
from sweeps.engine.store import stage_of
from sweeps.formats import duration
from sweeps.run.progress import Progress, Running


def as_json(status: Status) -> dict[str, Any]:
    return {
        "name": status.name,
        "state": status.state,
        "states": status.states,
        "left": status.left,
        "progress": status.progress and status.progress.model_dump(mode="json"),
        "best": status.best,
        "recommended": status.recommended,
        "ranking": status.ranking,
        "failures": [asdict(failure) for failure in status.failures],
        "problems": status.problems,
    }


def print_statuses(statuses: list[Status]) -> None:
    def row(status: Status) -> tuple[str, ...]:
        model = status.recommendation.headline if status.recommendation else ""
        return status.name, status.state, counted(status.states), model, _left(status)

    if statuses:
        Printer().table(
            ("sweep", "state", "trials", "recommended", "left"), map(row, statuses), numeric=False
        )
    else:
        Printer().say("This home has no sweeps; run one, or give another --home")


def print_status(status: Status) -> None:
    printer = Printer()
    left = f"; left: {words}" if (words := _left(status)) else ""
    printer.say(f"{status.name}: {status.state}; {counted(status.states)}{left}")
    if status.progress:
        _progress(printer, status.progress)
    if status.sweep and status.trials:
        print_leaders(printer, status.sweep, status.trials, status.ranking, status.recommendation)
    print_failures(printer, status.failures)
    for problem in status.problems:
        printer.say(problem)
    if status.state == "unfinished":
        printer.say("Run it again to resume it.")


def stage_progress(stage: Running) -> str:
    return f"{stage.done / stage.total:.0%}, {duration(stage.seconds_left)} left" if stage.done else "begun"


def _left(status: Status) -> str:
    words = [f"{status.left:,} trials"] * bool(status.left)
    if status.progress and status.progress.seconds_left is not None:
        words.append(f"about {duration(status.progress.seconds_left)}")
    return ", ".join(words)


def _progress(printer: Printer, progress: Progress) -> None:
    elapsed = duration(max(0, time.time() - progress.started))
    printer.say(f"This run: {progress.finished} of {progress.wanted} trials in {elapsed}")
    for stage in progress.running:
        printer.say(f"  {stage_of(stage.key)}: {stage_progress(stage)}")
    if progress.queued:
        printer.say(f"  {progress.queued} more stages queued")
