"""Chooses a backbone, an image size and a schedule for a data set and this machine."""

import math
import statistics
from dataclasses import dataclass, replace

import numpy as np
import torch

from hdcnn_core.backbones import Architecture
from hdcnn_core.data.choose_transform import VERY_LONG, sampled_sizes
from hdcnn_core.data.source import Source
from hdcnn_core.data.splits import check_counts, missing_splits
from hdcnn_core.device import Compute
from sweeps.stages.shared.net_profile import profile
from sweeps.stages.shared.tasks import TRAINING_PASSES

PRETRAINED = "timm/resnet18.a1_in1k"
SIZES = (224, 160, 128, 96, 64)
"""Its image sizes. It was trained on the first, and below the last its feature maps shrink to one pixel."""
SMALL_SIDE, FEW_IMAGES = 48, 10_000
"""Smaller images are enlarged for the pretrained net only if they are too few to train one from scratch."""
TINY_SIDE = 24
BASE_SECONDS = 300
"""The target training time of the base net. The components and the control add a few times as much."""
SPEED = {"cuda": 2e13, torch.bfloat16: 2e11, torch.float32: 7e10}
"""Rough operations per second of a GPU, and of a core in each precision."""
MIN_PER_CLASS = 20
ENOUGH_STEPS = 300
"""A small set gets more epochs, up to four times as many, to reach this many training steps."""


@dataclass(frozen=True)
class Survey:
    counts: dict[str, int]
    """Training images, for each class that has enough of them to split."""
    left_out: int
    """The number of classes with too few."""
    side: int
    """The median side of the square that an image becomes: a crop, or for a long image one of its area."""
    photographs: bool

    @property
    def images(self) -> int:
        return sum(self.counts.values())


@dataclass(frozen=True)
class Choices:
    backbone: str
    size: int | None
    epochs: int
    batch_size: int
    per_class: int | None = None

    @property
    def pretrained(self) -> bool:
        return self.backbone == PRETRAINED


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
    return Survey(counts, len(found) - len(counts), statistics.median_low(sides), source.mirror)


def choose(data: Survey, operations: float) -> Choices:
    """Fit the base net's training into `operations`, by cutting image size, then epochs, then images."""
    batch_size = 32 if data.images < 2000 else 64 if data.images < FEW_IMAGES else 128
    few = data.side >= TINY_SIDE and data.images <= FEW_IMAGES and data.photographs
    if data.side >= SMALL_SIDE or few:
        sizes = [size for size in SIZES if size <= max(data.side, SIZES[-1])]
        options = [Choices(PRETRAINED, size, 4, batch_size) for size in sizes]
    else:
        options = [Choices("compact" if data.side >= TINY_SIDE else "tiny", None, 12, batch_size)]
    for option in options:
        side = option.size or data.side
        net = profile(Architecture(option.backbone, True, 0), None, (side, side)).whole(len(data.counts))
        if (epochs := operations / (TRAINING_PASSES * net.flops * data.images)) >= option.epochs:
            for_enough_steps = min(4 * option.epochs, ENOUGH_STEPS * batch_size // data.images, int(epochs))
            return replace(option, epochs=max(option.epochs, for_enough_steps))
    if epochs >= (least := max(2, option.epochs // 3)):
        return replace(option, epochs=int(epochs))
    per_class = max(MIN_PER_CLASS, int(epochs / least * data.images / len(data.counts)))
    return replace(
        option, epochs=least, per_class=per_class if per_class < max(data.counts.values()) else None
    )


def affordable_operations() -> float:
    compute = Compute.best()
    cores = min(8, torch.get_num_threads())
    return BASE_SECONDS * (SPEED["cuda"] if compute.device.type == "cuda" else cores * SPEED[compute.dtype])


def coarse_counts(classes: int) -> list[int]:
    """Return values of K up to the square root of the class count. The paper's best for 100 classes is 9."""
    return sorted({max(2, round(math.sqrt(classes) / part)) for part in (2, 1)})
