"""One record per finished trial. With the manifests, these are all the state: the rest is derived."""

import itertools
import uuid
from typing import Any, Literal, Self

from pydantic import BaseModel, Field

from sweeps.config.settings import Settings
from sweeps.config.space import Point
from sweeps.config.sweep import Sweep
from sweeps.dotted import canonical, lookup
from sweeps.engine.files import Folder
from sweeps.engine.outcome import Outcome
from sweeps.engine.sampler import Screening
from sweeps.engine.store import Store, stage_of, version_of
from sweeps.engine.study import Study
from sweeps.sources.prepared import Sources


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
    code_digest: str = Field("", exclude_if=lambda digest: not digest)
    """Of the user's study, loss and augmentation."""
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
    """The outcome of that screening, which is only an estimate."""

    @property
    def stages(self) -> set[str]:
        outcomes = filter(None, [self.outcome, self.final, self.screened, *self.repeats.values()])
        return {key for outcome in outcomes for key in outcome.stages}

    @property
    def metrics(self) -> dict[str, float]:
        """Its validation and test metrics together."""
        return self.outcome.metrics | (self.final.metrics if self.final else {})

    def upgraded(self, study: Study, store: Store) -> Self:
        """Return the record without the tests, seeds and screening whose stages have a new version."""
        changes: dict[str, Any] = {
            "outcome": study.upgrade(self.outcome, store),
            "repeats": {n: repeat for n, repeat in self.repeats.items() if _is_current(repeat, study)},
        }
        if self.final and not _is_current(self.final, study):
            changes["final"] = None
        if self.screened and not _is_current(self.screened, study):
            changes |= {"screening": None, "screened": None}
        return self.model_copy(update=changes)


class Trial(BaseModel):
    """A record, matched to a point of the sweep as it is now defined."""

    point: Point
    settings: Settings
    """The record's, but for the data's path, which may have changed."""
    record: Record
    search: str = "{}"
    """The search that it competes in. A variant or control has that of the trial that it came from."""

    def value(self, name: str) -> Any:
        """Return its value in a swept field. A point of `steps` has only the fields that they changed."""
        return self.point[name] if name in self.point else lookup(self.settings.model_dump(mode="json"), name)


class TrialRecords:
    """The records under a sweep's name.

    Only those that are points of the sweep as it now stands, on the same data, count as its `trials`.
    The others stay as they are, and count again when their settings come back.
    """

    def __init__(self, folder: Folder, sweep: Sweep, sources: Sources, store: Store) -> None:
        self._folder, self._sources, self._study = folder, sources, sweep.study
        self.trials: dict[str, Trial] = {}
        """Those of the search, by the canonical text of their points."""
        self._extras: dict[int, Record] = {}
        self.revision = 0
        """Grows with each `save`."""
        records = [
            record.upgraded(sweep.study, store)
            for name in folder.names()
            if (record := folder.load(name, Record))
        ]
        for record in records:
            if record.variant:
                self._extras[record.trial] = record
            elif settings := self._current_settings(record):
                for point in sweep.points_of(settings):
                    if self._has_same_code(record, settings) and canonical(point) not in self.trials:
                        self.trials[canonical(point)] = Trial(
                            point=point, settings=settings, record=record, search=sweep.search_of(point)
                        )
                        break
        self.set_aside = len(records) - len(self.trials) - len(self._extras)
        """How many records have other settings, data or code."""
        taken = {record.trial for record in records}
        self._numbers = (number for number in itertools.count() if number not in taken)

    def number_for(self, earlier: Trial | None) -> int:
        """Return the number of a trial that runs again, or else the next free one."""
        return earlier.record.trial if earlier else next(self._numbers)

    def extra(self, name: str, control: bool, settings: Settings) -> Record | None:
        """Return the variant or control of this name, if it has been run with these settings."""
        named = (r for r in self._extras.values() if (r.variant, r.control) == (name, control))
        return next(
            (r for r in named if self._has_same_code(r, settings) and self._current_settings(r) == settings),
            None,
        )

    def save(self, trial: Trial) -> None:
        self._folder.save(f"{trial.record.trial:05}.json", trial.record)
        if trial.record.variant:
            self._extras[trial.record.trial] = trial.record
        else:
            self.trials[canonical(trial.point)] = trial
        self.revision += 1

    def _has_same_code(self, record: Record, settings: Settings) -> bool:
        inputs = self._sources.of(settings)
        return (record.backbone_digest, record.code_digest) == (inputs.backbone_digest, inputs.code_digest)

    def _current_settings(self, record: Record) -> Settings | None:
        """Return its settings, if the sweep still has its data and its stages still have their versions."""
        if not _is_current(record.outcome, self._study):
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


def _is_current(outcome: Outcome, study: Study) -> bool:
    """True if every stage that the outcome used still has the version that it had then."""
    versions = {stage.name: stage.version for stage in study.stages if stage.affects_ranking}
    return all(
        version_of(key) == versions[stage_of(key)] for key in outcome.stages if stage_of(key) in versions
    )
