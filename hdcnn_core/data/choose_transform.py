"""Chooses how a data set's images are resized and scaled, from a sample of its training images."""

import functools
import math
import statistics
from collections.abc import Sequence
from dataclasses import replace
from typing import Literal

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from hdcnn_core.data.images import bands, depth, memory_for, rendered, upright_size
from hdcnn_core.data.images.levels import Sample, choose_levels, quantiles
from hdcnn_core.data.images.parallel import Unreadable, map_images, try_map_images
from hdcnn_core.data.images.transform import ImageTransform
from hdcnn_core.data.source import Indices, Source

Resize = Literal["crop", "whole"] | None
Size = tuple[int, int]

MAX_SIDE = 1024
USUAL_SIDE = 224
"""Images of mixed sizes, or over `MAX_SIDE`, are scaled to their median size, but at most to about this."""
NARROWEST = 64
"""Scaling a long image down leaves its shorter side at least this."""
SAMPLED = 64
"""The number of images from which the data set's size is estimated."""
SURVEYED, MIN_PER_CLASS = 1024, 4
"""The number of images whose headers are read: in total, and at least from each class."""
LONG, LONG_SHARE = 1.7, 0.05
"""A square crop loses over 40% of an image with this ratio of sides. This share of them is too many."""
VERY_LONG = 2.5
"""Up to this ratio of sides, which covers photos, images become square, as some backbones need."""


def choose_transform(
    source: Source, rows: Indices, size: int | None, resize: Resize, version: int
) -> tuple[ImageTransform, ImageTransform | None]:
    """Return the transform for these training rows, and one to try first if they seem to have one size."""
    transform = ImageTransform((size or 1, size or 1), resize == "whole", reduce_large=version > 1)
    if version > 1 or not resize:
        labels = source.labels()["train"][rows]
        taken = spread_over_classes(labels, max(MIN_PER_CLASS, SURVEYED // len(np.unique(labels))))
        headers = [
            (1.0, False) if isinstance(header, Unreadable) else header  # decoding will report it
            for _, header in try_map_images(source.pictures("train", rows[taken]), _header)
        ]
        ratios, deep = map(np.array, zip(*headers, strict=True))
        if not resize:
            transform = replace(transform, whole=_many_are_long(ratios > LONG, labels[taken]))
        if version > 1 and deep.any():
            transform = replace(transform, levels=_levels(source, rows[taken], labels[taken]))
    if size:
        return transform, None
    sizes = sampled_sizes(source, rows) or [(1, 1)]
    is_uniform = len(set(sizes)) == 1 and min(sizes[0]) <= MAX_SIDE
    side = min(USUAL_SIDE, statistics.median_low(map(min, sizes)))
    shape = _usual_shape(sizes)
    scaled = replace(
        transform, size=shape if transform.whole and max(shape) > VERY_LONG * min(shape) else (side, side)
    )
    return scaled, replace(transform, size=sizes[0]) if is_uniform else None


def sampled_sizes(source: Source, rows: Indices, strict: bool = False) -> list[Size]:
    """Return the (width, height) of an even sample of these training rows."""

    def measure(image: Image) -> Size:
        with memory_for(image):
            return upright_size(image)

    return list(map_images(source.pictures("train", rows[:: -(-len(rows) // SAMPLED)]), measure, strict))


def spread_over_classes(labels: Indices, per_class: int) -> Indices:
    """Return the ascending positions of at most `per_class` of each class, evenly spaced."""
    by_class = np.split(labels.argsort(kind="stable"), np.unique(labels, return_counts=True)[1].cumsum()[:-1])
    spaced = [some[np.linspace(0, len(some) - 1, min(per_class, len(some))).astype(int)] for some in by_class]
    return np.sort(np.concatenate(spaced))


def _header(image: Image) -> tuple[float, bool]:
    return max(image.size) / min(image.size), depth.has_16_bits(image)


def _many_are_long(is_long: NDArray[np.bool_], labels: Indices) -> bool:
    """True if they are common in the whole set, or make up most of one class."""
    counts, long = np.bincount(labels), np.bincount(labels, is_long)
    return bool(is_long.mean() >= LONG_SHARE or ((long >= MIN_PER_CLASS) & (long > counts / 2)).any())


def _usual_shape(sizes: Sequence[Size]) -> Size:
    """Return the median area and ratio of sides, scaled down to about the area of a usual square."""
    side = math.sqrt(statistics.median(width * height for width, height in sizes))
    stretch = math.exp(statistics.median(math.log(width / height) for width, height in sizes) / 2)
    scale = min(1, USUAL_SIDE / side)
    width, height = (
        round(min(MAX_SIDE, max(1, own * scale, min(own, NARROWEST))))
        for own in (side * stretch, side / stretch)
    )
    return width, height


def _levels(source: Source, rows: Indices, labels: Indices) -> depth.Levels | None:
    deep: list[Sample] = []
    shallow: list[Sample] = []
    for label, (_, found) in zip(
        labels, try_map_images(source.pictures("train", rows), _quantiles), strict=True
    ):
        if not isinstance(found, Unreadable):
            is_deep, values = found
            if values.size:  # a wholly transparent image has none
                (deep if is_deep else shallow).append(Sample(label, values))
    return choose_levels(deep, shallow) if deep else None


def _quantiles(image: Image) -> tuple[bool, NDArray[np.uint16]]:
    """Return whether the image has 16 bits, and the quantiles of its values."""
    with memory_for(image):
        if not depth.has_16_bits(image):
            counts = np.reshape(rendered(image).histogram(), (-1, 256))
            return False, quantiles(counts.sum(axis=0), len(counts))
        values = depth.value_reader(image)
        total = functools.reduce(np.add, (depth.histogram(values(box)) for box in bands(image)))
        return True, quantiles(total, min(3, len(image.getbands())))
