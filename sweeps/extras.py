"""The rows that follow a search: variants of its best point, and controls for the best HD-CNN."""

from collections.abc import Sequence
from dataclasses import dataclass
from typing import Any

from sweeps.dotted import assign, lookup
from sweeps.ranking import rank
from sweeps.records import Ledger, Trial
from sweeps.settings import Control, Gating, Settings
from sweeps.space import Point
from sweeps.sweep import Sweep

FLAT = {"hierarchy": None, "finetune": None, "pq": None, "gating": dict(Gating())}


@dataclass(frozen=True)
class Extra:
    name: str
    control: bool
    settings: Settings
    point: Point
    """What it has in the swept fields."""
    trial: Trial | None

    @property
    def done(self) -> bool:
        return self.trial is not None and self.trial.record.outcome.state != "failed"


def extras(sweep: Sweep, ledger: Ledger) -> list[Extra]:
    """As the trials now stand. The controls wait for the variants, since one of those may be the best."""

    def extra(name: str, settings: Settings, control: bool) -> Extra:
        settings = settings if settings.hierarchy else _changed(settings, FLAT)
        tree = settings.model_dump(mode="json")
        point = {field: lookup(tree, field) for field in sweep.space.dimensions}
        return Extra(name, control, settings, point, ledger.extra(name, control, settings, point))

    if not (sweep.variants or sweep.controls) or not (searched := rank(ledger.trials.values(), sweep.search)):
        return []
    rows = [extra(name, sweep.settings(searched[0].point, name), False) for name in sweep.variants]
    if all(row.trial for row in rows):
        leader = _leader(rank([*searched, *(row.trial for row in rows if row.trial)], sweep.search))
        rows += [
            extra(name, _changed(leader.settings, _control(name, leader)), True) for name in sweep.controls
        ]
    return rows


def _leader(ranked: Sequence[Trial]) -> Trial:
    return next((trial for trial in ranked if trial.settings.hierarchy), ranked[0])


def _control(name: Control, leader: Trial) -> dict[str, Any]:
    base = {"hierarchy": None, "ensemble": 1}
    match name:
        case "base":
            return base
        case "double_width":
            return base | {"model.width": 2 * leader.settings.model.width}
        case "ensemble":
            return base | {"ensemble": 2}
        case "equal_compute":  # on all the images that the components saw
            return base | {"base.iterations": leader.record.outcome.equal_iterations, "base.held_out": True}
        case "int8":
            return {"pq": None, "compression.int8": True}


def _changed(settings: Settings, changes: dict[str, Any]) -> Settings:
    tree = settings.model_dump(mode="json")
    for name, value in changes.items():
        tree = assign(tree, name, value)
    return Settings.model_validate(tree)
