"""Asynchronous successive halving (Li et al., 2020): stops a stage that is behind the others."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Iterable, Sequence
from typing import TYPE_CHECKING, Self

from sweeps.config.search_settings import EarlyStopping, SearchSettings
from sweeps.engine.store import Artifact, Request, Store, stage_of

if TYPE_CHECKING:
    from sweeps.config.settings import Settings
    from sweeps.results.records import Trial

LAST_RUNG = 0.5
"""As a fraction of the epochs. Stopping later would save little."""


def rivals(search: str, settings: Settings) -> str:
    """Return the ID of the trials that a trial of this search competes with.

    Flat nets compete only with each other, since an HD-CNN is better than the base net that it is judged by.
    """
    return search if settings.hierarchy else f"{search} flat"


class SuccessiveHalving:
    """At each rung, the best 1/`reduction` of a search's stages so far go on, and always the leader."""

    def __init__(self, settings: EarlyStopping) -> None:
        self._settings = settings
        self._errors: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
        """For a search and a rung, the error there of each stage that has reached it."""
        self._stopped: dict[tuple[str, str], Artifact] = {}

    @classmethod
    def resumed(cls, search: SearchSettings, earlier: Iterable[Trial], store: Store) -> Self:
        """Return the scheduler with the curves of the earlier trials entered."""
        halving = cls(search.early_stopping or EarlyStopping())
        for trial in earlier if search.early_stopping else ():
            if curve := (outcome := trial.record.outcome).error_curve:
                key, errors = curve
                # An outcome has the curve of its last such stage, but the first one is judged.
                if len(outcome.keys_of(stage_of(key))) > 1 and outcome.state == "complete":
                    errors = first.curves.get("val_error", []) if (first := store.find(key)) else []
                epochs = outcome.planned_epochs or len(errors)
                halving.enter(rivals(trial.search, trial.settings), key, errors, epochs)
        return halving

    def enter(self, search_id: str, key: str, errors: Sequence[float], epochs: int) -> None:
        """Record a stage's error after each epoch so far, of the `epochs` that were planned."""
        for rung, epoch in enumerate(self.rungs(epochs)):
            if epoch <= len(errors):
                self._errors[search_id, rung][key] = errors[epoch - 1]

    def enter_finished(self, request: Request, artifact: Artifact) -> None:
        """Record a finished stage's errors, also if it came from the store."""
        if request.search_id and artifact.state == "complete":
            errors = artifact.curves.get("val_error", [])  # a closed-form fit has no epochs
            self.enter(request.search_id, request.key, errors, len(errors))
        elif artifact.state == "pruned":
            self._stopped[request.search_id, request.key] = artifact

    def stopped(self, request: Request) -> Artifact | None:
        """Return the stage if this search has stopped it, so that the trials that share it end alike."""
        return self._stopped.get((request.search_id, request.key))

    def passes(self, search_id: str, key: str, errors: Sequence[float], epochs: int) -> bool:
        self.enter(search_id, key, errors, epochs)
        if len(errors) not in (at := self.rungs(epochs)):
            return True
        field = sorted(self._errors[search_id, at.index(len(errors))].values())
        return bisect.bisect_left(field, errors[-1]) < max(1, len(field) // self._settings.reduction)

    def rungs(self, epochs: int) -> list[int]:
        """Return the epochs after which a stage is compared with the others."""
        parts = (self._settings.grace * self._settings.reduction**n for n in itertools.count())
        ends = {math.ceil(round(part * epochs, 9)) for part in itertools.takewhile(LAST_RUNG.__ge__, parts)}
        return sorted(ends - {epochs})
