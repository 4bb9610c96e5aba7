"""The data stage. It runs in the driver, so that bad data is refused before anything else starts."""

import time
from dataclasses import dataclass, replace
from functools import cached_property
from typing import Any, Literal

import numpy as np
import safetensors.numpy

from hdcnn_core.data.group_splits import count_groups
from hdcnn_core.data.prepare import (
    Options,
    Prepared,
    choose_classes,
    choose_rows,
    prepare_subset,
    subset_digest,
)
from hdcnn_core.data.source import Source
from hdcnn_core.data.splits import SPLITS
from sweeps.config.last_run import last_run
from sweeps.config.recipes import stored_recipes
from sweeps.config.settings import Data
from sweeps.config.sweep import Sweep
from sweeps.engine.home import Home
from sweeps.engine.shards import DraftShardWriter
from sweeps.engine.stage import Stage
from sweeps.engine.store import Artifact, Request, Store
from sweeps.sources.downloads import opened
from sweeps.sources.old_data import has_same_images

GROUPS = "groups"
"""The part of a data stage that numbers each image's group, if the source has groups."""


class DataStage(Stage):
    """The decoded images and their splits. `Subset` builds it, since its source is outside the store."""

    name = "data"

    source_digest: str
    classes: tuple[int, ...]
    per_class: int | None
    size: int | None
    group: str | Literal[False] | None = None
    resize: Literal["crop", "whole"] | None = "crop"
    data_version: int = 1


@dataclass(frozen=True)
class Subset:
    """A data set whose classes are known, and whose images have not been read."""

    data: Data
    source: Source
    classes: tuple[int, ...]
    last_used: tuple[Artifact, ...] = ()
    """The data stages of the sweep's last run."""

    @property
    def names(self) -> list[str]:
        return [self.source.classes[index] for index in self.classes]

    @property
    def options(self) -> Options:
        return Options(**self.data.model_dump(exclude={"source", "classes"}))

    @cached_property
    def stage(self) -> DataStage:
        return DataStage(
            source_digest=subset_digest(self.source, self.classes, self.options),
            classes=self.classes,
            data_version=self.data.version,
            **self.data.model_dump(include={"per_class", "size", "group", "resize"}),
        )

    def request(self) -> Request:
        return Request(self.stage)

    def prepared(self, store: Store) -> tuple[Artifact, bool]:
        """Return the stage, and whether they had to be built."""
        if stored := self.stored(store):
            return self._with_groups(stored, store), False
        shards = DraftShardWriter(store)
        try:
            artifact, content = self.build(shards)
            shards.commit()
        finally:
            shards.clear()
        return self._with_groups(store.publish(artifact, content), store), True

    def stored(self, store: Store) -> Artifact | None:
        """Return the stage if it is stored. One that was keyed by file names is pinned under today's key."""
        request = self.request()
        pin = f"{request.key}.json"
        # Before any other sweep's, which may hold the same images in another order.
        if self.data.version == 1 and not store.pins.size(pin) and (old := self._stored_by_names(store)):
            store.pins.save(
                pin, pinned := request.artifact(**old.model_dump(exclude={"key", "spec", "inputs"}))
            )
            return pinned
        return store.find(request.key)

    def build(self, shards: DraftShardWriter) -> tuple[Artifact, bytes]:
        """Decode the images, and return the stage's manifest and file."""
        started = time.perf_counter()
        prepared = prepare_subset(self.source, self.classes, shards, self.options)
        artifact = self.request().artifact(
            result=self._result(prepared),
            images=len(prepared.arrays["labels"]),
            seconds=time.perf_counter() - started,
            parts=shards.parts(),
        )
        return artifact, safetensors.numpy.save(prepared.arrays | shards.listing())

    def _with_groups(self, stage: Artifact, store: Store) -> Artifact:
        """Add each image's group as a part, which changes no digest, and pin the stage with it."""
        if GROUPS in stage.parts or not (groups := self.source.groups(self.data.group)):
            return stage
        names = [
            f"group {groups[split][row]}" if split in groups else f"{split} {row}"
            for split, rows in choose_rows(self.source, self.classes, self.options).items()
            for row in rows
        ]
        numbers = {name: number for number, name in enumerate(dict.fromkeys(names))}
        part = store.write(safetensors.numpy.save({GROUPS: np.array([numbers[name] for name in names])}))
        stage = stage.model_copy(update={"parts": stage.parts | {GROUPS: part}})
        store.pins.save(f"{stage.key}.json", stage)
        return stage

    def _result(self, prepared: Prepared) -> dict[str, Any]:
        arrays, fitting, pairs, sketch = prepared
        names, group = self.names, self.data.group
        choices = {
            "whole": fitting.whole,
            "levels": fitting.levels and list(fitting.levels),
            "mirrored_pairs": {flip: [names[label] for label in pair] for flip, pair in pairs.items()},
        }
        return {
            "classes": names,
            "splits": {split: len(arrays[split]) for split in SPLITS},
            "mirror": self.source.mirror and "horizontal" not in pairs,
            "size": "{}×{}".format(*fitting.size),
            "sketch": sketch,
            **{name: choice for name, choice in choices.items() if choice},
            **(count_groups(self.source.groups(group)) if group else {}),
        }

    def _stored_by_names(self, store: Store) -> Artifact | None:
        def with_digest(digest: str) -> str:
            return Request(self.stage.model_copy(update={"source_digest": digest})).key

        by_stamps = with_digest(self.source.stamp_digest())
        for last in self.last_used:
            if (
                "data_version" not in last.spec
                and last.key == with_digest(last.spec["source_digest"]) != by_stamps
                and (found := store.find(last.key))
                and has_same_images(found, store, self.source, self.classes, self.options)
            ):
                return found
        return store.find(by_stamps)


def open_subsets(sweep: Sweep, home: Home) -> list[Subset]:
    """Open and check each of the sweep's data sets, without reading its images."""
    sweep_folder = home.sweep_folder(sweep.name)
    sweep = replace(sweep, recipes=stored_recipes(sweep_folder) or sweep.recipes)
    last_used = tuple(artifact for _, artifact in last.data) if (last := last_run(sweep_folder)) else ()
    sections = sweep.data_sets()
    sources = {
        key: opened(key[0], home, key[1]) for key in dict.fromkeys((d.source, d.group) for d in sections)
    }
    subsets = [
        Subset(data, source, tuple(choose_classes(source.classes, data.classes)), last_used)
        for data in sections
        for source in [sources[data.source, data.group]]
    ]
    sweep.study.check_data(sweep, subsets)
    return subsets
