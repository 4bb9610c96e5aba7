"""Deals a data set's training images into folds, for cross-validation."""

import warnings
from collections.abc import Sequence

import numpy as np

from hdcnn_core.data.source import Indices
from hdcnn_core.data.splits import SPLIT_FRACTION
from hdcnn_core.errors import InfeasibleError


def assign_folds(images: Sequence[bytes], labels: Indices, groups: Indices | None, folds: int) -> Indices:
    """Return each image's fold, from its hash. Folds are stratified, and split no group and no duplicates."""
    _, first, distinct = np.unique(np.array(images), return_index=True, return_inverse=True)
    if groups is None:
        _check_enough(len(first), "distinct images", folds)
        return (labels[first].argsort(kind="stable").argsort() % folds)[distinct]
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components
    from sklearn.model_selection import StratifiedGroupKFold

    links = coo_array((np.ones(len(groups)), (groups, groups[first][distinct])), (groups.max() + 1,) * 2)
    merged = connected_components(links, directed=False)[1][groups]  # groups that share an image are one
    _check_enough(len(np.unique(merged)), "groups", folds)
    _check_enough(int(np.bincount(labels).max()), "images in the largest class", folds)
    found = np.empty(len(labels), np.int64)
    with warnings.catch_warnings(action="ignore"):  # of a class with fewer images than folds
        for fold, (_, rows) in enumerate(StratifiedGroupKFold(folds).split(labels, labels, merged)):
            found[rows] = fold
    _check_enough(len(np.unique(found)), "usable groups", folds)
    return found


def held_out_of(labels: Indices) -> Indices:
    """Return the positions of a tenth of each class: at least one image, but never a class's only one."""
    by_class = np.split(labels.argsort(kind="stable"), np.bincount(labels).cumsum()[:-1])
    return np.concatenate([rows[1 :: round(1 / SPLIT_FRACTION)] for rows in by_class])


def _check_enough(count: int, what: str, folds: int) -> None:
    if count < folds:
        raise InfeasibleError(f"search.folds: {folds} is above the {count} {what} outside the test split")
