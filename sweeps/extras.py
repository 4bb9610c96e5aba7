"""The rows that follow a search: variants of its best HD-CNN, and controls for it."""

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


def leader(sweep: Sweep, ledger: Ledger) -> Trial | None:
    """The search's best HD-CNN, or else its best flat net. If none is within the constraints, all count."""
    trials, search = ledger.trials.values(), sweep.search
    ranked = rank(trials, search) or rank(trials, search.model_copy(update={"constraints": {}}))
    return min(ranked, key=lambda trial: not trial.settings.hierarchy, default=None)


def extras(sweep: Sweep, ledger: Ledger) -> list[Extra]:
    """As the trials now stand."""

    def extra(name: str, settings: Settings, control: bool) -> Extra:
        settings = settings if settings.hierarchy else _changed(settings, FLAT)
        tree = settings.model_dump(mode="json")
        point = {field: lookup(tree, field) for field in sweep.space.dimensions}
        return Extra(name, control, settings, point, ledger.extra(name, control, settings, point))

    if not ((sweep.variants or sweep.controls) and (best := leader(sweep, ledger))):
        return []
    variants = [extra(name, sweep.settings(best.point, name), False) for name in sweep.variants]
    return variants + [
        extra(name, _changed(best.settings, _control(name, best)), True) for name in sweep.controls
    ]


def _control(name: Control, best: Trial) -> dict[str, Any]:
    base = {"hierarchy": None, "ensemble": 1}
    match name:
        case "base":
            return base
        case "double_width":
            return base | {"model.width": 2 * best.settings.model.width}
        case "ensemble":
            return base | {"ensemble": 2}
        case "equal_compute":  # on all the images that the components saw
            return base | {"base.iterations": best.record.outcome.equal_iterations, "base.held_out": True}
        case "int8":
            return {"pq": None, "compression.int8": True}


def _changed(settings: Settings, changes: dict[str, Any]) -> Settings:
    tree = settings.model_dump(mode="json")
    for name, value in changes.items():
        tree = assign(tree, name, value)
    return Settings.model_validate(tree)
