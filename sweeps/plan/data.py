"""A data stage as it is stored, or else as the source's labels and a few of its images say it will be."""

import itertools
import time

import numpy as np

from hdcnn_core.data.choose_transform import choose_transform
from hdcnn_core.data.images.parallel import map_images
from hdcnn_core.data.images.transform import ImageTransform
from hdcnn_core.data.prepare import choose_rows, positions
from hdcnn_core.data.source import Indices
from hdcnn_core.data.splits import make_splits
from sweeps.dotted import fingerprint
from sweeps.engine.estimate import DataSummary
from sweeps.engine.shards import DraftShardWriter
from sweeps.engine.store import Artifact, File, Request, Store
from sweeps.sources.data import Subset

SAMPLE_IMAGES = (16, 1024)
"""The least and the most that are decoded."""
SAMPLE_SECONDS = 0.5


def summarize_data(subset: Subset, store: Store) -> tuple[DataSummary, bool]:
    """Return the summary, and whether the data is stored. `store` belongs to a `dry_home`."""
    source, request = subset.source, subset.request()
    rows = choose_rows(source, subset.classes, subset.options)
    labels, splits = _splits(subset, rows)
    trained = tuple(np.bincount(labels[np.concatenate([splits["fit"], splits["held_out"]])]).tolist())
    stored = subset.stored(store) or _stored_with_other_options(subset, store)
    if stored and "size" in stored.result:
        width, height = map(int, stored.result["size"].split("×"))
        return DataSummary(stored, (height, width), trained), True
    fitting, pace = _sampled(subset, rows["train"])
    expected = request.artifact(
        digest=fingerprint(request.key),
        size=len(labels) * (fitting.bytes + 16),  # each image has a label, and a row in a split
        seconds=len(labels) * pace,
        images=len(labels),
        result={
            "classes": subset.names,
            "splits": {split: len(some) for split, some in splits.items()},
            "mirror": source.mirror,
            "size": "{}×{}".format(*fitting.size),
            "whole": fitting.whole,
        },
    )
    return DataSummary(stored or expected, fitting.size[::-1], trained), bool(stored)


def _stored_with_other_options(subset: Subset, store: Store) -> Artifact | None:
    """Return the stage if another release or recipe has stored the very file that a run would build.

    All that was trained on that file serves. Only decoding every image can tell.
    """
    digests = {subset.stage.source_digest, subset.source.stamp_digest()}
    specs = (
        subset.stage.model_copy(update={"source_digest": digest, "resize": resize, "data_version": version})
        for digest, resize, version in itertools.product(digests, ("crop", "whole", None), (1, 2))
    )
    if others := {found.digest for spec in specs if (found := store.find(Request(spec).key))}:
        artifact, content = subset.build(DraftShardWriter(store))
        if (file := File.of(content)).digest in others:
            return artifact.model_copy(update=dict(file))
    return None


def _splits(subset: Subset, rows: dict[str, Indices]) -> tuple[Indices, dict[str, Indices]]:
    """Return the labels, and each split's rows, as if no two images were alike."""
    found = subset.source.labels()
    labels = np.searchsorted(subset.classes, np.concatenate([found[split][rows[split]] for split in rows]))
    hashes = [row.to_bytes(4) for row in range(len(labels))]
    return labels, make_splits(hashes, labels, subset.names, positions(rows))


def _sampled(subset: Subset, rows: Indices) -> tuple[ImageTransform, float]:
    """Return how the images will be prepared, and the seconds that each takes."""
    data, (count, most) = subset.data, SAMPLE_IMAGES
    scaled, unscaled = choose_transform(subset.source, rows, data.size, data.resize, data.version)
    fitting = unscaled or scaled
    while True:  # on neighbouring rows, since some formats are read in blocks
        started, pictures = time.perf_counter(), subset.source.pictures("train", rows[:count])
        done = sum(1 for _ in map_images(pictures, fitting.pixels, result_bytes=fitting.bytes))
        seconds = time.perf_counter() - started
        if seconds > SAMPLE_SECONDS or count >= min(most, len(rows)):
            return fitting, seconds / done
        count *= 4
