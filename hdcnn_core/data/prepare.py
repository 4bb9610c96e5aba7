"""Takes a subset of a source, decodes it once and splits it."""

import contextlib
import statistics
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hdcnn_core.data.decoding import each_image
from hdcnn_core.data.images import fitted
from hdcnn_core.data.shards import Arrays, Shelf, kept
from hdcnn_core.data.source import OWN_SPLITS, Group, Indices, Source
from hdcnn_core.data.splits import carved, check_counts, make_splits
from hdcnn_core.errors import InputError, suggestion

MAX_SIDE = 1024
USUAL_SIDE = 224
"""Images of mixed sizes, or over `MAX_SIDE`, are scaled to their median shorter side, but at most to this."""
SAMPLED = 64


def choose_classes(available: list[str], wanted: int | Sequence[str] | None) -> list[int]:
    """Indices of the first `wanted` classes, or of the named ones, in the source's order."""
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


def prepare(
    source: Source,
    classes: Sequence[int],
    shelf: Shelf,
    per_class: int | None = None,
    size: int | None = None,
    group: Group = None,
) -> Arrays:
    """The images as `kept` gives them, their `labels` (N), and the rows of each of the four splits."""
    labels, groups = source.labels(), source.groups(group)
    rows = {split: np.flatnonzero(np.isin(labels[split], classes)) for split in labels}
    if per_class is not None:
        rows["train"] = _thin(rows["train"], labels["train"], per_class)
    if not len(rows["train"]):
        raise InputError("data.classes: these classes have no training image; choose others")
    rows = {split: rows[split] for split in OWN_SPLITS if split in rows}

    renumbered = np.searchsorted(classes, np.concatenate([labels[split][rows[split]] for split in rows]))
    ends = np.cumsum([len(part) for part in rows.values()])
    given = dict(zip(rows, np.split(np.arange(len(renumbered)), ends[:-1]), strict=True))
    names = [source.classes[index] for index in classes]
    check_counts(np.bincount(renumbered[given["train"]], minlength=len(names)).tolist(), names, carved(rows))
    images, hashes = _decode(source, rows, size, shelf)
    splits = make_splits(
        hashes, renumbered, names, given, [groups["train"][row] for row in rows["train"]] if groups else None
    )
    return {**images, "labels": renumbered, **splits}


def _thin(rows: Indices, labels: Indices, per_class: int) -> Indices:
    """At most `per_class` rows of each class. A smaller choice is part of every larger one."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    by_class = shuffled[labels[shuffled].argsort(kind="stable")]
    place = np.arange(len(labels)) - np.searchsorted(labels[by_class], labels[by_class])
    return np.intersect1d(by_class[place < per_class], rows)


class _Mixed(Exception):
    """An image has another size than those that were sampled."""


def _decode(
    source: Source, rows: dict[str, Indices], size: int | None, shelf: Shelf
) -> tuple[Arrays, list[bytes]]:
    def decode_at(wanted: tuple[int, int], scale: bool) -> tuple[Arrays, list[bytes]]:
        def pixels(image: Image.Image) -> NDArray[np.uint8]:
            if image.size != wanted and not scale:
                raise _Mixed
            return fitted(image, wanted)

        pictures = (picture for split in rows for picture in source.pictures(split, rows[split]))
        return kept(each_image(pictures, pixels), (sum(map(len, rows.values())), *wanted[::-1], 3), shelf)

    if not size:
        sample = source.pictures("train", rows["train"][:: -(-len(rows["train"]) // SAMPLED)])
        sizes = list(each_image(sample, lambda image: image.size, strict=False)) or [(1, 1)]
        if len(set(sizes)) == 1 and min(sizes[0]) <= MAX_SIDE:
            with contextlib.suppress(_Mixed):
                return decode_at(sizes[0], scale=False)
        size = min(USUAL_SIDE, statistics.median_low(map(min, sizes)))
    return decode_at((size, size), scale=True)
