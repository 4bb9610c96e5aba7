"""Takes a subset of a source, decodes it once and splits it."""

import contextlib
import statistics
from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from hdcnn_core.data.decoding import each_image
from hdcnn_core.data.source import OWN_SPLITS, Group, Indices, Source
from hdcnn_core.data.splits import make_splits
from hdcnn_core.errors import InputError, suggestion

MAX_BYTES = 4 * 2**30
MIXED_SIDE = 224
"""Images of different sizes are scaled to their median shorter side, or to this if that is more."""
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
    per_class: int | None = None,
    size: int | None = None,
    group: Group = None,
) -> dict[str, NDArray[Any]]:
    """`images` (N, H, W, 3) as bytes, `labels` (N), and the rows of each of the four splits."""
    labels, groups = source.labels(), source.groups(group)
    rows = {split: np.flatnonzero(np.isin(labels[split], classes)) for split in labels}
    if per_class is not None:
        rows["train"] = _thin(rows["train"], labels["train"], per_class)
    if not len(rows["train"]):
        raise InputError("data.classes: these classes have no training image; choose others")
    rows = {split: rows[split] for split in OWN_SPLITS if split in rows}

    images = _decode(source, rows, size)
    renumbered = np.searchsorted(classes, np.concatenate([labels[split][rows[split]] for split in rows]))
    ends = np.cumsum([len(part) for part in rows.values()])
    given = dict(zip(rows, np.split(np.arange(len(images)), ends[:-1]), strict=True))
    names = [source.classes[index] for index in classes]
    splits = make_splits(
        images, renumbered, names, given, [groups["train"][row] for row in rows["train"]] if groups else None
    )
    return {"images": images, "labels": renumbered, **splits}


def _thin(rows: Indices, labels: Indices, per_class: int) -> Indices:
    """At most `per_class` rows of each class. A smaller choice is part of every larger one."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    kept = [shuffled[labels[shuffled] == label][:per_class] for label in np.unique(labels[rows])]
    return np.sort(np.concatenate([rows[:0], *kept]))


class _Mixed(Exception):
    """An image has another size than those that were sampled."""


def _decode(source: Source, rows: dict[str, Indices], size: int | None) -> NDArray[np.uint8]:
    if size:
        return _decode_at(source, rows, (size, size), scale=True)
    sample = source.pictures("train", rows["train"][:: -(-len(rows["train"]) // SAMPLED)])
    sizes = list(each_image(sample, lambda image: image.size, strict=False)) or [(1, 1)]
    if len(set(sizes)) == 1:
        with contextlib.suppress(_Mixed):
            return _decode_at(source, rows, sizes[0], scale=False)
    return _decode(source, rows, min(MIXED_SIDE, statistics.median_low(map(min, sizes))))


def _decode_at(
    source: Source, rows: dict[str, Indices], size: tuple[int, int], scale: bool
) -> NDArray[np.uint8]:
    count, (width, height) = sum(map(len, rows.values())), size
    if (needed := count * height * width * 3) > MAX_BYTES:
        raise InputError(
            f"data: {count} images of {width}×{height} take {needed / 2**30:.1f} GiB, and the limit is "
            f"{MAX_BYTES / 2**30:.0f}; lower data.size, data.classes or data.per_class"
        )

    def pixels(image: Image.Image) -> NDArray[np.uint8]:
        if image.size != size and not scale:
            raise _Mixed
        return np.asarray(image if image.size == size else ImageOps.fit(image, size))

    pictures = (picture for split in rows for picture in source.pictures(split, rows[split]))
    images = np.empty((count, height, width, 3), np.uint8)
    for row, image in enumerate(each_image(pictures, pixels)):
        images[row] = image
    return images
