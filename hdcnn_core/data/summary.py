"""Reads every image of a source and summarises it, for `hdsweep data`."""

import hashlib
import json
from collections import Counter
from dataclasses import dataclass

import numpy as np
from PIL.Image import Image

from hdcnn_core.data.images import bands, depth, memory_for, rendered
from hdcnn_core.data.images.parallel import map_images
from hdcnn_core.data.source import OWN_SPLITS, Source

DEEP = 50
"""Images per class divided by classes. The FC paper's deeper sets have 500 or more, its wider 5 or less."""


@dataclass(frozen=True)
class DataSummary:
    classes: list[str]
    splits: dict[str, int]
    """The number of images in each of the source's own splits."""
    digest: str
    """A digest of the pixels, labels and class names, but not of the files' order, names or formats."""
    class_counts: dict[str, list[int]]
    images_a_class: float
    """The mean number of training images per class."""
    shape: str
    """Deeper or wider."""
    sizes: dict[str, int]
    """How many images have each of the commonest sizes."""
    copies: int
    """Images that repeat another of their own split."""
    copies_across_splits: int
    """Distinct images that are in more than one split."""
    conflicting_labels: int
    """Distinct images that have more than one label."""


def summarize(source: Source) -> DataSummary:
    labels = {split: found[split] for found in [source.labels()] for split in OWN_SPLITS if split in found}
    pictures = (p for split, some in labels.items() for p in source.pictures(split, np.arange(len(some))))
    identities = list(map_images(pictures, _identity))
    places = ((split, source.classes[label]) for split, some in labels.items() for label in some)
    rows = sorted((*place, content) for place, (_, content) in zip(places, identities, strict=True))
    in_splits = Counter(content for _, content in {(split, content) for split, _, content in rows})
    in_classes = Counter(content for _, content in {(name, content) for _, name, content in rows})
    per_class = len(labels["train"]) / len(source.classes)
    return DataSummary(
        classes=source.classes,
        splits={split: len(some) for split, some in labels.items()},
        digest=hashlib.sha256(json.dumps([sorted(source.classes), rows]).encode()).hexdigest(),
        class_counts={
            s: np.bincount(some, minlength=len(source.classes)).tolist() for s, some in labels.items()
        },
        images_a_class=per_class,
        shape="deeper" if per_class >= DEEP * len(source.classes) else "wider",
        sizes=dict(sorted(Counter(size for size, _ in identities).items(), key=lambda s: (-s[1], s[0]))[:5]),
        copies=len(rows) - in_splits.total(),
        copies_across_splits=sum(count > 1 for count in in_splits.values()),
        conflicting_labels=sum(count > 1 for count in in_classes.values()),
    )


def _identity(image: Image) -> tuple[str, str]:
    """Return the image's size, and a digest of its pixels."""
    with memory_for(image):
        low_bytes = _low_bytes(image) if depth.has_16_bits(image) else b""
        upright = rendered(image)
        size = f"{upright.width}×{upright.height}"
        total = hashlib.sha256(size.encode() + low_bytes)
        for box in bands(upright):
            total.update(upright.crop(box).convert("RGB").tobytes())
    return size, total.hexdigest()


def _low_bytes(image: Image) -> bytes:
    """Return a digest of a 16-bit image's values, or nothing if it is only an 8-bit image scaled up."""
    total, has_more = hashlib.sha256(), False
    for values in map(depth.value_reader(image), bands(image)):
        total.update(values.astype("<u2").tobytes())
        has_more |= bool((values % 256).any() and (values % 257).any())
    return total.digest() if has_more else b""
