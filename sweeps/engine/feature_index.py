"""Finds stored features by the content of their image, whichever data set or sweep they were computed for.

Features lie in shards, as raw rows among the store's files. Each shard has an index file of the same name,
in the folder of the extractor that computed it.
"""

import zlib
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Any

import numpy as np
from numpy.typing import NDArray

from sweeps.engine.store import File, Store

FEATURES = "features"
"""The store's folder of index files."""
ENTRY = np.dtype([("image", "S16"), ("check", "<u4")])
"""One row of a shard: its image's hash, and the CRC with which the row can be read alone."""


@dataclass(frozen=True)
class Locations:
    """Where some images' features are. Each array has one value per image."""

    files: list[File]
    shard: NDArray[np.int64]
    """An index into `files`, or -1 if the features are not stored."""
    place: NDArray[np.int64]
    check: NDArray[np.int64]


@dataclass(frozen=True)
class FeatureIndex:
    store: Store
    extractor: str
    """A hash of all that decides the features, besides the image."""

    def locate(self, images: Sequence[bytes], row_bytes: int) -> Locations:
        wanted, folder = np.array(images, ENTRY["image"]), self.store.root / FEATURES / self.extractor
        found = Locations([], *np.full((3, len(wanted)), -1))
        order = wanted.argsort()
        ordered = wanted[order]
        for digest in folder.names():
            with suppress(FileNotFoundError):  # gc may have freed it meanwhile
                content = folder.read(digest)
                entries = np.frombuffer(content, ENTRY, len(content) // ENTRY.itemsize)
                at = order[np.searchsorted(ordered, entries["image"]).clip(max=len(order) - 1)]
                [hits] = np.nonzero((wanted[at] == entries["image"]) & (found.shard[at] < 0))
                if len(hits) and self.store.size(digest) == (size := len(entries) * row_bytes):
                    found.shard[at[hits]], found.place[at[hits]] = len(found.files), hits
                    found.check[at[hits]] = entries["check"][hits]
                    found.files.append(File(digest=digest, size=size))
        return found

    def add(self, images: Sequence[bytes], features: NDArray[Any]) -> None:
        """Store a shard, and then its index."""
        entries = np.array(list(zip(images, map(zlib.crc32, features), strict=True)), ENTRY)
        shard = self.store.write(features.tobytes())
        (self.store.root / FEATURES / self.extractor).write(shard.digest, entries.tobytes())
