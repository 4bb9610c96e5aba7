"""A data set's pixels (N, H, W, 3): a tensor on the device, or shards that are read as they are needed."""

import itertools
import zlib
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

READERS = 4
"""The number of batches that are read ahead."""
RESIDENT_CPU_BYTES = 4 * 2**30


@dataclass(frozen=True)
class ShardedPixels:
    """Reads images one by one from shards, so it gives the same batches as a tensor in memory."""

    shape: tuple[int, ...]
    device: torch.device
    images_per_shard: int
    checksums: NDArray[np.int64]
    read: Callable[[int, int, int, Callable[[bytes], bool]], bytes]
    """Takes a shard's number, an offset, a size, and a check that the bytes must pass."""

    def batches(self, rows: Tensor, size: int) -> Iterator[Tensor]:
        with ThreadPoolExecutor(READERS) as threads:
            batches = (some.tolist() for some in rows.cpu().split(size))
            for images in threads.map(self._gather, batches, buffersize=READERS):
                yield images.to(self.device, non_blocking=True)

    def resident_if_it_fits(self) -> Pixels:
        """Load all pixels onto the device if they fit, leaving half of a GPU's free memory to the nets."""
        cuda = self.device.type == "cuda"
        room = torch.cuda.mem_get_info(self.device)[0] / 2 if cuda else RESIDENT_CPU_BYTES
        if np.prod(self.shape) > room:
            return self
        whole = torch.empty(self.shape, dtype=torch.uint8, device=self.device)
        with ThreadPoolExecutor(READERS) as threads:
            list(threads.map(self._fill, itertools.count(), whole.split(self.images_per_shard)))
        return whole

    def _fill(self, shard: int, place: Tensor) -> None:
        """Load a whole shard with one read, since on S3 each read is a request."""

        def images(content: bytes) -> NDArray[np.uint8]:
            return np.frombuffer(content, np.uint8).reshape(place.shape)

        def is_intact(content: bytes) -> bool:
            checksums = self.checksums[shard * self.images_per_shard :][: len(place)].tolist()
            return len(content) == place.numel() and list(map(zlib.crc32, images(content))) == checksums

        place.copy_(torch.tensor(images(self.read(shard, 0, place.numel(), is_intact))))

    def _gather(self, rows: Sequence[int]) -> Tensor:
        pinned = self.device.type == "cuda"
        images = torch.empty(len(rows), *self.shape[1:], dtype=torch.uint8, pin_memory=pinned)
        for image, row in zip(images.flatten(1).numpy(), rows, strict=True):
            image[:] = np.frombuffer(self._bytes(row, len(image)), np.uint8)
        return images

    def _bytes(self, row: int, size: int) -> bytes:
        shard, place = divmod(row, self.images_per_shard)
        return self.read(
            shard, place * size, size, lambda content: zlib.crc32(content) == self.checksums[row]
        )


Pixels = Tensor | ShardedPixels


def batches_of(pixels: Pixels, rows: Tensor, size: int) -> Iterator[Tensor]:
    if isinstance(pixels, ShardedPixels):
        return pixels.batches(rows, size)
    return (pixels[some] for some in rows.split(size))
