"""What `hdsweep status` prints."""

import time
from dataclasses import asdict
from typing import Any

from ray_jobs.cli.console import Printer
from ray_jobs.cli.description import duration
from ray_jobs.cli.summary import counted, print_failures, print_leaders
from sweeps.commands.status import Status
from sweeps.engine.store import stage_of
from sweeps.run.progress import Progress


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
    page = Printer()
    left = f"; left: {words}" if (words := _left(status)) else ""
    page.say(f"{status.name}: {status.state}; {counted(status.states)}{left}")
    if status.progress:
        _progress(page, status.progress)
    if status.sweep and status.trials:
        print_leaders(page, status.sweep, status.trials, status.ranking, status.recommendation)
    print_failures(page, status.failures)
    for problem in status.problems:
        page.say(problem)
    if status.state == "unfinished":
        page.say("Run it again, and it goes on from here.")


def _left(status: Status) -> str:
    words = [f"{status.left:,} trials"] * bool(status.left)
    if status.progress and status.progress.seconds_left is not None:
        words.append(f"about {duration(status.progress.seconds_left)}")
    return ", ".join(words)


def _progress(page: Printer, progress: Progress) -> None:
    elapsed = duration(max(0, time.time() - progress.started))
    page.say(f"This run: {progress.finished} of {progress.wanted} trials in {elapsed}")
    for stage in progress.running:
        note = (
            f"{stage.done / stage.total:.0%}, {duration(stage.seconds_left)} left" if stage.done else "begun"
        )
        page.say(f"  {stage_of(stage.key)}: {note}")
    if progress.queued:
        page.say(f"  {progress.queued} more stages queued")
