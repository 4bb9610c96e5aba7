"""Learns the coarse categories from a net's mistakes on held-out images (section 4)."""

import numpy as np
from numpy.typing import NDArray
from sklearn.cluster import KMeans

from hdcnn_core.errors import InfeasibleError

Matrix = NDArray[np.floating]
Groups = list[list[int]]
"""The ascending classes of each coarse category."""


def disjoint_groups(confusion: Matrix, mean_probabilities: Matrix, K: int, seed: int) -> Groups:
    """Spectral clustering (Ng, Jordan and Weiss, 2001) into K non-empty groups, ordered by first class.

    Both matrices are (true class, predicted class), with rows that sum to 1. The affinity is the
    symmetrised confusion, 1 - D in the paper's terms. On easy data that is almost all zero, so a little
    of the mean probabilities orders the classes that were never mistaken, and a floor connects the graph.
    """
    classes = len(confusion)
    if classes < K:
        raise InfeasibleError(f"hierarchy.K: {K} is above the {classes} classes of this data")
    affinity = confusion.astype(np.float64) + 0.1 * mean_probabilities + 1e-12
    affinity = (affinity + affinity.T) / 2
    np.fill_diagonal(affinity, 0)
    scale = affinity.sum(axis=1) ** -0.5
    embedding = np.linalg.eigh(scale[:, None] * affinity * scale).eigenvectors[:, -K:]
    embedding /= np.linalg.norm(embedding, axis=1, keepdims=True)
    cluster = KMeans(K, n_init=10, random_state=seed).fit_predict(embedding)
    return sorted(np.flatnonzero(cluster == k).tolist() for k in range(K))


def overlapping_groups(groups: Groups, mean_probabilities: Matrix, gamma: float) -> Groups:
    """Add to each group the classes whose images it attracts with likelihood u ≥ 1/(γK): equation 2."""
    threshold = 1 / (gamma * len(groups))
    attracted = (np.flatnonzero(mean_probabilities[:, group].sum(axis=1) >= threshold) for group in groups)
    return [np.union1d(group, extra).tolist() for group, extra in zip(groups, attracted, strict=True)]
