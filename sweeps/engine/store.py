"""Stage results: immutable files named by digest, and one manifest a key, written last."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from sweeps.dotted import fingerprint
from sweeps.engine.files import Folder
from sweeps.stages.specs import Spec

State = Literal["complete", "pruned", "diverged", "infeasible", "failed"]
Curves = dict[str, list[float]]
"""A value an epoch, by name."""


class DamagedError(OSError):
    """A stored file did not have its digest, and has been removed."""


class File(BaseModel):
    digest: str
    size: int

    @classmethod
    def of(cls, content: bytes) -> File:
        return cls(digest=hashlib.sha256(content).hexdigest(), size=len(content))


class Artifact(BaseModel):
    """A stage's manifest."""

    format: Literal[1] = 1
    key: str
    spec: dict[str, Any]
    inputs: dict[str, str]
    state: State = "complete"
    cause: str | None = None
    digest: str = ""
    """Of the stage's file, if it has one."""
    size: int = 0
    parts: dict[str, File] = {}
    """Its files, if it has several that later stages take one at a time."""
    result: dict[str, Any] = {}
    """Small findings. A later stage that needs one takes it into its spec."""
    curves: Curves = {}
    seconds: float = 0
    images: int = 0
    hardware: str = ""

    @property
    def files(self) -> list[File]:
        """Its own file, if it has one, and its parts."""
        return [*[File(digest=self.digest, size=self.size)] * bool(self.digest), *self.parts.values()]

    def part(self, name: str, before: Artifact) -> Artifact:
        """One part, as an input in place of the stage whose weights it went on from."""
        return before.model_copy(update=dict(self.parts[name]))


@dataclass(frozen=True)
class TrialInputs:
    """What one trial starts from."""

    data: Artifact
    backbone: Artifact | None = None

    @property
    def code(self) -> str:
        return str(self.backbone.spec["code"]) if self.backbone else ""

    @property
    def backbone_digest(self) -> str:
        return fingerprint([self.code, self.backbone.digest]) if self.backbone else ""


@dataclass(frozen=True)
class Request:
    spec: Spec
    inputs: dict[str, str] = field(default_factory=dict)
    """The digest of each input's content."""
    search_id: str = ""
    """If the stage may be stopped early, the search whose other trials it must keep up with."""

    @cached_property
    def key(self) -> str:
        spec = self.spec
        identity = [
            spec.stage,
            spec.version,
            spec.model_dump(mode="json", exclude_defaults=True),
            self.inputs,
        ]
        return f"{spec.stage}-{spec.version}-{fingerprint(identity)}"

    def artifact(self, **fields: Any) -> Artifact:
        return Artifact(key=self.key, spec=self.spec.model_dump(mode="json"), inputs=self.inputs, **fields)


def stage_of(key: str) -> str:
    return key.partition("-")[0]


def version_of(key: str) -> int:
    return int(key.split("-")[1])


@dataclass(frozen=True)
class Store:
    """Needs no locks. Two writers of one key may produce different bytes, since GPU training is not
    repeatable, so a late writer adopts the earlier result, and each sweep `pins` the first that it saw.
    """

    root: Folder
    pins: Folder
    checkpoints: Folder

    def find(self, key: str) -> Artifact | None:
        for folder in (self.pins, self.root / "manifests"):
            artifact = folder.load(f"{key}.json", Artifact)
            if artifact and self._is_whole(artifact):
                if folder is not self.pins:
                    self.pins.save(f"{key}.json", artifact)
                return artifact
        return None

    def publish(
        self, artifact: Artifact, content: bytes = b"", parts: Iterable[tuple[str, bytes]] = ()
    ) -> Artifact:
        if earlier := self.find(artifact.key):
            return earlier
        if content:
            file = self.write(content)
            artifact.digest, artifact.size = file.digest, file.size
        artifact.parts |= {name: self.write(part) for name, part in parts}
        for folder in (self.root / "manifests", self.pins):
            folder.save(f"{artifact.key}.json", artifact)
        return artifact

    def read(self, digest: str) -> bytes:
        if hashlib.sha256(content := self._files.read(digest)).hexdigest() != digest:
            raise self._damaged(digest)
        return content

    def read_part(self, digest: str, offset: int, size: int, is_sound: Callable[[bytes], bool]) -> bytes:
        if not is_sound(content := self._files.read_part(digest, offset, size)):
            raise self._damaged(digest)
        return content

    def room(self) -> float:
        return self._files.room()

    def size(self, digest: str) -> int:
        return self._files.size(digest) or 0

    def write(self, content: bytes, known: File | None = None) -> File:
        file = known or File.of(content)
        self._files.write(file.digest, content)
        return file

    def remove(self, digest: str) -> None:
        self._files.delete(digest)

    def _damaged(self, digest: str) -> DamagedError:
        self.remove(digest)
        return DamagedError(f"{self._files}/{digest} was damaged and is now removed; run again to rebuild it")

    def _is_whole(self, artifact: Artifact) -> bool:
        return all(self.size(file.digest) == file.size for file in artifact.files)

    @property
    def _files(self) -> Folder:
        return self.root / "files"
