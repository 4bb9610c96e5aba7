"""The data stage. It runs in the driver, so that bad data is refused before anything else starts."""

import time
from dataclasses import dataclass

import safetensors.numpy

from hdcnn_core.data.grouped import count_groups
from hdcnn_core.data.prepare import choose_classes, prepare
from hdcnn_core.data.source import Source
from hdcnn_core.data.splits import SPLITS
from hdcnn_core.errors import InputError
from sweeps.downloads import opened
from sweeps.given_groups import check_groups
from sweeps.home import Home
from sweeps.settings import Data
from sweeps.space import HEAD, Heads
from sweeps.stages.shelf import Shelf
from sweeps.stages.specs import DataSpec
from sweeps.store import Artifact, Request, Store
from sweeps.sweep import Sweep


@dataclass(frozen=True)
class Subset:
    """A data set whose classes are known, and whose images have not been read."""

    data: Data
    source: Source
    classes: tuple[int, ...]

    @property
    def names(self) -> list[str]:
        return [self.source.classes[index] for index in self.classes]

    def request(self) -> Request:
        options = self.data.model_dump(include={"per_class", "size", "group"})
        return Request(DataSpec(source_digest=self.source.digest(), classes=self.classes, **options))

    def prepared(self, store: Store) -> tuple[Artifact, bool]:
        """The stored splits, and whether they had to be built."""
        per_class, size, group, request = self.data.per_class, self.data.size, self.data.group, self.request()
        if stored := store.find(request.key):
            return stored, False
        started = time.perf_counter()
        shelf = Shelf(store)
        try:
            arrays = prepare(self.source, self.classes, shelf, per_class, size, group) | shelf.listing()
        except BaseException:
            shelf.clear()
            raise
        result = {
            "classes": self.names,
            "splits": {split: len(arrays[split]) for split in SPLITS},
            "mirror": self.source.mirror,
            "size": "{2}×{1}".format(*arrays["shape"] if shelf.files else arrays["images"].shape),
            **(count_groups(self.source.groups(group)) if group else {}),
        }
        seconds = time.perf_counter() - started
        artifact = request.artifact(
            result=result, images=len(arrays["labels"]), seconds=seconds, parts=shelf.parts()
        )
        return store.publish(artifact, safetensors.numpy.save(arrays)), True


def open_subsets(sweep: Sweep, home: Home) -> list[Subset]:
    """A K that no data set can serve is a mistake; one that only some can serve is infeasible elsewhere."""
    sections = sweep.data_sets()
    sources = {
        key: opened(key[0], home, key[1]) for key in dict.fromkeys((d.source, d.group) for d in sections)
    }
    subsets = [
        Subset(data, source, tuple(choose_classes(source.classes, data.classes)))
        for data in sections
        for source in [sources[data.source, data.group]]
    ]
    classes = max(len(subset.classes) for subset in subsets)
    if isinstance(sweep.space.dimensions.get(HEAD), Heads) and sweep.search.max_width < classes:
        raise InputError(
            f"search.max_width: {sweep.search.max_width} is below the {classes} classes of the data, "
            f"where the widths start; use {classes} or more, or list the heads in space.{HEAD}"
        )
    known = [name for subset in subsets for name in subset.source.classes]
    for hierarchy in filter(None, (settings.hierarchy for settings in sweep.extremes("hierarchy"))):
        if not hierarchy.groups and classes < hierarchy.K:
            raise InputError(
                f"hierarchy.K: {hierarchy.K} is above the {classes} classes of the data; "
                f"use {classes} or less"
            )
        for subset in subsets:
            check_groups(hierarchy, subset.names, known)
    return subsets
