"""Chooses the candidates of a first sweep, for a data set, a time budget and this machine."""

import math
import statistics
from dataclasses import dataclass

import numpy as np

from hdcnn_core.backbones import Architecture
from hdcnn_core.data.choose_transform import VERY_LONG, sampled_sizes
from hdcnn_core.data.source import Source
from hdcnn_core.data.splits import check_counts, missing_splits
from hdcnn_core.device import Compute
from sweeps.plan.timeline import START_SECONDS
from sweeps.plan.trial_costs import assumed_speed
from sweeps.search.steps import RANKING_SHARE
from sweeps.stages.shared.net_profile import profile
from sweeps.stages.shared.tasks import TRAINING_PASSES


@dataclass(frozen=True)
class Pretrained:
    name: str
    sizes: tuple[int, ...]
    """From the largest to the smallest."""
    flops: float
    """Per image at the largest size, as the time that it takes on a CPU suggests."""

    def flops_at(self, size: int) -> float:
        return self.flops * (size / self.sizes[0]) ** 2


SHORT_LIST = (
    Pretrained("timm/convnext_tiny.fb_in22k", (224, 192, 160, 128, 96, 64), 9e9),
    Pretrained("timm/vit_small_patch14_dinov2.lvd142m", (224, 182, 154, 126, 112, 98, 70), 11e9),
    Pretrained("timm/vit_small_patch16_224.augreg_in21k", (224, 192, 160, 128, 112, 96, 64), 8.5e9),
)
"""All are under the Apache-2.0 licence. docs/best-model.md says why these."""
FAST = Pretrained("timm/mobilenetv3_large_100.ra_in1k", (224, 160, 128, 96, 64), 1.6e9)
"""For a budget in which none of those fits."""
STORED_SIDE = 256
"""It leaves room for a publisher's crop of 224."""
SMALL_SIDE, TINY_SIDE = 48, 24
SAMPLE = (120, 1200)
"""The least and the most images on which backbones are ranked."""
FIRST_SCRATCH_SHARE = 0.1
"""Of the budget, for the short training that shows whether a net from scratch is worth more."""
EPOCHS = (64, 32, 16, 8, 4, 2)
MIN_PER_CLASS = 20


@dataclass(frozen=True)
class Survey:
    counts: dict[str, int]
    """Training images, for each class that has enough of them to split."""
    left_out: int
    """The number of classes with too few."""
    side: int
    """The median side of the square that an image becomes: a crop, or for a long image one of its area."""
    scored: int
    """The images of the source's own validation and test splits."""

    @property
    def images(self) -> int:
        return sum(self.counts.values())


@dataclass(frozen=True)
class Choices:
    size: int | None
    per_class: int | None
    backbones: list[tuple[str, int]]
    """With their sizes, the most promising first."""
    sample: int
    scratch_first: bool
    scratch_size: int | None
    scratch: list[tuple[str, int]]
    """Built-in backbones with their epochs: a short training, and then longer ones from the longest down."""
    batch_size: int
    coarse_count: int | None


def survey(source: Source) -> Survey:
    """Count the images and measure their size. Only a sample is decoded."""
    labels = source.labels()
    found = np.bincount(labels["train"], minlength=len(source.classes)).tolist()
    counts = {
        name: n for name, n in zip(source.classes, found, strict=True) if n > len(missing_splits(labels))
    }
    if len(counts) < 2:
        check_counts(found, source.classes, missing_splits(labels))
    sizes = sampled_sizes(source, np.arange(len(labels["train"])), strict=True)
    sides = [
        math.isqrt(math.prod(size)) if max(size) > VERY_LONG * min(size) else min(size) for size in sizes
    ]
    return Survey(
        counts,
        len(found) - len(counts),
        statistics.median_low(sides),
        sum(map(len, labels.values())) - len(labels["train"]),
    )


def choose(data: Survey, operations: float) -> Choices:
    """List candidates around what `operations` allow. The run measures which of them fit."""
    for_features, images, per_class = operations * (1 - RANKING_SHARE), data.images, None
    if (most := for_features / FAST.flops_at(FAST.sizes[-1])) < images + data.scored:
        limit = max(MIN_PER_CLASS, int((most - data.scored) / len(data.counts)))
        per_class = limit if limit < max(data.counts.values()) else None
        images = sum(min(count, limit) for count in data.counts.values())
    per_image = for_features / (images + data.scored)

    def around(net: Pretrained) -> list[tuple[float, str, int]]:
        """Return its full size, for a larger budget, and the two sizes that are likeliest to just fit."""
        fitting = [size for size in net.sizes if net.flops_at(size) <= per_image] or [net.sizes[-1]]
        return [(net.flops_at(size), net.name, size) for size in dict.fromkeys([net.sizes[0], *fitting[:2]])]

    options = [around(net) for net in SHORT_LIST]
    in_turn = [found[n] for n in range(3) for found in options if n < len(found)]
    ranked = min(per_image, SHORT_LIST[0].flops) * len(SHORT_LIST)
    is_small = data.side < SMALL_SIDE
    return Choices(
        size=None if is_small else min(STORED_SIDE, data.side),
        per_class=per_class,
        backbones=[(name, size) for _, name, size in (*in_turn, *around(FAST))],
        sample=int(np.clip(round(RANKING_SHARE * operations / ranked, -1), *SAMPLE)),
        scratch_first=is_small,
        scratch_size=None if is_small else SMALL_SIDE,
        scratch=_from_scratch(min(data.side, SMALL_SIDE), len(data.counts), images, operations),
        batch_size=32 if images < 2000 else 64 if images < 10_000 else 128,
        coarse_count=round(math.sqrt(len(data.counts))) if len(data.counts) > 2 else None,
    )


def _from_scratch(side: int, classes: int, images: int, operations: float) -> list[tuple[str, int]]:
    def epochs_in(share: float, backbone: str) -> float:
        net = profile(Architecture(backbone, True, 0), None, (side, side)).whole(classes)
        return share * operations / (TRAINING_PASSES * net.flops * images)

    backbones = ["compact", "tiny"] if side >= TINY_SIDE else ["tiny"]
    first = next((name for name in backbones if epochs_in(FIRST_SCRATCH_SHARE, name) >= 8), "tiny")
    short = int(np.clip(epochs_in(FIRST_SCRATCH_SHARE, first) / 2, 1, 8))
    longer = [(name, epochs) for name in backbones[: backbones.index(first) + 1] for epochs in EPOCHS]
    least = {first: short + 1, "compact": max(short + 1, 4)}
    return [(first, short), *((name, epochs) for name, epochs in longer if epochs >= least[name])]


def affordable_operations(seconds: float) -> float:
    return max(1, seconds - START_SECONDS) * assumed_speed(Compute.best().device.type)
