"""A sweep as it was last run, opened by its name alone: without its file, its data's source or its lock."""

from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal, Self

from pydantic import BaseModel

from hdcnn_core.errors import InputError, suggestion
from sweeps.extras import all_trials
from sweeps.home import Home
from sweeps.recipes import Recipes
from sweeps.records import Ledger, Trial
from sweeps.settings import Data
from sweeps.sources import Sources
from sweeps.store import Artifact, Store
from sweeps.sweep import NAME, Sweep

DEFINITION = "sweep.json"


class _Definition(BaseModel):
    format: Literal[1] = 1
    written: dict[str, Any]
    recipes: Recipes
    data: list[tuple[Data, Artifact]]
    backbones: list[tuple[tuple[str, bool | str], Artifact | None]]


@dataclass(frozen=True)
class StoredSweep:
    home: Home
    sweep: Sweep
    sources: Sources

    @classmethod
    def open(cls, home: Home, name: str) -> Self:
        if not (NAME.fullmatch(name) and (found := home.kept(name).load(DEFINITION, _Definition))):
            if name in (names := sweep_names(home)):
                raise InputError(f"{name}: run it once more, which rebuilds nothing that is stored")
            remedy = suggestion(name, names) if names else "run one first, or give another --home"
            raise InputError(f"{name}: {home} has no such sweep; {remedy}")
        sweep = replace(Sweep.parse(found.written), recipes=found.recipes)
        return cls(home, sweep, Sources(dict(found.data), dict(found.backbones)))

    def save(self) -> None:
        definition = _Definition(
            written=self.sweep.written,
            recipes=self.sweep.recipes,
            data=list(self.sources.data.items()),
            backbones=list(self.sources.backbones.items()),
        )
        self.home.kept(self.sweep.name).save(DEFINITION, definition)

    @property
    def store(self) -> Store:
        return self.home.store(self.sweep.name)

    @cached_property
    def ledger(self) -> Ledger:
        return Ledger(self.home.kept(self.sweep.name) / "trials", self.sweep, self.sources)

    @property
    def trials(self) -> list[Trial]:
        """The rows of its table."""
        return all_trials(self.sweep, self.ledger)


def sweep_names(home: Home) -> list[str]:
    return (home.root / "sweeps").names()
