"""One record a finished trial. With the manifests these are the state; all else is a view of them."""

import itertools
import uuid
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from sweeps.config.settings import Settings
from sweeps.config.space import Point
from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical
from sweeps.engine.files import Folder
from sweeps.engine.stage_client import Outcome
from sweeps.engine.store import Store
from sweeps.results.upgrades import is_current, with_zca_costs
from sweeps.sources.prepared import Sources
from sweeps.studies.fc.screening import Screening


class Record(BaseModel):
    format: Literal[1] = 1
    id: str = Field(default_factory=lambda: uuid.uuid4().hex)
    trial: int
    settings: Settings
    variant: str | None = None
    """The name of a variant or control."""
    control: bool = False
    data_digest: str
    backbone_digest: str = ""
    source_version: str = ""
    started: float
    finished: float
    outcome: Outcome
    final: Outcome | None = None
    """On the test split, if the trial has been a finalist."""
    repeats: dict[int, Outcome] = {}
    """Of a finalist, on both splits, with its second seed (1), its third (2), and so on."""
    screening: Screening | None = None
    screened: Outcome | None = None
    """What that screening made of its head. It is no figure of the trial's own."""

    @property
    def stages(self) -> set[str]:
        outcomes = filter(None, [self.outcome, self.final, self.screened, *self.repeats.values()])
        return {key for outcome in outcomes for key in outcome.stages}

    def upgraded(self, store: Store) -> Self:
        """Return the record without the tests, seeds and screening whose stages have a new version."""
        changes: dict[str, Any] = {
            "outcome": with_zca_costs(self.outcome, store),
            "repeats": {n: repeat for n, repeat in self.repeats.items() if is_current(repeat)},
        }
        if self.final and not is_current(self.final):
            changes["final"] = None
        if self.screened and not is_current(self.screened):
            changes |= {"screening": None, "screened": None}
        return self.model_copy(update=changes)


class Trial(BaseModel):
    """A record, as a point of today's sweep."""

    point: Point
    settings: Settings
    """The record's, but for the data's path, which may have changed."""
    record: Record
    search: str = "{}"
    """The search that it competes in. A variant or control has that of the trial that it came from."""


class TrialRecords:
    """The records under a sweep's name.

    Only those that are points of the sweep as it now stands, on the same data, count as its `trials`.
    The others stay as they are, and count again when their settings come back.
    """

    def __init__(self, folder: Folder, sweep: Sweep, sources: Sources, store: Store) -> None:
        self._folder, self._sources = folder, sources
        self.trials: dict[str, Trial] = {}
        """Those of the search, by the canonical text of their points."""
        self._extras: dict[int, Record] = {}
        self.revision = 0
        """Grows with each `save`."""
        records = [record.upgraded(store) for name in folder.names() if (record := folder.load(name, Record))]
        for record in records:
            if record.variant:
                self._extras[record.trial] = record
            elif settings := self._today(record):
                for point in sweep.points_of(settings):
                    same_backbone = sources.of(settings).backbone_digest == record.backbone_digest
                    if same_backbone and canonical(point) not in self.trials:
                        self.trials[canonical(point)] = Trial(
                            point=point, settings=settings, record=record, search=sweep.search_of(point)
                        )
                        break
        self.apart = len(records) - len(self.trials) - len(self._extras)
        taken = {record.trial for record in records}
        self._numbers = (number for number in itertools.count() if number not in taken)

    def next_number(self) -> int:
        return next(self._numbers)

    def extra(self, name: str, control: bool, settings: Settings) -> Record | None:
        """The variant or control of this name, if it has been run with these settings."""
        wanted = (name, control, self._sources.of(settings).backbone_digest)
        for record in self._extras.values():
            if (record.variant, record.control, record.backbone_digest) == wanted and self._today(
                record
            ) == settings:
                return record
        return None

    def save(self, trial: Trial) -> None:
        self._folder.save(f"{trial.record.trial:05}.json", trial.record)
        if trial.record.variant:
            self._extras[trial.record.trial] = trial.record
        else:
            self.trials[canonical(trial.point)] = trial
        self.revision += 1

    def _today(self, record: Record) -> Settings | None:
        """Its settings, if the sweep still has its data and the stages that it used their versions."""
        if not is_current(record.outcome):
            return None
        # Data is known by its content, so a folder that has moved keeps its trials.
        same = [
            data
            for data, artifact in self._sources.data.items()
            if (artifact.digest, data.version) == (record.data_digest, record.settings.data.version)
        ]
        same.sort(key=lambda data: data.resize != record.settings.data.resize)
        if record.settings.data in same:
            return record.settings
        return record.settings.model_copy(update={"data": same[0]}) if same else None
