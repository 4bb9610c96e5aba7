"""A data set's pixels (N, H, W, 3): a tensor on the device, or shards that are read as they are needed."""

import itertools
import zlib
from collections import deque
from collections.abc import Callable, Iterator, Sequence
from concurrent.futures import Future, ThreadPoolExecutor
from dataclasses import dataclass

import numpy as np
import torch
from numpy.typing import NDArray
from torch import Tensor

READERS = 4
"""Batches that are being read while one is used."""
RESIDENT_CPU_BYTES = 4 * 2**30


@dataclass(frozen=True)
class ShardedPixels:
    """Any image is one read, so batches are those of a resident set, and so are all results."""

    shape: tuple[int, ...]
    device: torch.device
    a_shard: int
    checks: NDArray[np.int64]
    read: Callable[[int, int, int, Callable[[bytes], bool]], bytes]
    """Of a shard's number, an offset, a size, and a test that the bytes must pass."""

    def batches(self, rows: Tensor, size: int) -> Iterator[Tensor]:
        ahead = deque[Future[Tensor]]()
        with ThreadPoolExecutor(READERS) as threads:
            for some in rows.cpu().split(size):
                ahead.append(threads.submit(self._gather, some.tolist()))
                if len(ahead) > READERS:
                    yield ahead.popleft().result().to(self.device, non_blocking=True)
            while ahead:
                yield ahead.popleft().result().to(self.device, non_blocking=True)

    def resident_if_it_fits(self) -> Pixels:
        """In half of what is free on a GPU, which leaves the other half to the nets."""
        cuda = self.device.type == "cuda"
        if np.prod(self.shape) > (
            torch.cuda.mem_get_info(self.device)[0] / 2 if cuda else RESIDENT_CPU_BYTES
        ):
            return self
        whole = torch.empty(self.shape, dtype=torch.uint8, device=self.device)
        with ThreadPoolExecutor(READERS) as threads:
            list(threads.map(self._fill, itertools.count(), whole.split(self.a_shard)))
        return whole

    def _fill(self, shard: int, place: Tensor) -> None:
        """With one read, since on S3 each is a request."""

        def images(content: bytes) -> NDArray[np.uint8]:
            return np.frombuffer(content, np.uint8).reshape(place.shape)

        def is_sound(content: bytes) -> bool:
            checks = self.checks[shard * self.a_shard :][: len(place)].tolist()
            return len(content) == place.numel() and list(map(zlib.crc32, images(content))) == checks

        place.copy_(torch.tensor(images(self.read(shard, 0, place.numel(), is_sound))))

    def _gather(self, rows: Sequence[int]) -> Tensor:
        pinned = self.device.type == "cuda"
        images = torch.empty(len(rows), *self.shape[1:], dtype=torch.uint8, pin_memory=pinned)
        for image, row in zip(images.flatten(1).numpy(), rows, strict=True):
            image[:] = np.frombuffer(self._bytes(row, len(image)), np.uint8)
        return images

    def _bytes(self, row: int, size: int) -> bytes:
        shard, place = divmod(row, self.a_shard)
        return self.read(shard, place * size, size, lambda content: zlib.crc32(content) == self.checks[row])


Pixels = Tensor | ShardedPixels


def batches_of(pixels: Pixels, rows: Tensor, size: int) -> Iterator[Tensor]:
    if isinstance(pixels, ShardedPixels):
        return pixels.batches(rows, size)
    return (pixels[some] for some in rows.split(size))
