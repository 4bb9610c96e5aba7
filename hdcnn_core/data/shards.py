"""Stores decoded images in one array or, if they are many, in shards of raw pixels."""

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
    """Stores shards in order. `room` is the free space in bytes."""

    def room(self) -> float: ...

    def put(self, content: bytes) -> None: ...

    def clear(self) -> None: ...


def store_images(
    images: Iterator[NDArray[np.uint8]], shape: Sequence[int], writer: ShardWriter
) -> tuple[Arrays, list[bytes]]:
    """Store `images` of total `shape` (N, H, W, 3). Return the arrays for them, and each image's hash.

    A shard is raw images end to end, so any one can be read alone. `checks` has each image's CRC for that.
    """
    count, image_bytes, hashes, checks = shape[0], math.prod(shape[1:]), [], []
    if (needed := count * image_bytes) > (room := writer.room()):
        raise InputError(
            f"data: {count:,} images of {shape[2]}×{shape[1]} take {needed / 2**30:,.1f} GiB, and the home "
            f"has room for {room / 2**30:,.1f}; lower data.size, data.classes or data.per_class"
        )
    writer.clear()  # an attempt at another size may have been given up
    sharded = needed > ONE_FILE_BYTES
    block = np.empty((max(1, SHARD_BYTES // image_bytes) if sharded else count, *shape[1:]), np.uint8)
    for row, image in zip(itertools.cycle(range(len(block))), images):
        block[row] = image
        hashes.append(hashlib.sha256(block[row].data).digest())
        if sharded:
            checks.append(zlib.crc32(block[row].data))
            if row == len(block) - 1 or len(hashes) == count:
                writer.put(block[: row + 1].tobytes())
    if not sharded:
        return {"images": block}, hashes
    return {"shape": np.array(shape), "a_shard": np.array([len(block)]), "checks": np.array(checks)}, hashes
