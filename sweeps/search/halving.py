"""Asynchronous successive halving (Li et al., 2020): stops a base net that is behind the others."""

import bisect
import itertools
import math
from collections import defaultdict
from collections.abc import Sequence

from sweeps.config.settings import EarlyStopping
from sweeps.engine.store import Artifact, Request

LAST_RUNG = 0.5
"""Of a run. Stopping later would save little."""


class SuccessiveHalving:
    """A race is one search. At each rung the best 1/`reduction` so far go on, and always the leader."""

    def __init__(self, settings: EarlyStopping) -> None:
        self._settings = settings
        self._errors: dict[tuple[str, int], dict[str, float]] = defaultdict(dict)
        """For a race and a rung, the error there of each stage that has reached it."""

    def enter(self, search_id: str, key: str, errors: Sequence[float], epochs: int) -> None:
        """`errors` has one for each epoch so far, of the `epochs` that were planned."""
        for rung, epoch in enumerate(self.rungs(epochs)):
            if epoch <= len(errors):
                self._errors[search_id, rung][key] = errors[epoch - 1]

    def enter_finished(self, request: Request, artifact: Artifact) -> None:
        """A stage that was already stored sets the bar like any other."""
        if request.search_id and artifact.state == "complete":
            errors = artifact.curves["val_error"]
            self.enter(request.search_id, request.key, errors, len(errors))

    def passes(self, search_id: str, key: str, errors: Sequence[float], epochs: int) -> bool:
        self.enter(search_id, key, errors, epochs)
        if len(errors) not in (at := self.rungs(epochs)):
            return True
        field = sorted(self._errors[search_id, at.index(len(errors))].values())
        return bisect.bisect_left(field, errors[-1]) < max(1, len(field) // self._settings.reduction)

    def rungs(self, epochs: int) -> list[int]:
        """The epochs after which a net is judged."""
        parts = (self._settings.grace * self._settings.reduction**n for n in itertools.count())
        ends = {math.ceil(round(part * epochs, 9)) for part in itertools.takewhile(LAST_RUNG.__ge__, parts)}
        return sorted(ends - {epochs})
