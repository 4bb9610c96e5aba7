"""Takes a subset of a source, decodes it once and splits it."""

from collections.abc import Sequence
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import ImageOps

from hdcnn_core.data.source import Indices, Source
from hdcnn_core.data.splits import make_splits
from hdcnn_core.errors import InputError, suggestion

MAX_BYTES = 4 * 2**30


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
    source: Source, classes: Sequence[int], per_class: int | None = None, size: int | None = None
) -> dict[str, NDArray[Any]]:
    """`images` (N, H, W, 3) as bytes, `labels` (N), and the rows of each of the four splits."""
    labels = source.labels()
    rows = {split: np.flatnonzero(np.isin(labels[split], classes)) for split in labels}
    if per_class is not None:
        rows["train"] = _thin(rows["train"], labels["train"], per_class)
    if not len(rows["train"]):
        raise InputError("data.classes: these classes have no training image; choose others")
    rows = {split: rows[split] for split in ("train", "validation", "test") if split in rows}

    images = _decode(source, rows, size)
    renumbered = np.searchsorted(classes, np.concatenate([labels[split][rows[split]] for split in rows]))
    ends = np.cumsum([len(part) for part in rows.values()])
    given = dict(zip(rows, np.split(np.arange(len(images)), ends[:-1]), strict=True))
    splits = make_splits(images, renumbered, [source.classes[index] for index in classes], given)
    return {"images": images, "labels": renumbered, **splits}


def _thin(rows: Indices, labels: Indices, per_class: int) -> Indices:
    """At most `per_class` rows of each class. A smaller choice is part of every larger one."""
    shuffled = np.random.default_rng(0).permutation(len(labels))
    kept = [shuffled[labels[shuffled] == label][:per_class] for label in np.unique(labels[rows])]
    return np.sort(np.concatenate([rows[:0], *kept]))


def _decode(source: Source, rows: dict[str, Indices], size: int | None) -> NDArray[np.uint8]:
    count = sum(map(len, rows.values()))
    width, height = (size, size) if size else next(source.images("train", rows["train"][:1])).size
    if (needed := count * height * width * 3) > MAX_BYTES:
        raise InputError(
            f"data: {count} images of {width}×{height} take {needed / 2**30:.1f} GiB, and the limit is "
            f"{MAX_BYTES / 2**30:.0f}; lower data.size, data.classes or data.per_class"
        )
    images = np.empty((count, height, width, 3), np.uint8)
    stream = (image for split in rows for image in source.images(split, rows[split]))
    for slot, image in zip(images, stream, strict=True):
        if image.size != (width, height):
            if size is None:
                raise InputError(
                    f"data.size: the images differ in size ({width}×{height}, {image.width}×{image.height}); "
                    "set data.size to the side that all should be scaled to"
                )
            image = ImageOps.fit(image, (size, size))
        slot[:] = np.asarray(image)
    return images
