"""A result that is too large for memory is stored piece by piece, and its own file lists the pieces."""

from dataclasses import dataclass, field
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.store import File, Store

PIECES = "pieces"


@dataclass(frozen=True)
class Shelf:
    store: Store
    files: list[File] = field(default_factory=list)
    _new: set[str] = field(default_factory=set)

    def room(self) -> float:
        return self.store.room()

    def put(self, content: bytes) -> None:
        file = File.of(content)
        if self.store.size(file.digest) != file.size:
            self._new.add(file.digest)
        self.files.append(self.store.write(content, file))

    def clear(self) -> None:
        """Removes the files that only this attempt has brought, since they may fill much of the disk."""
        while self._new:
            self.store.remove(self._new.pop())
        self.files.clear()

    def listing(self) -> dict[str, NDArray[np.uint8]]:
        """With it in the stage's file, that file's digest stands for all of the content."""
        digests = [list(bytes.fromhex(file.digest)) for file in self.files]
        return {PIECES: np.array(digests, np.uint8)} if digests else {}

    def parts(self) -> dict[str, File]:
        return {str(number): file for number, file in enumerate(self.files)}


def pieces(listing: Any) -> list[str]:
    return [bytes(digest).hex() for digest in listing.tolist()]
