"""Learns the coarse categories from a net's mistakes on held-out images (section 4)."""

import numpy as np
from numpy.typing import NDArray
from scipy.optimize import linear_sum_assignment
from sklearn.cluster import KMeans

from hdcnn_core.errors import InfeasibleError

Matrix = NDArray[np.floating]
Groups = list[list[int]]
"""The ascending classes of each coarse category."""


def disjoint_groups(
    confusion: Matrix, mean_probabilities: Matrix, K: int, seed: int, max_size: int | None = None
) -> Groups:
    """Return K non-empty groups, ordered by first class, by spectral clustering (Ng et al., 2001).

    Both matrices are (true class, predicted class), with rows that sum to 1. The affinity is the symmetrised
    confusion, 1 - D in the paper's terms. On easy data that is almost all zero, so a little of the mean
    probabilities is added to order the classes, and a floor keeps the graph connected.
    """
    classes = len(confusion)
    if classes < K:
        raise InfeasibleError(f"hierarchy.K: {K} is above the {classes} classes of this data")
    if max_size and K * max_size < classes:
        raise InfeasibleError(f"hierarchy.max_size: {K} groups of {max_size} cannot hold {classes} classes")
    affinity = confusion.astype(np.float64) + 0.1 * mean_probabilities + 1e-12
    affinity = (affinity + affinity.T) / 2
    np.fill_diagonal(affinity, 0)
    scale = affinity.sum(axis=1) ** -0.5
    embedding = np.linalg.eigh(scale[:, None] * affinity * scale).eigenvectors[:, -K:]
    embedding /= np.linalg.norm(embedding, axis=1, keepdims=True)
    found = KMeans(K, n_init=10, random_state=seed).fit(embedding)
    cluster = found.labels_
    if max_size and np.bincount(cluster).max() > max_size:
        cluster = _capped_assignment(found.transform(embedding) ** 2, max_size)
    return sorted(np.flatnonzero(cluster == k).tolist() for k in range(K))


def _capped_assignment(distances: Matrix, capacity: int) -> NDArray[np.intp]:
    """Assign each class (row) to a group (column) at least cost, with 1 to `capacity` classes per group."""
    costs = distances.repeat(capacity, axis=1)
    costs[:, ::capacity] -= distances.sum()  # so that no group stays empty
    return np.asarray(linear_sum_assignment(costs)[1] // capacity)


def overlapping_groups(
    groups: Groups, mean_probabilities: Matrix, gamma: float, max_size: int | None = None
) -> Groups:
    """Add to each group the classes whose images it attracts with likelihood u ≥ 1/(γK): equation 2.

    A group keeps its own classes, and takes the likeliest others until it has `max_size`.
    """
    grown = []
    for group in groups:
        u = mean_probabilities[:, group].sum(axis=1)
        others = np.setdiff1d(np.flatnonzero(u >= 1 / (gamma * len(groups))), group)
        room = max(0, max_size - len(group)) if max_size else None
        grown.append(sorted([*group, *others[np.argsort(-u[others], kind="stable")][:room].tolist()]))
    return grown
