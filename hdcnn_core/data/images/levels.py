"""Chooses the range of a data set's 16-bit values that becomes 0 to 255."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np
from numpy.typing import NDArray

from hdcnn_core.data.images.depth import Levels

QUANTILES = 256
MIN_OVERLAP = 0.5
"""A set that uses this share of the full range keeps the full range."""
MIN_GAP = 2
"""A fill value lies over this many times the range of the other values away from them."""
MARGIN, FILL_MARGIN = 0.02, 0.25
"""Shares of the range that are added at each end. The wider one keeps a clipped fill value distinct."""


class Sample(NamedTuple):
    """One image's class, and its `quantiles`, of which there is at least one."""

    label: int
    values: NDArray[np.uint16]


def quantiles(counts: NDArray[np.int64], channels: int) -> NDArray[np.uint16]:
    """Return evenly spaced quantiles of an image's histogram, ignoring a few hot or dead pixels."""
    total = int(counts.sum())
    ignored = min(max(8 * channels, total // 2000), total // 16)
    ranks = np.linspace(ignored + 1, total - ignored, min(QUANTILES, total)).round()
    return np.searchsorted(counts.cumsum(), ranks).astype(np.uint16)


def choose_levels(deep: Sequence[Sample], shallow: Sequence[Sample]) -> Levels | None:
    """Return one range for the 16-bit images, or None if their high bytes will do.

    They do where they fill much of the full range, or of that of the set's 8-bit images, `shallow`.
    """
    (low, high), fills = _range_without_fills(deep)
    for start, end in [(0, 255), *([_range_without_fills(shallow)[0]] if shallow else [])]:
        start, end = 256 * start, 256 * end + 255
        if min(high, end) - max(low, start) >= MIN_OVERLAP * (max(high, end) - min(low, start)):
            return None
    below, above = (
        round(FILL_MARGIN * max(high - low, 255) if end in fills else MARGIN * (high - low))
        for end in ("low", "high")
    )
    low = max(0, low - below)
    return low, max(high + above, low + 255)


def _range_without_fills(samples: Sequence[Sample]) -> tuple[Levels, set[str]]:
    """Return the range of the images' content, and the ends at which a fill value was left out.

    That is a value such as a no-data border's or a marker's. At most one is left out at each end, since
    two would be clipped to the same grey level, and their difference may be what tells the classes apart.
    """
    fills: set[str] = set()
    while True:
        untried = [ends for ends in ({"low"}, {"high"}, {"low", "high"}) if not ends & fills]
        options = [(*found, ends) for ends in untried if (found := _without_fill(samples, ends))]
        if not options:
            return _common_range(samples), fills
        _, samples, ends = min(options, key=lambda option: option[0])
        fills |= ends


def _without_fill(samples: Sequence[Sample], ends: set[str]) -> tuple[tuple[int, ...], list[Sample]] | None:
    """Remove the outermost grey level at these ends. Return None unless a wide gap sets each apart.

    With the samples comes a cost: one end is less than both, a single value than several, and then
    few pixels than many.
    """
    low, high = _common_range(samples)
    level = (high - low) // 255
    first, last = low + level + 1 if "low" in ends else 0, high - level - 1 if "high" in ends else 2**16
    kept = (Sample(label, values[(values >= first) & (values <= last)]) for label, values in samples)
    if not (rest := [sample for sample in kept if sample.values.size]):
        return None
    start, end = _common_range(rest)
    pooled = np.concatenate([sample.values for sample in samples])
    removed = pooled[((pooled >= low) & (pooled < first)) | ((pooled > last) & (pooled <= high))].astype(int)
    if not removed.size or not 0 < MIN_GAP * (end - start) < np.maximum(start - removed, removed - end).min():
        return None
    return (len(ends), int(np.ptp(removed) > 0), removed.size), rest


def _common_range(samples: Sequence[Sample]) -> Levels:
    """Return a range that covers the images, except for values that lie far from the usual ones.

    Usual are the middle 80% of the pixels of nearly every image, and the extremes of most images of a class.
    """
    lows, inner_lows, inner_highs, highs = np.array(
        [values[[0, len(values) // 10, -1 - len(values) // 10, -1]] for _, values in samples], int
    ).T
    labels = np.array([sample.label for sample in samples])
    low, high = -_usual_top(-inner_lows, -lows, labels), _usual_top(inner_highs, highs, labels)
    reach = abs(high - low)
    covered = np.concatenate([lows, highs, [low, high]])
    covered = covered[(covered >= low - reach) & (covered <= high + reach)]
    return int(covered.min()), int(covered.max())


def _usual_top(inner: NDArray[np.int64], outer: NDArray[np.int64], labels: NDArray[np.int64]) -> int:
    """Return the highest of the 98th percentile of `inner` and each class's upper quartile of `outer`."""
    _, counts = np.unique(labels, return_counts=True)
    quartiles = outer[np.lexsort((outer, labels))][counts.cumsum() - counts + 3 * (counts - 1) // 4]
    return int(max(np.quantile(inner, 0.98, method="lower"), quartiles.max()))
