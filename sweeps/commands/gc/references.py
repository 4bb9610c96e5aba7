"""The stages and files that the sweeps of a home refer to."""

from dataclasses import dataclass, field
from pathlib import Path

from pydantic import BaseModel

from hdcnn_core.errors import InputError
from sweeps.commands.gc.entries import KEY, files, folder_names
from sweeps.engine.files import Folder
from sweeps.engine.home import Home
from sweeps.engine.store import Artifact
from sweeps.results.records import Record


@dataclass
class References:
    keys: set[str] = field(default_factory=set)
    digests: set[str] = field(default_factory=set)

    def add(self, artifact: Artifact) -> None:
        self.keys.add(artifact.key)
        self.digests |= {artifact.digest, *artifact.inputs.values()}
        self.digests |= {part.digest for part in artifact.parts.values()}


def references_of_sweeps(home: Home) -> References:
    """Return what every pin and trial record refers to, even one that its sweep no longer includes."""
    found, sweeps = References(), home.root / "sweeps"
    for link in Path(sweeps.path).glob("*") if sweeps.is_local else ():
        if not link.exists():
            raise InputError(f"{link}: links to nothing, so what it needs is unknown; restore or remove it")
    for name in folder_names(sweeps):
        for pin in files("", sweeps / name / "pins", rf"{KEY}\.json"):
            if artifact := load_or_refuse(pin.folder, pin.name, Artifact):
                found.add(artifact)
        for trial in files("", sweeps / name / "trials", r"\d+\.json"):
            if record := load_or_refuse(trial.folder, trial.name, Record):
                found.keys |= record.stages
    return found


def load_or_refuse[M: BaseModel](folder: Folder, name: str, model: type[M]) -> M | None:
    """Load a file, or return None if it is gone. An unreadable one stops `gc`."""
    try:
        return folder.load(name, model)
    except InputError:
        raise InputError(
            f"{folder}/{name}: is damaged, or comes from a newer release, so what it needs is unknown; "
            "upgrade, or delete this file"
        ) from None
