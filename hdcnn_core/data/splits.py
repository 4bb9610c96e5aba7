"""Makes fit, held-out, validation and test splits that share no image."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from hdcnn_core.data.group_splits import carve_groups
from hdcnn_core.data.source import Indices
from hdcnn_core.errors import InputError

SPLITS = ("fit", "held_out", "validation", "test")
CARVED_SHARE = 0.1
"""The part of each class's training images that goes to each split that has to be carved."""

Copies = dict[bytes, list[int]]
"""The rows of each distinct image, by its hash."""


def make_splits(
    hashes: Sequence[bytes],
    labels: Indices,
    classes: Sequence[str],
    given: Mapping[str, Indices],
    groups: Sequence[str] | None = None,
) -> dict[str, Indices]:
    """The rows of the four splits, from those of a source's `train` and any `validation` and `test`.

    An image that the source has in several splits stays in only the last of them. `groups` has one for
    each row of `train`, which come first.
    """
    seen: set[bytes] = set()
    own: dict[str, Copies] = {}
    for split in ("test", "validation", "train"):
        for row in given.get(split, ()):
            if (digest := hashes[row]) not in seen:
                own.setdefault(split, defaultdict(list))[digest].append(int(row))
        seen.update(own.get(split, ()))
    train = own.pop("train", {})
    if set(own) == {"validation"}:
        own = {"test": own["validation"]}
    splits = {split: [row for rows in copies.values() for row in rows] for split, copies in own.items()}
    wanted, by_class = missing_splits(own), _by_class(train, labels, len(classes))
    check_counts(list(map(len, by_class)), classes, wanted)
    if groups:
        shares = {"fit": 1 - CARVED_SHARE * len(wanted)} | dict.fromkeys(wanted, CARVED_SHARE)
        splits |= carve_groups(train, labels, groups, shares)
    else:
        splits |= _carve(by_class, wanted)
    return {split: np.array(splits[split], np.int64) for split in SPLITS}


def missing_splits(own: Collection[str]) -> list[str]:
    """The splits that a source with these of its own needs carved. Where it has just one, that is test."""
    return ["test", "validation", "held_out"][len({*own} - {"train"}) :]


def check_counts(counts: Sequence[int], classes: Sequence[str], wanted: Sequence[str]) -> None:
    remedy = f"needs {1 + len(wanted)}; add images, raise data.per_class, or leave it out with data.classes"
    if faults := [
        f"data: class {name!r} has {count} distinct image(s) in train alone, and {remedy}"
        for name, count in zip(classes, counts, strict=True)
        if count <= len(wanted)
    ]:
        raise InputError("\n".join(faults))


def _by_class(train: Copies, labels: Indices, classes: int) -> list[list[list[int]]]:
    """Each class's distinct images. Identical ones move as one, even where their labels differ.

    They are in the order of their hashes: as good as random, and the same however the rows are ordered.
    """
    by_class: list[list[list[int]]] = [[] for _ in range(classes)]
    for _, rows in sorted(train.items()):
        by_class[labels[rows].min()].append(rows)
    return by_class


def _carve(by_class: list[list[list[int]]], wanted: list[str]) -> dict[str, list[int]]:
    """Rows of each `wanted` split, stratified by class, and of `fit`, which keeps the rest."""
    splits: dict[str, list[int]] = {name: [] for name in ("fit", *wanted)}
    for distinct in by_class:
        share = max(1, round(CARVED_SHARE * len(distinct)))
        for position, rows in enumerate(distinct):
            turn = position // share
            splits[wanted[turn] if turn < len(wanted) else "fit"] += rows
    return splits
