"""What a trial reports."""

from typing import TYPE_CHECKING

from pydantic import BaseModel

from sweeps.engine.stage import Curves
from sweeps.engine.store import State, stage_of

if TYPE_CHECKING:
    from sweeps.config.search_settings import SearchSettings


class Outcome(BaseModel):
    state: State = "complete"
    cause: str | None = None
    metrics: dict[str, int | float] = {}
    curves: Curves = {}
    """Named STAGE.CURVE."""
    stages: list[str] = []
    """The key of each stage that the trial asked for."""
    hardware: list[str] = []
    """What those stages were built on."""
    timed_on: str | None = None
    equal_iterations: int | None = None
    """The iterations of one net that would cost as many operations as all of this trial's training."""
    planned_epochs: int | None = None
    """Set for a trial that was stopped early."""
    counts_zca: bool = False
    """True if `flops` and `model_bytes` include a ZCA whitening."""

    def keys_of(self, stage: str) -> list[str]:
        """Return the keys of this kind of stage, in the order in which they were asked for."""
        return [key for key in self.stages if stage_of(key) == stage]

    @property
    def screened_out(self) -> bool:
        return self.state == "pruned" and not self.planned_epochs

    @property
    def error_curve(self) -> tuple[str, list[float]] | None:
        """The key and the validation errors per epoch of the stage that early stopping watches."""
        for name, errors in self.curves.items():
            stage, _, curve = name.partition(".")
            if curve == "val_error" and errors:
                return next(iter(self.keys_of(stage)), ""), errors
        return None

    def is_settled(self, search: SearchSettings) -> bool:
        """True if the trial need not run again for this search."""
        if self.state == "pruned":
            return bool(search.early_stopping) and not self.screened_out
        if self.state == "complete":
            return not search.lacking(self.metrics)
        return self.state != "failed"
