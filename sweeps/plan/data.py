"""A data stage as it is stored, or else as the source's labels and a few of its images say it will be."""

import math
import time
from collections.abc import Iterator
from dataclasses import dataclass

import numpy as np

from hdcnn_core.data.prepare import prepare
from hdcnn_core.data.source import OWN_SPLITS, Indices, Picture, Source
from hdcnn_core.data.splits import make_splits
from sweeps.dotted import fingerprint
from sweeps.stages.data import Subset
from sweeps.stages.shelf import Shelf
from sweeps.store import Artifact, Request, Store

SAMPLE_IMAGES = (16, 1024)
"""The least and the most that are decoded."""
SAMPLE_SECONDS = 0.5


@dataclass(frozen=True)
class Outline:
    request: Request
    artifact: Artifact
    stored: bool
    shape: tuple[int, int]
    """Height and width."""
    trained: tuple[int, ...]
    """For each class, its images in the fit and held-out splits."""

    def count(self, *splits: str) -> int:
        return sum(self.artifact.result["splits"][split] for split in splits)


def outline(subset: Subset, store: Store) -> Outline:
    """`store` is a dry one."""
    source, request = subset.source, subset.request()
    labels, splits = _splits(subset)
    trained = tuple(np.bincount(labels[np.concatenate([splits["fit"], splits["held_out"]])]).tolist())
    if (stored := store.find(request.key)) and "size" in stored.result:
        width, height = map(int, stored.result["size"].split("×"))
        return Outline(request, stored, True, (height, width), trained)
    shape, pace = _sampled(subset, store)
    expected = request.artifact(
        digest=fingerprint(request.key),
        size=len(labels) * (3 * math.prod(shape) + 16),  # each image has a label, and a row in a split
        seconds=len(labels) * pace,
        images=len(labels),
        result={
            "classes": subset.names,
            "splits": {split: len(rows) for split, rows in splits.items()},
            "mirror": source.mirror,
        },
    )
    return Outline(request, stored or expected, bool(stored), shape, trained)


def _splits(subset: Subset) -> tuple[Indices, dict[str, Indices]]:
    """The labels, and each split's rows, as if no two images were alike."""
    found, source, parts = subset.source.labels(), subset.source, {}
    for split in filter(found.__contains__, OWN_SPLITS):
        counts = np.bincount(found[split], minlength=len(source.classes))[list(subset.classes)]
        most = subset.data.per_class if split == "train" else None
        parts[split] = np.arange(len(counts)).repeat(counts.clip(0, most))
    labels = np.concatenate(list(parts.values()))
    ends = np.cumsum([len(part) for part in parts.values()])
    given = dict(zip(parts, np.split(np.arange(len(labels)), ends[:-1]), strict=True))
    return labels, make_splits([row.to_bytes(4) for row in range(len(labels))], labels, subset.names, given)


def _sampled(subset: Subset, store: Store) -> tuple[tuple[int, int], float]:
    """The images' shape once they are prepared, and the seconds that each takes."""
    rows = np.flatnonzero(np.isin(subset.source.labels()["train"], subset.classes))
    count, most = SAMPLE_IMAGES
    while True:
        started, sample = time.perf_counter(), _Sample(subset.source, rows[:count])
        arrays = prepare(sample, [0], Shelf(store), size=subset.data.size)
        seconds = time.perf_counter() - started
        if seconds > SAMPLE_SECONDS or count >= min(most, len(rows)):
            _, height, width, _ = arrays["shape"] if "shape" in arrays else arrays["images"].shape
            return (int(height), int(width)), seconds / len(sample.rows)
        count *= 4


class _Sample(Source):
    """Some training images, as one class. They are neighbours, since some formats are read in blocks."""

    def __init__(self, source: Source, rows: Indices) -> None:
        self.classes, self.rows, self._source = ["sample"], rows, source

    def digest(self) -> str:
        return self._source.digest()

    def labels(self) -> dict[str, Indices]:
        return {"train": np.zeros_like(self.rows)}

    def pictures(self, split: str, rows: Indices) -> Iterator[Picture]:
        return self._source.pictures(split, self.rows[rows])
