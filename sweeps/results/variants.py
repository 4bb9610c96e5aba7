"""The rows that follow a search: variants of its best HD-CNN, and controls for it."""

from collections.abc import Iterator
from dataclasses import dataclass
from typing import Any

from sweeps.config.settings import MAX_HEAD_WIDTH, Control, Gating, Settings
from sweeps.config.space import Point
from sweeps.config.sweep import Sweep
from sweeps.dotted import assign_all, lookup
from sweeps.results.ranking import by_search, rank
from sweeps.results.records import Trial, TrialRecords

OTHER_BASE = "other_base"
FLAT = {"hierarchy": None, "finetune": None, "pq": None, "gating": dict(Gating())}


@dataclass(frozen=True)
class ExtraTrial:
    name: str
    control: bool
    settings: Settings
    point: Point
    """What it has in the swept fields."""
    leader: Trial
    trial: Trial | None

    @property
    def done(self) -> bool:
        return self.trial is not None and self.trial.record.outcome.state != "failed"


def extras(sweep: Sweep, ledger: TrialRecords) -> list[ExtraTrial]:
    """Of each search, as the trials now stand."""
    found: list[ExtraTrial] = []
    for best in _leaders(sweep, ledger) if sweep.variants or sweep.controls else ():
        rows = {name: sweep.settings(best.point, name) for name in sweep.variants}
        rows |= {name: _changed(best.settings, _control(name, best)) for name in sweep.controls}
        for name, given in rows.items():
            row = _row(sweep, ledger, best, name, name in sweep.controls, given)
            # A variant may set the very field in which two searches differ.
            if not any((name, row.settings) == (other.name, other.settings) for other in found):
                found.append(row)
    return found


def base_net_row(sweep: Sweep, ledger: TrialRecords, trial: Trial) -> ExtraTrial:
    """Return this trial's base net as a control. It is called `base`, unless the sweep has such a row."""
    name = OTHER_BASE if "base" in (*sweep.controls, *sweep.variants) else "base"
    return _row(sweep, ledger, trial, name, True, _changed(trial.settings, _control("base", trial)))


def _row(
    sweep: Sweep, ledger: TrialRecords, leader: Trial, name: str, control: bool, given: Settings
) -> ExtraTrial:
    settings = given if given.hierarchy else _changed(given, FLAT)
    tree, record = settings.model_dump(mode="json"), ledger.extra(name, control, settings)
    point = {field: lookup(tree, field) for field in sweep.space.dimensions}
    trial = Trial(point=point, settings=settings, record=record, search=leader.search) if record else None
    return ExtraTrial(name, control, settings, point, leader, trial)


def _leaders(sweep: Sweep, ledger: TrialRecords) -> Iterator[Trial]:
    """Each search's best HD-CNN, or else its best flat net. If none is within the constraints, all count."""
    free = sweep.search.model_copy(update={"constraints": {}})
    for _, trials in sorted(by_search(ledger.trials.values()).items()):
        if ranked := rank(trials, sweep.search) or rank(trials, free):
            yield min(ranked, key=lambda trial: not trial.settings.hierarchy)


def _control(name: Control, best: Trial) -> dict[str, Any]:
    base = {"hierarchy": None, "ensemble": 1}
    match name:
        case "base":
            return base
        case "double_width":
            head = [min(2 * width, MAX_HEAD_WIDTH) for width in best.settings.model.head]
            return base | {"model.width": 2 * best.settings.model.width, "model.head": head}
        case "ensemble":
            return base | {"ensemble": 2}
        case "equal_compute":  # on all the images that the components saw
            return base | {"base.iterations": best.record.outcome.equal_iterations, "base.held_out": True}
        case "int8":
            return {"pq": None, "compression.int8": True}


def _changed(settings: Settings, changes: dict[str, Any]) -> Settings:
    return Settings.model_validate(assign_all(settings.model_dump(mode="json"), changes))
