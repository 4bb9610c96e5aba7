"""Carves fit, held-out, validation and test splits that share no image."""

import hashlib
from collections import defaultdict
from collections.abc import Sequence

import numpy as np
from numpy.typing import NDArray

from hdcnn_core.data.source import Indices
from hdcnn_core.errors import InputError

SPLITS = ("fit", "held_out", "validation", "test")
CARVED_SHARE = 0.1
"""The part of each class's training images that goes to each split that has to be carved."""


def carve(
    images: NDArray[np.uint8], labels: Indices, classes: Sequence[str], wanted: Sequence[str]
) -> dict[str, Indices]:
    """Rows of each `wanted` split, stratified by class, and of `fit`, which keeps the rest.

    Identical images move as one, even where their labels differ. They are dealt in the order of their
    hashes: as good as random, and the same however the source's rows are ordered.
    """
    copies: dict[bytes, list[int]] = defaultdict(list)
    for row, image in enumerate(images):
        copies[hashlib.sha256(image.data).digest()].append(row)
    by_class: dict[int, list[list[int]]] = defaultdict(list)
    for _, rows in sorted(copies.items()):
        by_class[int(labels[rows].min())].append(rows)

    splits: dict[str, list[int]] = {name: [] for name in ("fit", *wanted)}
    for label, name in enumerate(classes):
        distinct = by_class[label]
        if len(distinct) < len(splits):
            raise InputError(
                f"data: class {name!r} has {len(distinct)} distinct training image(s) and needs "
                f"{len(splits)}; add images, raise data.per_class, or leave it out with data.classes"
            )
        share = max(1, round(CARVED_SHARE * len(distinct)))
        for position, rows in enumerate(distinct):
            turn = position // share
            splits[wanted[turn] if turn < len(wanted) else "fit"] += rows
    return {name: np.array(rows, np.int64) for name, rows in splits.items()}
