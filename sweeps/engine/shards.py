"""A result that is too large for memory is stored in shards, and its own file lists their digests."""

import secrets
from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.engine.store import File, Store

SHARDS = "pieces"
"""The name of that list in the file."""


@dataclass(frozen=True)
class ShardWriter:
    """Writes each shard under its digest. Another sweep may refer to it at once, so only `gc` removes it."""

    store: Store
    files: list[File] = field(default_factory=list)

    def put(self, content: bytes) -> None:
        self.files.append(self.store.write(content))

    def listing(self) -> dict[str, NDArray[np.uint8]]:
        """Return the tensor that lists the shards. With it, the file's digest covers all of the content."""
        digests = [list(bytes.fromhex(file.digest)) for file in self.files]
        return {SHARDS: np.array(digests, np.uint8)} if digests else {}

    def parts(self) -> dict[str, File]:
        return {str(number): file for number, file in enumerate(self.files)}


@dataclass(frozen=True)
class DraftShardWriter(ShardWriter):
    """Keeps its shards under random names until `commit`, so that it can always remove them safely.

    The names look like digests, so `gc` spares them while a sweep runs, and frees those of a killed one.
    """

    _drafts: list[str] = field(default_factory=list)

    def room(self) -> float:
        return self.store.room()

    def put(self, content: bytes) -> None:
        self._drafts.append(name := secrets.token_hex(32))
        self.store.write(content, File(digest=name, size=len(content)))
        self.files.append(File.of(content))

    def commit(self) -> None:
        """Rename the shards to their digests."""
        folder = self.store.root / "files"
        for name, file in zip(self._drafts, self.files, strict=True):
            folder.system.move(f"{folder.path}/{name}", f"{folder.path}/{file.digest}")
        self._drafts.clear()

    def clear(self) -> None:
        """Remove the shards that are not committed."""
        while self._drafts:
            self.store.remove(self._drafts.pop())
        self.files.clear()


def shard_digests(listing: Any) -> list[str]:
    return [bytes(digest).hex() for digest in listing.tolist()]
