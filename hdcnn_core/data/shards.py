"""Keeps decoded images in one array, or in shards of raw pixels if they are many."""

import hashlib
import itertools
import math
import zlib
from collections.abc import Iterator, Sequence
from typing import Any, Protocol

import numpy as np
from numpy.typing import NDArray

from hdcnn_core.errors import InputError

ONE_FILE_BYTES = 2**28
SHARD_BYTES = 2**26

Arrays = dict[str, NDArray[Any]]


class ShardWriter(Protocol):
    """Where shards go."""

    def room(self) -> float: ...

    def put(self, content: bytes) -> None: ...

    def clear(self) -> None: ...


def kept(
    images: Iterator[NDArray[np.uint8]], shape: Sequence[int], shelf: ShardWriter
) -> tuple[Arrays, list[bytes]]:
    """The arrays that hold or describe the `images`, whose `shape` is (N, H, W, 3); and the hash of each.

    A shard is images end to end, so any one can be read alone. `checks` has the CRC of each for that.
    """
    count, each, hashes, checks = shape[0], math.prod(shape[1:]), [], []
    if (needed := count * each) > (room := shelf.room()):
        raise InputError(
            f"data: {count:,} images of {shape[2]}×{shape[1]} take {needed / 2**30:,.1f} GiB, and the home "
            f"has room for {room / 2**30:,.1f}; lower data.size, data.classes or data.per_class"
        )
    shelf.clear()  # an attempt at another size may have been given up
    sharded = needed > ONE_FILE_BYTES
    block = np.empty((max(1, SHARD_BYTES // each) if sharded else count, *shape[1:]), np.uint8)
    for row, image in zip(itertools.cycle(range(len(block))), images):
        block[row] = image
        hashes.append(hashlib.sha256(block[row].data).digest())
        if sharded:
            checks.append(zlib.crc32(block[row].data))
            if row == len(block) - 1 or len(hashes) == count:
                shelf.put(block[: row + 1].tobytes())
    if not sharded:
        return {"images": block}, hashes
    return {"shape": np.array(shape), "a_shard": np.array([len(block)]), "checks": np.array(checks)}, hashes
