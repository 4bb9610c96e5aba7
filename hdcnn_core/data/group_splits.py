"""Makes splits that keep each group of images, such as a patient's, together."""

from collections import Counter
from collections.abc import Mapping, Sequence

import numpy as np

from hdcnn_core.data.source import Indices
from hdcnn_core.errors import InputError


def split_by_group(
    copies: Mapping[bytes, list[int]], labels: Indices, groups: Sequence[str], shares: Mapping[str, float]
) -> dict[str, list[int]]:
    """Return the rows of each split in `shares`, whose first is `fit`.

    `copies` has the rows of each distinct image. Groups with the rarest classes are assigned first. Each goes
    to a split that lacks its rarest class, or else to the one that is least full in its classes. `fit` gets
    every class; another split may miss one.
    """
    units = [(rows, Counter(labels[rows].tolist())) for rows in _merged_groups(copies, groups)]
    if len(units) < len(shares):
        raise InputError(
            f"data.group: the training images fall into {len(units)} group(s), and {len(shares)} splits need "
            "one each; give finer groups"
        )
    totals = Counter(labels[[row for rows, _ in units for row in rows]].tolist())
    left = Counter(label for _, counts in units for label in counts)
    rarity = dict(left)
    splits: dict[str, list[int]] = {split: [] for split in shares}
    have = {split: Counter[int]() for split in shares}
    for assigned, (rows, counts) in enumerate(
        sorted(units, key=lambda unit: min(map(rarity.__getitem__, unit[1])))
    ):
        rarest = min(counts, key=lambda label: (rarity[label], label))
        fullness = {
            split: sum(n / totals[c] * (have[split][c] + n / 2) / totals[c] for c, n in counts.items())
            / share
            for split, share in shares.items()
        }
        empty = [split for split in shares if not splits[split]]
        lacking = [split for split in shares if not have[split][rarest]]
        if any(left[label] == 1 and not have["fit"][label] for label in counts):
            chosen = "fit"
        elif len(units) - assigned <= len(empty):
            chosen = empty[0]
        else:
            chosen = min(lacking or shares, key=fullness.__getitem__)
        splits[chosen] += rows
        have[chosen].update(counts)
        left.subtract(counts.keys())
    for split in (split for split, rows in splits.items() if not rows):
        raise InputError(
            f"data.group: fit needs nearly every group to have all classes, so none is left for {split}; "
            "give finer groups, or leave the rarest classes out with data.classes"
        )
    return splits


def count_groups(groups: Mapping[str, Sequence[str]] | None) -> dict[str, int | None]:
    """Return the number of a source's groups, and of those that lie in several of its own splits."""
    splits = Counter(name for names in (groups or {}).values() for name in set(names))
    return {
        "groups": len(splits) or None,
        "groups_across_splits": sum(count > 1 for count in splits.values()),
    }


def _merged_groups(copies: Mapping[bytes, list[int]], groups: Sequence[str]) -> list[list[int]]:
    """Merge groups that share an image, and return their rows. Hashes, not file names, give the order."""
    from scipy.cluster.hierarchy import DisjointSet

    joined = DisjointSet(np.unique([groups[row] for rows in copies.values() for row in rows]).tolist())
    for first, *others in copies.values():
        for row in others:
            joined.merge(groups[first], groups[row])
    units: dict[str, list[int]] = {}
    for _, rows in sorted(copies.items()):
        units.setdefault(joined[groups[rows[0]]], []).extend(rows)
    return list(units.values())
