"""One record a finished trial. With the manifests these are the state; all else is a view of them."""

import itertools
import uuid
from collections.abc import Mapping
from typing import Literal

from pydantic import BaseModel, Field

from sweeps.dotted import canonical
from sweeps.files import Folder
from sweeps.settings import Data, Settings
from sweeps.space import Point
from sweeps.stages.specs import VERSIONS
from sweeps.store import Artifact
from sweeps.study import Outcome
from sweeps.sweep import Sweep


class Record(BaseModel):
    format: Literal[1] = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    trial: int
    settings: Settings
    data_digest: str
    versions: dict[str, int] = VERSIONS
    started: float
    finished: float
    outcome: Outcome
    final: Outcome | None = None
    """On the test split, if the trial has been a finalist."""


class Trial(BaseModel):
    """A record, as a point of today's sweep."""

    point: Point
    record: Record


class Ledger:
    """The records under a sweep's name.

    Only those that are points of the sweep as it now stands, on the same data, count as its `trials`.
    The others stay as they are, and count again when their settings come back.
    """

    def __init__(self, folder: Folder, sweep: Sweep, data: Mapping[Data, Artifact]) -> None:
        self._folder = folder
        self.trials: dict[str, Trial] = {}
        """By the canonical text of their points."""
        records = [record for name in folder.names() if (record := folder.load(name, Record))]
        for record in records:
            if (point := _point(record, sweep, data)) is not None:
                self.trials.setdefault(canonical(point), Trial(point=point, record=record))
        self.apart = len(records) - len(self.trials)
        taken = {record.trial for record in records}
        self._numbers = (number for number in itertools.count() if number not in taken)

    def next_number(self) -> int:
        return next(self._numbers)

    def save(self, trial: Trial) -> None:
        self._folder.save(f"{trial.record.trial:05}.json", trial.record)
        self.trials[canonical(trial.point)] = trial


def _point(record: Record, sweep: Sweep, data: Mapping[Data, Artifact]) -> Point | None:
    if any(record.versions.get(stage, version) != version for stage, version in VERSIONS.items()):
        return None
    # Data is known by its content, so a folder that has moved keeps its trials.
    same = [section for section, artifact in data.items() if artifact.digest == record.data_digest]
    if record.settings.data in same:
        return sweep.point_of(record.settings)
    return sweep.point_of(record.settings.model_copy(update={"data": same[0]})) if same else None
