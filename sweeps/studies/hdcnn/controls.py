"""The controls: models that show whether the best HD-CNN's gain comes from its hierarchy."""

from typing import TYPE_CHECKING, Any

from sweeps.config.settings import MAX_HEAD_WIDTH
from sweeps.engine.study import Control

if TYPE_CHECKING:
    from sweeps.results.records import Trial

ONE_NET = {"hierarchy": None, "ensemble": 1}
OTHER_BASE = "other_base"
"""The name of a recommended base net's row, where `base` is taken."""


def _double_width(best: Trial) -> dict[str, Any]:
    model = best.settings.model
    head = [min(2 * width, MAX_HEAD_WIDTH) for width in model.head]
    return ONE_NET | {"model.width": 2 * model.width, "model.head": head}


def _equal_compute(best: Trial) -> dict[str, Any]:
    """It trains on all the images that the components saw."""
    return ONE_NET | {"base.iterations": best.record.outcome.equal_iterations, "base.held_out": True}


CONTROLS: dict[str, Control] = {
    "base": lambda best: ONE_NET,
    "double_width": _double_width,
    "ensemble": lambda best: ONE_NET | {"ensemble": 2},
    "equal_compute": _equal_compute,
    "int8": lambda best: {"pq": None, "compression.int8": True},
}
