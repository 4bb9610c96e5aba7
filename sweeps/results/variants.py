"""The rows that follow a search: variants of its best trial, and controls for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sweeps.config.settings import Gating, Settings
from sweeps.config.space import Point
from sweeps.config.sweep import Sweep
from sweeps.dotted import assign_all, lookup
from sweeps.results.ranking import by_search, rank
from sweeps.results.records import Trial, TrialRecords

FLAT = {"hierarchy": None, "finetune": None, "pq": None, "gating": dict(Gating())}
"""A flat net has none of these, whatever the trial that it is derived from had."""


@dataclass(frozen=True)
class ExtraTrial:
    name: str
    control: bool
    settings: Settings
    point: Point
    """Its values in the swept fields."""
    leader: Trial
    """The trial that it is derived from."""
    trial: Trial | None
    """None until it has run."""
    done: bool


def extra_trials(sweep: Sweep, records: TrialRecords) -> list[ExtraTrial]:
    """Return the variants and controls of each search's current best trial."""
    found: list[ExtraTrial] = []
    for best in _leaders(sweep, records) if sweep.variants or sweep.controls else ():
        rows = [extra_trial(sweep, records, best, name) for name in sweep.variants]
        rows += [extra_trial(sweep, records, best, n, sweep.study.controls[n](best)) for n in sweep.controls]
        for row in rows:  # a variant may set the very field in which two searches differ
            if not any((row.name, row.settings) == (other.name, other.settings) for other in found):
                found.append(row)
    return found


def extra_trial(
    sweep: Sweep, records: TrialRecords, leader: Trial, name: str, changes: dict[str, Any] | None = None
) -> ExtraTrial:
    """Return the sweep's variant of this name, or the control that makes these `changes`."""
    control = changes is not None
    given = sweep.settings(leader.point, name) if changes is None else _changed(leader.settings, changes)
    settings = given if given.hierarchy else _changed(given, FLAT)
    tree, record = settings.model_dump(mode="json"), records.extra(name, control, settings)
    point = {field: lookup(tree, field) for field in sweep.space.dimensions}
    trial = Trial(point=point, settings=settings, record=record, search=leader.search) if record else None
    done = bool(record and record.outcome.is_settled(sweep.search))
    return ExtraTrial(name, control, settings, point, leader, trial, done)


def _leaders(sweep: Sweep, records: TrialRecords) -> Iterator[Trial]:
    """Yield each search's best HD-CNN, or else its best trial. If none meets the constraints, all count."""
    free = sweep.search.model_copy(update={"constraints": {}})
    for _, trials in sorted(by_search(records.trials.values()).items()):
        if ranked := rank(trials, sweep.search) or rank(trials, free):
            yield min(ranked, key=lambda trial: not trial.settings.hierarchy)


def _changed(settings: Settings, changes: dict[str, Any]) -> Settings:
    return Settings.model_validate(assign_all(settings.model_dump(mode="json"), changes))
