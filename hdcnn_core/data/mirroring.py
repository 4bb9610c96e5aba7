"""Finds classes that a flip turns into one another, such as left and right arrows, or b and d.

Each image's features are split into an even part, which the flip keeps, and an odd part, which it negates.
Two classes mirror each other if their mean odd parts are opposed, beyond chance, and so much that
flipping one class brings its mean far closer to the other's. The odd part that both share, such as the slant
of handwriting, does not count towards that distance.
"""

import math
from collections.abc import Iterator, Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hdcnn_core.data.choose_transform import spread_over_classes
from hdcnn_core.data.source import Indices

Floats = NDArray[np.float32]
Table = NDArray[np.float64]

FLIPS = {"horizontal": (2,), "vertical": (1,), "both": (1, 2)}
"""The axes of (N, H, W, C) that each reverses."""
SIDE = 32
IMAGES, PER_CLASS, MAX_CLASSES = 4000, (24, 500), 1000
"""The sample: its usual size, the least and most from a class, and the most classes."""
ANGLES = np.arange(8) * np.pi / 4
DIRECTIONS = np.array([np.sin(ANGLES), np.cos(ANGLES)], np.float32)
FAR = 3
OFFSETS = [(down * far, right * far) for far in (1, FAR) for down, right in ((0, 1), (1, 0), (1, 1), (1, -1))]
"""The offsets between two edges whose co-occurrence is counted."""
CLOSER = 0.5
"""The largest fraction of the squared distance between two class means that may remain after the flip."""
DISTINCT = 0.15
"""Classes differ if that distance is over this share of their spread."""
EXACT = 0.8
"""With this agreement, the images need not be shown to be independent."""
CANDIDATES = 10
"""The number of pairs that are tested, for each flip and kind of feature."""
SIGNIFICANCE = 2.5
"""The evidence needed in nats, after correcting for the number of pairs."""
SIMILAR = 0.9
"""Shots of one scene lie within this share of the squared distance to the other class."""
SHRINKAGE = 0.02


def sample(labels: Indices) -> set[int]:
    """Return the positions of the images to check."""
    least, most = PER_CLASS
    taken = spread_over_classes(labels, min(most, max(least, IMAGES // (int(labels.max()) + 1))))
    return set(taken[labels[taken] < MAX_CLASSES].tolist())


def thumbnail(pixels: NDArray[np.uint8]) -> NDArray[np.uint8]:
    return np.asarray(Image.fromarray(pixels).resize((SIDE, SIDE), Image.Resampling.BILINEAR))


def mirrored_pairs(thumbnails: Sequence[NDArray[np.uint8]], labels: Indices) -> dict[str, tuple[int, int]]:
    """For each flip that turns a class into another, return the labels of the clearest such pair."""
    images = np.stack(thumbnails)[labels.argsort(kind="stable")]
    classes, counts = np.unique(labels, return_counts=True)
    needed = SIGNIFICANCE + math.log(max(1, math.comb(len(classes), 2)))
    plain, found = _features(images), {}
    for flip, axes in FLIPS.items():
        evidence, first, second = max(
            _candidates(plain, _features(np.flip(images, axes)), counts), default=(0, 0, 0)
        )
        if evidence > needed:
            found[flip] = int(classes[first]), int(classes[second])
    return found


def _candidates(
    plain: list[Floats], flipped: list[Floats], counts: Indices
) -> Iterator[tuple[float, int, int]]:
    """Yield the pairs of classes that the flip brings far closer, each after its `_evidence`."""
    rows = np.split(np.arange(counts.sum()), counts.cumsum()[:-1])
    evens, odds = ([a + sign * b for a, b in zip(plain, flipped, strict=True)] for sign in (1, -1))
    distances = [_distances(even, odd, counts) for even, odd in zip(evens, odds, strict=True)]
    # Classes whose shapes still differ after the flip stay apart, whatever their layouts do.
    shapes = distances[-1]
    stay_apart = shapes.after > np.maximum(CLOSER * shapes.before, DISTINCT * shapes.spread)
    for odd, (before, after, _, agreement) in zip(odds, distances, strict=True):
        gains = np.triu((before - after) * (after < CLOSER * before) * ~stay_apart, 1)
        is_exact = (agreement > EXACT) & (after < (1 - EXACT) * before)
        for place in np.argsort(-gains, axis=None)[: min(CANDIDATES, int((gains > 0).sum()))].tolist():
            first, second = divmod(place, len(counts))
            if is_exact[first, second]:
                parts = [odd[rows[first]], odd[rows[second]]]
            else:
                parts = _merge_similar(evens, odd, rows[first], rows[second])
            yield _evidence(*parts), first, second


def _features(images: NDArray[np.uint8]) -> list[Floats]:
    """Describe each image by its layout of colours, its layout of edges, and its shapes wherever they lie."""
    chunks = (
        _descriptors(images[start : start + 256].astype(np.float32)) for start in range(0, len(images), 256)
    )
    return [np.concatenate(kind) for kind in zip(*map(list, chunks), strict=True)]


def _descriptors(images: Floats) -> Iterator[Floats]:
    colours = _pooled(images, 4)
    yield _unit(colours - colours.mean(axis=(1, 2), keepdims=True))

    slopes = np.stack([np.gradient(images @ np.ones(3, np.float32), axis=axis) for axis in (1, 2)], axis=-1)
    along = slopes @ DIRECTIONS
    # An edge counts only for the one or two directions that are nearest to its own.
    edges = _pooled(np.maximum(along - 0.7 * np.hypot(slopes[..., :1], slopes[..., 1:]), 0), 2)
    yield _unit(np.sqrt(_pooled(edges, 4)))

    side, count = edges.shape[1], len(images)
    padded = np.pad(edges, ((0, 0), (0, FAR), (FAR, FAR), (0, 0)))
    first = edges.reshape(count, side * side, -1).transpose(0, 2, 1)
    shifted = (padded[:, down:, FAR + right :][:, :side, :side] for down, right in OFFSETS)
    yield _unit(
        np.sqrt(np.stack([first @ other.reshape(count, side * side, -1) for other in shifted], axis=1))
    )


def _pooled(maps: Floats, factor: int) -> Floats:
    """Sum (N, H, W, C) over squares."""
    rows = np.add.reduce([maps[:, start::factor] for start in range(factor)])
    pooled: Floats = np.add.reduce([rows[:, :, start::factor] for start in range(factor)])
    return pooled


def _unit(features: Floats) -> Floats:
    flat = features.reshape(len(features), -1)
    scaled: Floats = flat / np.maximum(np.linalg.norm(flat, axis=1, keepdims=True), 1e-6)
    return scaled


class _Distances(NamedTuple):
    """Each is (C, C), for every pair of classes."""

    before: Table
    """The squared distance between their means."""
    after: Table
    """The same once one of them is flipped and their shared odd part is removed: only even parts are left."""
    spread: Table
    """The mean squared distance of their images from their means."""
    agreement: Table
    """Near 1 if all images of one class have the same odd part, and those of the other its opposite."""


def _distances(even: Floats, odd: Floats, counts: Indices) -> _Distances:
    even_products, even_squares = _moments(even - even.mean(axis=0), counts)
    odd_products, odd_squares = _moments(odd, counts)
    spreads = even_squares + odd_squares - (even_products + odd_products).diagonal()
    return _Distances(
        before=_squared_distances(even_products + odd_products),
        after=_squared_distances(even_products),
        spread=(spreads[:, None] + spreads) / 2,
        agreement=-2 * odd_products / np.maximum(odd_squares[:, None] + odd_squares, 1e-12),
    )


def _squared_distances(products: NDArray[np.floating]) -> Table:
    """Return the squared distances between points, from their inner products."""
    distances: Table = products.diagonal()[:, None] + products.diagonal() - 2 * products
    return distances


def _merge_similar(evens: Sequence[Floats], odd: Floats, first: Indices, second: Indices) -> list[Floats]:
    """Return the odd parts of two classes' images, with each run of similar shots averaged into one.

    Shots of one scene face the same way, and would pass for many images that agree. Two images count as
    such if their even parts are much nearer to each other than to any image of the other class.
    """
    from scipy.sparse.csgraph import connected_components

    both = np.concatenate([first, second])
    points = np.concatenate([even[both] for even in evens], axis=1)
    distances = _squared_distances(points @ points.T)
    own, other, merged = np.s_[: len(first)], np.s_[len(first) :], []
    for rows, inside, outside in ((first, own, other), (second, other, own)):
        reach = SIMILAR * distances[inside, outside].min(axis=1)
        count, scenes = connected_components(distances[inside, inside] < np.minimum.outer(reach, reach))
        members = scenes == np.arange(count)[:, None]
        merged.append((members / members.sum(axis=1, keepdims=True)).astype(np.float32) @ odd[rows])
    return merged


def _moments(features: Floats, counts: Indices) -> tuple[Table, Table]:
    """Return the inner products of the class means, and each class's mean squared length.

    In the products no image meets itself, so noise adds no bias.
    """
    starts = counts.cumsum() - counts
    sums = np.add.reduceat(features, starts).astype(np.float64)
    squares = np.add.reduceat(np.square(features).sum(axis=1), starts)
    pairs = np.maximum(1, np.outer(counts, counts) - np.diag(counts))
    return (sums @ sums.T - np.diag(squares)) / pairs, squares / counts


def _evidence(first: Floats, second: Floats) -> float:
    """Return -log of Chernoff's bound on the chance of odd parts so opposed, if each faced a random way."""
    both = np.concatenate([first, second]).astype(np.float64)
    variances, axes = np.linalg.eigh(both @ both.T)
    if variances[-1] <= 0:
        return 0
    # Whitened a little, so that the few directions in which backgrounds vary most do not hide the rest.
    whitened = axes * (variances / (variances + SHRINKAGE * variances.sum())) @ axes.T
    products = whitened[: len(first), len(first) :]
    spread = np.linalg.svd(products, compute_uv=False)
    rates = np.linspace(0, 0.99, 100) / max(spread[0], 1e-12)
    return float(np.max(-rates * products.sum() + np.log1p(-(np.outer(rates, spread) ** 2)).sum(axis=1) / 2))
