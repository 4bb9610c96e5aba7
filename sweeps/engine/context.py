"""What a stage is given on a worker, and what the worker keeps on its device between stages."""

from collections.abc import Callable, Hashable, Iterator
from dataclasses import dataclass
from functools import cached_property, lru_cache
from operator import attrgetter
from typing import Any

import safetensors.torch
import torch
from cachetools import LRUCache
from torch import Tensor

from hdcnn_core.device import Compute
from hdcnn_core.training.loop import Progress
from hdcnn_core.training.pixels import RESIDENT_CPU_BYTES, Pixels, ShardedPixels, batches_of
from sweeps.engine.checkpoints import Checkpoints
from sweeps.engine.shards import SHARDS, ShardWriter, shard_digests
from sweeps.engine.stage import Tensors
from sweeps.engine.store import Store

ShouldContinue = Callable[[list[float], int], bool]
"""Given the validation error after each epoch so far and the planned epochs, says whether to go on."""


def as_file(tensors: Tensors) -> bytes:
    """Return the tensors in the safetensors format, or no bytes if there are none."""
    own, storages = {}, set()
    for name, tensor in tensors.items():
        tensor = tensor.detach().cpu().contiguous()
        storage = tensor.untyped_storage().data_ptr()
        own[name] = tensor.clone() if storage in storages else tensor  # safetensors refuses tied weights
        storages.add(storage)
    return safetensors.torch.save(own) if tensors else b""


class WorkerCache:
    """Holds the last data set, and the last few files, backbones and features, on the worker's device."""

    def __init__(self, store: Store, compute: Compute) -> None:
        self.store, self.compute = store, compute
        # Separate caches, so that a run of small files cannot push the data set off the device.
        self.data = lru_cache(maxsize=1)(self.load)
        self.pixels = lru_cache(maxsize=1)(self._pixels)
        self.file = lru_cache(maxsize=4)(self.load)
        self.backbones = LRUCache[Hashable, Any](maxsize=2)

    @cached_property
    def features(self) -> LRUCache[Hashable, Any]:
        """It may take a third of the memory that is free on a GPU when it is first used."""
        device = self.compute.device
        room = torch.cuda.mem_get_info(device)[0] // 3 if device.type == "cuda" else RESIDENT_CPU_BYTES
        return LRUCache(room, attrgetter("resident_bytes"))

    def load(self, digest: str) -> Tensors:
        tensors = safetensors.torch.load(self.store.read(digest))
        return {name: tensor.to(self.compute.device) for name, tensor in tensors.items()}

    def _pixels(self, digest: str) -> Pixels:
        if "images" in (data := self.data(digest)):
            return data["images"]
        shards = shard_digests(data[SHARDS])
        return ShardedPixels(
            tuple(data["shape"].tolist()),
            self.compute.device,
            int(data["a_shard"]),
            data["checks"].cpu().numpy(),
            lambda shard, *where: self.store.read_part(shards[shard], *where),
        ).resident_if_it_fits()


@dataclass(frozen=True)
class StageContext:
    """The argument of `Stage.build`. Images and labels come from the input called `data`."""

    cache: WorkerCache
    compute: Compute
    digests: dict[str, str]
    """The digest of each input, by name."""
    progress: Progress
    """Call it with the work done and the work in all, to show progress."""
    should_continue: ShouldContinue
    checkpoints: Checkpoints
    shards: ShardWriter

    @property
    def device(self) -> torch.device:
        return self.compute.device

    @property
    def pixels(self) -> Pixels:
        """All images of the data set, as bytes (N, H, W, 3)."""
        return self.cache.pixels(self.digests["data"])

    def tensors(self, name: str) -> Tensors:
        """Return the tensors of an input, on the device. They are a copy, which the stage may change.

        Args:
            name: The name under which the trial passed the input.
        """
        return self.cache.load(self.digests[name])

    def shared_tensors(self, name: str) -> Tensors:
        """Like `tensors`, but cached for the worker's next stages, so they must not be changed."""
        return (self.cache.data if name == "data" else self.cache.file)(self.digests[name])

    def sharded_tensors(self, name: str) -> Iterator[Tensors]:
        """Yield the shards of an input. A small file is its own single shard."""
        stored = self.shared_tensors(name)
        return map(self.cache.load, shard_digests(stored[SHARDS])) if SHARDS in stored else iter([stored])

    def rows(self, split: str) -> Tensor:
        """Return the rows of a split. An input called `splits` replaces the data's own, as in a fold."""
        resplit = self.shared_tensors("splits") if "splits" in self.digests else {}
        return (self.shared_tensors("data") | resplit)[split]

    def labels(self, split: str) -> Tensor:
        """Return the class index of each image of a split.

        Args:
            split: `fit`, `held_out`, `validation` or `test`.
        """
        return self.shared_tensors("data")["labels"][self.rows(split)]

    def images(self, split: str, batch_size: int = 256) -> Iterator[Tensor]:
        """Yield a split's images in the order of its labels, as float batches (N, 3, H, W) from 0 to 1.

        Args:
            split: `fit`, `held_out`, `validation` or `test`.
            batch_size: The most images in one batch.
        """
        for batch in batches_of(self.pixels, self.rows(split), batch_size):
            yield batch.permute(0, 3, 1, 2).contiguous() / 255
