"""Makes fit, held-out, validation and test splits that share no image."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence

import numpy as np

from hdcnn_core.data.group_splits import split_by_group
from hdcnn_core.data.source import Indices
from hdcnn_core.errors import InputError

SPLITS = ("fit", "held_out", "validation", "test")
SPLIT_FRACTION = 0.1
"""The fraction of each class's training images that goes to each missing split."""

Copies = dict[bytes, list[int]]
"""The rows of each distinct image, by its hash."""


def make_splits(
    hashes: Sequence[bytes],
    labels: Indices,
    classes: Sequence[str],
    given: Mapping[str, Indices],
    groups: Sequence[str] | None = None,
) -> dict[str, Indices]:
    """Return the rows of the four splits, from those of a source's `train`, `validation` and `test`.

    An image that is in several of the source's splits stays only in the last. `groups` has the group of each
    row of `train`; those rows come first.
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
        shares = {"fit": 1 - SPLIT_FRACTION * len(wanted)} | dict.fromkeys(wanted, SPLIT_FRACTION)
        splits |= split_by_group(train, labels, groups, shares)
    else:
        splits |= _stratified_split(by_class, wanted)
    return {split: np.array(splits[split], np.int64) for split in SPLITS}


def missing_splits(own: Collection[str]) -> list[str]:
    """Return the splits to take from train, given the source's own. A lone extra split serves as test."""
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
    """Return each class's distinct images. Identical images stay together, even if their labels differ.

    They are ordered by hash, which is as good as random and does not depend on the order of the rows.
    """
    by_class: list[list[list[int]]] = [[] for _ in range(classes)]
    for _, rows in sorted(train.items()):
        by_class[labels[rows].min()].append(rows)
    return by_class


def _stratified_split(by_class: list[list[list[int]]], wanted: list[str]) -> dict[str, list[int]]:
    """Return the rows of each `wanted` split, stratified by class, and of `fit`, which keeps the rest."""
    splits: dict[str, list[int]] = {name: [] for name in ("fit", *wanted)}
    for distinct in by_class:
        share = max(1, round(SPLIT_FRACTION * len(distinct)))
        for position, rows in enumerate(distinct):
            turn = position // share
            splits[wanted[turn] if turn < len(wanted) else "fit"] += rows
    return splits
