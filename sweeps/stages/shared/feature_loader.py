"""Opens a stage's cached features: in memory where they fit, and otherwise to be streamed from the store."""

import math
from collections import defaultdict
from collections.abc import Callable

import numpy as np
import torch

from hdcnn_core.training.features import CachedFeatures
from hdcnn_core.training.pixels import Pixels, ShardedPixels
from sweeps.engine.context import StageContext, WorkerCache
from sweeps.engine.shards import SHARDS, shard_digests
from sweeps.stages.shared.net_stage import FEATURES


def cached_features(context: StageContext) -> dict[int, CachedFeatures]:
    """Return the features among a stage's inputs, by the number of their copy."""
    parts: dict[int, list[str]] = defaultdict(list)
    for name, digest in context.digests.items():
        if name.startswith(FEATURES):
            parts[int(name.split("/")[1])].append(digest)
    cache, rows = context.cache, len(context.shared_tensors("data")["labels"])
    room = cache.features.maxsize / max(1, len(parts))  # so that one stage's copies never evict one another
    found = {}
    for number, digests in parts.items():
        found[number] = cache.features.get(key := tuple(digests)) or _opened(cache, key, rows, room)
        cache.features[key] = found[number]
    return found


def _opened(cache: WorkerCache, digests: tuple[str, ...], data_rows: int, room: float) -> CachedFeatures:
    listings = [{name: t.cpu() for name, t in cache.load(digest).items()} for digest in digests]
    shards = np.concatenate(
        [np.array(shard_digests(part[SHARDS]))[part["shard"].numpy()] for part in listings]
    )
    rows, place, check = (torch.cat([part[name] for part in listings]) for name in ("rows", "place", "check"))
    shape, device = tuple(listings[0]["shape"].tolist()), cache.compute.device
    row_bytes = 4 * math.prod(shape)

    def read(row: int, _: int, size: int, is_intact: Callable[[bytes], bool]) -> bytes:
        return cache.store.read_part(str(shards[row]), int(place[row]) * size, size, is_intact)

    content: Pixels = ShardedPixels((len(rows), row_bytes), device, 1, check.numpy(), read)
    if len(rows) * row_bytes <= room:
        content = torch.empty(len(rows), row_bytes, dtype=torch.uint8, device=device)
        names, which = np.unique(shards, return_inverse=True)
        for number, digest in enumerate(names.tolist()):
            own = torch.from_numpy(np.flatnonzero(which == number))
            shard = np.frombuffer(cache.store.read(digest), np.uint8).reshape(-1, row_bytes)
            content[own] = torch.from_numpy(shard[place[own].numpy()]).to(device)
    places = torch.full((data_rows,), len(rows)).index_put_((rows,), torch.arange(len(rows)))
    return CachedFeatures(content, shape, places.to(device))
