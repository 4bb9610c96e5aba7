"""Stage results: immutable files named by digest, and one manifest a key, written last."""

import hashlib
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, Literal

from pydantic import BaseModel

from sweeps.dotted import fingerprint
from sweeps.files import Folder
from sweeps.stages.specs import Spec

State = Literal["complete", "diverged", "infeasible", "failed"]
Curves = dict[str, list[float]]
"""A value an epoch, by name."""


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
    result: dict[str, Any] = {}
    """Small findings. A later stage that needs one takes it into its spec."""
    curves: Curves = {}
    seconds: float = 0
    images: int = 0


@dataclass(frozen=True)
class Request:
    spec: Spec
    inputs: dict[str, str] = field(default_factory=dict)
    """The digest of each input's content."""

    @cached_property
    def key(self) -> str:
        spec = self.spec
        identity = [spec.stage, spec.version, spec.model_dump(mode="json"), self.inputs]
        return f"{spec.stage}-{spec.version}-{fingerprint(identity)}"

    def artifact(self, **fields: Any) -> Artifact:
        return Artifact(key=self.key, spec=self.spec.model_dump(mode="json"), inputs=self.inputs, **fields)


def stage_of(key: str) -> str:
    return key.partition("-")[0]


@dataclass(frozen=True)
class Store:
    """Needs no locks. Two writers of one key may produce different bytes, since GPU training is not
    repeatable, so a late writer adopts the earlier result, and each sweep `pins` the first that it saw.
    """

    root: Folder
    pins: Folder

    def find(self, key: str) -> Artifact | None:
        for folder in (self.pins, self.root / "manifests"):
            artifact = folder.load(f"{key}.json", Artifact)
            if artifact and (not artifact.digest or self._files.size(artifact.digest) == artifact.size):
                if folder is not self.pins:
                    self.pins.save(f"{key}.json", artifact)
                return artifact
        return None

    def publish(self, artifact: Artifact, content: bytes = b"") -> Artifact:
        if earlier := self.find(artifact.key):
            return earlier
        if content:
            artifact.digest, artifact.size = hashlib.sha256(content).hexdigest(), len(content)
            self._files.write(artifact.digest, content)
        for folder in (self.root / "manifests", self.pins):
            folder.save(f"{artifact.key}.json", artifact)
        return artifact

    def read(self, digest: str) -> bytes:
        content = self._files.read(digest)
        if hashlib.sha256(content).hexdigest() != digest:
            self._files.delete(digest)
            raise OSError(
                f"{self._files.path}/{digest} was damaged and is now removed; run again to rebuild it"
            )
        return content

    @property
    def _files(self) -> Folder:
        return self.root / "files"
