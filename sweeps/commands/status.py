"""A sweep's status, from what it has stored. It takes no lock, so it works during a run."""

from collections import Counter
from collections.abc import Callable
from dataclasses import dataclass, field
from functools import partial
from pathlib import Path
from typing import Any, Literal

from pydantic import BaseModel

from hdcnn_core.errors import InputError
from sweeps.config.sweep import NAME, Sweep
from sweeps.engine.home import Home
from sweeps.results import table
from sweeps.results.definitions import DEFINITION
from sweeps.results.integrity import broken_trials
from sweeps.results.ranking import rank
from sweeps.results.recommendation import Recommendation
from sweeps.results.stored import StoredSweep, sweep_names
from sweeps.run.finalists import Finalizer
from sweeps.run.progress import PROGRESS, Progress
from sweeps.search.budget import Spent
from sweeps.search.searches import Searches


class _Summary(BaseModel):
    trials: dict[str, int] = {}


@dataclass(frozen=True)
class Failure:
    state: str
    cause: str
    trials: list[int]


@dataclass(frozen=True)
class Status:
    name: str
    state: Literal["running", "unfinished", "finished", "unknown"]
    states: dict[str, int] = field(default_factory=dict)
    """The number of trials in each state."""
    progress: Progress | None = None
    left: int = 0
    """The number of trials that are known to remain, besides the failed ones."""
    trials: list[dict[str, Any]] = field(default_factory=list)
    """As in `trials.parquet`, but up to date."""
    ranking: list[int] = field(default_factory=list)
    failures: list[Failure] = field(default_factory=list)
    problems: list[str] = field(default_factory=list)
    sweep: Sweep | None = None
    """None if the home does not hold its definition."""
    recommendation: Recommendation | None = None

    @property
    def recommended(self) -> dict[str, Any] | None:
        return next((row for row in self.trials if row["recommended"]), None)

    @property
    def best(self) -> dict[str, Any] | None:
        return next((row for row in self.trials if [row["trial"]] == self.ranking[:1]), None)


def status(name: str, *, home: str | Path | None = None, project: str | Path | None = None) -> Status:
    """Return a sweep's status, as `hdsweep status NAME` shows it.

    Args:
        name: The sweep's name.
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
        project: Chooses among the projects that have a sweep of this name.
    """
    return status_in(Home.open(home), name, partial(StoredSweep.open, project=project))


def statuses(*, home: str | Path | None = None) -> list[Status]:
    """Return the status of every sweep. One that cannot be read has the state "unknown".

    Args:
        home: The home's folder or s3:// URI. The default is $HDSWEEP_HOME, or ~/.hdsweep.
    """
    place, found = Home.open(home), []
    for name in sweep_names(place):
        try:
            if place.sweep_folder(name).names():
                found.append(status_in(place, name))
        except NotADirectoryError:
            continue
        except (InputError, OSError) as error:
            found.append(Status(name, "unknown", problems=[str(error)]))
    return found


def status_in(
    home: Home, name: str, open_sweep: Callable[[Home, str], StoredSweep] = StoredSweep.latest
) -> Status:
    sweep_folder = home.sweep_folder(name)
    if name in sweep_names(home) and NAME.fullmatch(name) and sweep_folder.size(DEFINITION) is None:
        states = (sweep_folder.load("summary.json", _Summary) or _Summary()).trials
        if progress := running(home, name):
            return Status(name, "running", states, progress)
        why = "it has not got past reading its data, or is from an earlier release; a run will show more"
        return Status(name, "unknown", states, problems=[why])
    stored = open_sweep(home, name)
    progress, sweep, trials = running(home, name), stored.sweep, stored.trials
    broken = broken_trials(stored, list(filter(None, [stored.leaderboard.recommended])))
    finalizer = Finalizer(stored, lambda trial: None, broken)
    failed = sum(trial.record.outcome.state == "failed" for trial in stored.records.trials.values())
    if sweep.has_steps:
        left = int(not Spent.load(sweep_folder).has_finished(stored))
    else:
        left = max(0, Searches(sweep, stored.sources.data, stored.records.trials).remaining - failed)
    rows = table.rows(sweep, stored.leaderboard, {})
    return Status(
        name=name,
        state="running" if progress else "unfinished" if left or failed or finalizer.has_work else "finished",
        states=dict(Counter(row["state"] for row in rows).most_common()),
        progress=progress,
        left=left,
        trials=rows,
        ranking=[trial.record.trial for trial in rank(trials, sweep.search)],
        failures=failures(rows),
        problems=finalizer.problems,
        sweep=sweep,
        recommendation=stored.leaderboard.recommendation,
    )


def running(home: Home, name: str) -> Progress | None:
    progress = home.sweep_folder(name).load(PROGRESS, Progress)
    return progress if progress and progress.is_recent else None


def failures(rows: list[dict[str, Any]]) -> list[Failure]:
    """Group the trials by cause of failure, most common first. A pruned trial is not a failure."""
    found: dict[tuple[str, str], list[int]] = {}
    for row in rows:
        if row["cause"] and row["state"] != "pruned":
            found.setdefault((row["state"], row["cause"]), []).append(row["trial"])
    return [Failure(*why, trials) for why, trials in sorted(found.items(), key=lambda item: -len(item[1]))]
