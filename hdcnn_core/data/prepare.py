"""Takes a subset of a source, decodes it once and splits it."""

import contextlib
import heapq
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from functools import partial
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcnn_core.data import mirroring
from hdcnn_core.data.choose_transform import Resize, choose_transform
from hdcnn_core.data.images.parallel import map_images
from hdcnn_core.data.images.transform import ImageTransform, OtherSizeError
from hdcnn_core.data.readers.file_list import FileListSource
from hdcnn_core.data.shards import Arrays, ShardWriter, store_images
from hdcnn_core.data.source import OWN_SPLITS, Group, Indices, Source
from hdcnn_core.data.splits import check_counts, make_splits, missing_splits
from hdcnn_core.errors import InputError, suggestion

SKETCH_SIZE = 64


@dataclass(frozen=True)
class Options:
    """The `data` fields of a sweep file that say how the images are read."""

    per_class: int | None = None
    size: int | None = None
    group: Group = None
    resize: Resize = None
    version: int = 2


class Prepared(NamedTuple):
    arrays: Arrays
    """The arrays from `store_images`, the `labels` (N), and the rows of each of the four splits."""
    transform: ImageTransform
    mirrored_pairs: dict[str, tuple[int, int]]
    """For each flip that turns a class into another, two such classes."""
    sketch: list[int]
    """The smallest hashes of the images. Two sketches tell how much two data sets overlap."""


def choose_classes(available: list[str], wanted: int | Sequence[str] | None) -> list[int]:
    """Return the indices of the first `wanted` classes, or of the named ones, in the source's order."""
    if wanted is None:
        chosen = list(range(len(available)))
    elif isinstance(wanted, int):
        if wanted > len(available):
            raise InputError(f"data.classes: the source has {len(available)} classes; ask for that or fewer")
        chosen = list(range(wanted))
    else:
        for name in wanted:
            if name not in available:
                raise InputError(f"data.classes: no class is called {name!r}; {suggestion(name, available)}")
        chosen = [index for index, name in enumerate(available) if name in wanted]
    if len(chosen) < 2:
        raise InputError(f"data.classes: there is {len(chosen)} class; a classifier needs two or more")
    return chosen


def prepare_subset(source: Source, classes: Sequence[int], writer: ShardWriter, options: Options) -> Prepared:
    """Decode and split the images of these classes."""
    all_labels, groups = source.labels(), source.groups(options.group)
    rows = choose_rows(source, classes, options)
    labels = np.searchsorted(classes, np.concatenate([all_labels[split][rows[split]] for split in rows]))
    given, names = positions(rows), [source.classes[index] for index in classes]
    check_counts(
        np.bincount(labels[given["train"]], minlength=len(names)).tolist(), names, missing_splits(rows)
    )
    checked = mirroring.sample(labels[given["train"]]) if options.version > 1 and source.mirror else set()
    thumbnails: dict[int, NDArray[np.uint8]] = {}

    def decoded(transform: ImageTransform, exact: bool) -> Iterator[NDArray[np.uint8]]:
        pictures = (picture for split in rows for picture in source.pictures(split, rows[split]))
        work = partial(transform.pixels, exact=exact)
        for row, pixels in enumerate(map_images(pictures, work, result_bytes=transform.bytes)):
            if row in checked:
                thumbnails[row] = mirroring.thumbnail(pixels)
            yield pixels

    def stored(transform: ImageTransform, exact: bool) -> tuple[ImageTransform, Arrays, list[bytes]]:
        return transform, *store_images(
            decoded(transform, exact), (len(labels), *transform.size[::-1], 3), writer
        )

    scaled, unscaled = choose_transform(source, rows["train"], options.size, options.resize, options.version)
    found = None
    with contextlib.suppress(OtherSizeError):
        found = stored(unscaled, exact=True) if unscaled else None
    transform, images, hashes = found or stored(scaled, exact=False)
    splits = make_splits(
        hashes, labels, names, given, [groups["train"][row] for row in rows["train"]] if groups else None
    )
    trained = sorted(checked.intersection([*splits["fit"].tolist(), *splits["held_out"].tolist()]))
    pairs = mirroring.mirrored_pairs([thumbnails[row] for row in trained], labels[trained]) if trained else {}
    return Prepared(
        {**images, "labels": labels, **splits},
        transform,
        pairs,
        [int.from_bytes(digest[:6]) for digest in heapq.nsmallest(SKETCH_SIZE, set(hashes))],
    )


def choose_rows(source: Source, classes: Sequence[int], options: Options) -> dict[str, Indices]:
    """Return the rows to take from each of the source's own splits."""
    labels = source.labels()
    rows = {split: np.flatnonzero(np.isin(labels[split], classes)) for split in OWN_SPLITS if split in labels}
    if not len(train := rows["train"]):
        raise InputError("data.classes: these classes have no training image; choose others")
    if options.per_class is None:
        return rows
    if options.version > 1 and isinstance(source, FileListSource):
        return rows | {"train": source.sample(train, options.per_class)}
    shuffled = np.random.default_rng(0).permutation(len(labels["train"]))
    return rows | {
        "train": np.intersect1d(_first_of_each(shuffled, labels["train"], options.per_class), train)
    }


def subset_digest(source: Source, classes: Sequence[int], options: Options) -> str:
    """Return the source's digest. Where each image is a file, only those of the subset are read for it."""
    if isinstance(source, FileListSource):
        return source.digest(choose_rows(source, classes, options), options.group)
    return source.digest()


def positions(rows: dict[str, Indices]) -> dict[str, Indices]:
    """Return where each split's rows lie when the splits are put end to end."""
    ends = np.cumsum([len(part) for part in rows.values()])
    return dict(zip(rows, np.split(np.arange(ends[-1]), ends[:-1]), strict=True))


def _first_of_each(rows: Indices, labels: Indices, per_class: int) -> Indices:
    """Return the first `per_class` rows of each class. A smaller choice is part of every larger one."""
    by_class = rows[labels[rows].argsort(kind="stable")]
    place = np.arange(len(rows)) - np.searchsorted(labels[by_class], labels[by_class])
    return by_class[place < per_class]
