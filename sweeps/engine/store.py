"""Stage results: immutable files named by digest, and one manifest per key, written last."""

import hashlib
from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel, Field

from sweeps.dotted import fingerprint
from sweeps.engine.files import Folder
from sweeps.engine.stage import Curves, Stage

State = Literal["complete", "pruned", "diverged", "infeasible", "failed"]


class DamagedError(OSError):
    """A stored file did not have its digest, and has been removed."""


class File(BaseModel):
    digest: str
    size: int

    @classmethod
    def of(cls, content: bytes) -> File:
        return cls(digest=hashlib.sha256(content).hexdigest(), size=len(content))


class Artifact(BaseModel):
    """The manifest of a built stage: what it was built from, and what came of it."""

    format: Literal[1] = 1
    key: str
    spec: dict[str, Any]
    """The stage's fields."""
    inputs: dict[str, str]
    code: dict[str, str] = Field(default_factory=dict, exclude_if=lambda code: not code)
    state: State = "complete"
    cause: str | None = None
    digest: str = ""
    """The SHA-256 of the stage's file, if it has one."""
    size: int = 0
    parts: dict[str, File] = {}
    """Its files, if it has several that later stages take one at a time."""
    result: dict[str, Any] = {}
    """Small JSON values. A later stage that needs one takes it as a field."""
    curves: Curves = {}
    seconds: float = 0
    images: int = 0
    hardware: str = ""

    @property
    def files(self) -> list[File]:
        """Its own file, if it has one, and its parts."""
        return [*[File(digest=self.digest, size=self.size)] * bool(self.digest), *self.parts.values()]

    def part(self, name: str, before: Artifact) -> Artifact:
        """Return one part as an input. It replaces `before`, the stage whose weights it started from."""
        return before.model_copy(update=dict(self.parts[name]))


@dataclass(frozen=True)
class TrialInputs:
    """What one trial starts from."""

    data: Artifact
    backbone: Artifact | None = None
    code: dict[str, str] = field(default_factory=dict)
    """The source digest of the user's study, stages, loss and augmentation, by import path."""

    @property
    def backbone_code(self) -> str:
        return str(self.backbone.spec["code"]) if self.backbone else ""

    @property
    def backbone_digest(self) -> str:
        return fingerprint([self.backbone_code, self.backbone.digest]) if self.backbone else ""

    @property
    def code_digest(self) -> str:
        return fingerprint(self.code) if self.code else ""


@dataclass(frozen=True)
class Request:
    """A stage with its inputs."""

    stage: Stage
    inputs: dict[str, str] = field(default_factory=dict)
    """The digest of each input's content."""
    search_id: str = ""
    """If the stage may be stopped early, the search whose other trials it must keep up with."""
    code: dict[str, str] = field(default_factory=dict)
    """The source digest of the user's code that it runs, by import path."""

    @cached_property
    def key(self) -> str:
        name, version = self.stage.name, self.stage.version
        identity = [name, version, self.stage.key_fields(), self.inputs, *filter(None, [self.code])]
        return f"{name}-{version}-{fingerprint(identity)}"

    def artifact(self, **fields: Any) -> Artifact:
        spec = self.stage.model_dump(mode="json")
        return Artifact(key=self.key, spec=spec, inputs=self.inputs, code=self.code, **fields)


def stage_of(key: str) -> str:
    return key.partition("-")[0]


def version_of(key: str) -> int:
    return int(key.split("-")[1])


@dataclass(frozen=True)
class Store:
    """The stored stages of a home, as one sweep sees them.

    It needs no locks. Two writers of one key may produce different bytes, since GPU training is not
    repeatable. So a late writer adopts the earlier result, and each sweep pins the first that it saw.
    """

    root: Folder
    pins: Folder
    checkpoints: Folder

    def find(self, key: str) -> Artifact | None:
        for folder in (self.pins, self.root / "manifests"):
            artifact = folder.load(f"{key}.json", Artifact)
            if artifact and self._is_complete(artifact):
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

    def read_part(self, digest: str, offset: int, size: int, is_intact: Callable[[bytes], bool]) -> bytes:
        if not is_intact(content := self._files.read_part(digest, offset, size)):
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

    def _is_complete(self, artifact: Artifact) -> bool:
        return all(self.size(file.digest) == file.size for file in artifact.files)

    @property
    def _files(self) -> Folder:
        return self.root / "files"
