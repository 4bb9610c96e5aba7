"""Reads what a sweep's stages stored."""

from collections.abc import Hashable, Iterable, Iterator
from concurrent.futures import ThreadPoolExecutor
from functools import cache, lru_cache
from typing import Any

import safetensors.numpy
from numpy.typing import NDArray

from hdcnn_core.data.shards import Arrays
from hdcnn_core.errors import InputError
from sweeps.engine.metric import SPLIT_NAMES
from sweeps.engine.shards import SHARDS, shard_digests
from sweeps.engine.store import Artifact, Store
from sweeps.results.records import Trial
from sweeps.sources.prepared import Sources

READERS = 16
"""On S3, each manifest is a round trip."""


class MissingOutputError(Exception):
    """A stored file is gone or damaged. The reader does without what it held."""


class StoredOutputs:
    def __init__(self, store: Store, sources: Sources) -> None:
        self.store, self._sources = store, sources
        self.data_arrays = lru_cache(maxsize=2)(self.arrays)
        self._labels = cache(self._read_labels)
        self.refresh()

    def refresh(self) -> None:
        """Forget all that is known by a stage's key. What is known by its content stays."""
        self.is_whole = True
        """Whether all that was asked for has been found."""
        self.base_errors: dict[Hashable, float | None] = {}
        """The errors of base nets that no record has, as far as they have been counted."""
        self._find = cache(self._sound)

    def data(self, trial: Trial) -> Artifact:
        return self._sources.data[trial.settings.data]

    def stage(self, key: str) -> Artifact:
        if not (found := self._find(key)):
            raise self.missing()
        return found

    def stages(self, keys: Iterable[str]) -> list[Artifact]:
        """Those that are stored, which one that failed or was stopped early is not."""
        with ThreadPoolExecutor(1 if self.store.root.is_local else READERS) as threads:
            return list(filter(None, threads.map(self._find, keys)))

    def arrays(self, digest: str) -> Arrays:
        try:
            return safetensors.numpy.load(self.store.read(digest))
        except OSError as error:
            raise self.missing() from error

    def shards(self, artifact: Artifact) -> Iterator[Arrays]:
        stored = self.arrays(artifact.digest)
        return map(self.arrays, shard_digests(stored[SHARDS])) if SHARDS in stored else iter([stored])

    def labels(self, trial: Trial, split: str) -> NDArray[Any]:
        return self._labels(self.data(trial).digest)["labels"][self.rows(trial, split)]  # type: ignore[no-any-return]

    def rows(self, trial: Trial, split: str) -> NDArray[Any]:
        """Return the rows on which a trial was scored. With folds, `val` has all of them, in order."""
        folds = trial.record.outcome.keys_of("folds")[:1] if split == "val" else []
        holder = next(map(self.stage, folds), self.data(trial))
        return self._labels(holder.digest)[SPLIT_NAMES[split]]

    def missing(self) -> MissingOutputError:
        self.is_whole = False
        return MissingOutputError()

    def _sound(self, key: str) -> Artifact | None:
        try:
            return self.store.find(key)
        except InputError:  # its pin or manifest is damaged
            self.is_whole = False
            return None

    def _read_labels(self, digest: str) -> dict[str, NDArray[Any]]:
        data = self.data_arrays(digest)
        return {name: data[name] for name in data.keys() & {"labels", *SPLIT_NAMES.values()}}
