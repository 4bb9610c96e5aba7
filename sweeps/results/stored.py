"""A sweep as it was last run, opened by its name alone: without its file, its data's source or its lock."""

import shlex
from collections.abc import Sequence
from dataclasses import dataclass, field, replace
from functools import cached_property
from pathlib import Path
from typing import Self

from hdcnn_core.errors import InputError, suggestion
from sweeps.config.sweep import NAME, Sweep
from sweeps.engine.home import Home
from sweeps.engine.store import Store
from sweeps.results.definitions import (
    DEFINITION,
    PROJECTS,
    Definition,
    definition_for,
    definitions,
    save_definition,
)
from sweeps.results.leaderboard import Leaderboard
from sweeps.results.records import Trial, TrialRecords
from sweeps.results.stored_outputs import StoredOutputs
from sweeps.sources.prepared import Sources


@dataclass(frozen=True)
class StoredSweep:
    home: Home
    sweep: Sweep
    sources: Sources
    folders: Sequence[str] = ()
    """Where its project is, if that is known."""
    _leaderboards: dict[int, Leaderboard] = field(default_factory=dict, init=False)
    """The latest, under the revision of the records that it was made from."""

    @classmethod
    def open(cls, home: Home, name: str, project: str | Path | None = None) -> Self:
        """Open the sweep of this name that belongs to this project, or else to the current folder's."""
        return cls._of(home, definition_for(name, _definitions(home, name), project))

    @classmethod
    def latest(cls, home: Home, name: str) -> Self:
        """Open the sweep that was last run under this name, whichever project's that is."""
        return cls._of(home, _definitions(home, name)[0])

    @classmethod
    def _of(cls, home: Home, found: Definition) -> Self:
        try:
            sweep = replace(Sweep.parse(found.written), recipes=found.recipes)
        except InputError as error:
            if not (found.code and found.folders):
                raise
            raise InputError(
                f"{error}; this sweep needs its study, and was run in {found.folders[-1]}"
            ) from None
        return cls(
            home,
            sweep,
            Sources(dict(found.data), dict(found.backbones), found.code, found.functions),
            found.folders,
        )

    def save(self) -> None:
        save_definition(self.home.sweep_folder(self.sweep.name), self._definition)

    @property
    def store(self) -> Store:
        return self.home.store(self.sweep.name)

    @cached_property
    def records(self) -> TrialRecords:
        return TrialRecords(
            self.home.sweep_folder(self.sweep.name) / "trials", self.sweep, self.sources, self.store
        )

    @cached_property
    def outputs(self) -> StoredOutputs:
        return StoredOutputs(self.store, self.sources)

    @property
    def leaderboard(self) -> Leaderboard:
        if (revision := self.records.revision) not in self._leaderboards:
            self.refresh()
            self._leaderboards[revision] = self.sweep.study.leaderboard(self) or Leaderboard(self)
        return self._leaderboards[revision]

    def refresh(self) -> None:
        """Forget what was read of the stages, since some may have been built or removed."""
        self._leaderboards.clear()
        self.outputs.refresh()

    @property
    def trials(self) -> list[Trial]:
        """The rows of its table."""
        return self.leaderboard.trials

    @property
    def export_command(self) -> str:
        """The command that exports its recommended model, from any folder."""
        shared = len((self.home.sweep_folder(self.sweep.name) / PROJECTS).names()) > 1
        project = ["--project", self._definition.project] * shared
        return shlex.join(["hdsweep", "export", self.sweep.name, "--out", "model", *project])

    @property
    def _definition(self) -> Definition:
        return Definition(
            written=self.sweep.written,
            recipes=self.sweep.recipes,
            data=list(self.sources.data.items()),
            backbones=list(self.sources.backbones.items()),
            code=self.sources.code,
            functions=self.sources.functions,
            folders=list(self.folders),
        )


def sweep_names(home: Home) -> list[str]:
    return (home.root / "sweeps").names()


def _definitions(home: Home, name: str) -> list[Definition]:
    if NAME.fullmatch(name) and home.sweep_folder(name).size(DEFINITION) is not None:
        return definitions(home.sweep_folder(name))
    if name in (names := sweep_names(home)):
        raise InputError(f"{name}: run it once more, which rebuilds nothing that is stored")
    remedy = suggestion(name, names) if names else "run one first, or give another --home"
    raise InputError(f"{name}: {home} has no such sweep; {remedy}")
