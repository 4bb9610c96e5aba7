"""How long and how hard to train, and on what variations of the images. It can be read without torch."""

import math
from dataclasses import dataclass
from typing import Literal

WARM_UP = 0.1


@dataclass(frozen=True)
class Schedule:
    epochs: float
    iterations: int | None
    """Takes the place of `epochs`."""
    batch_size: int
    lr: float
    weight_decay: float
    optimizer: Literal["muon", "sgd"] = "muon"
    decay_at: tuple[float, ...] | None = None
    """After each of these parts of the steps the rate falls to a tenth. Null: one cycle, up and down."""
    label_smoothing: float = 0
    classifier_boost: float = 1
    """Multiplies the classifier's rate. A new one on pretrained layers has far more to learn than they."""

    def steps(self, images: int) -> int:
        return self.iterations or math.ceil(self.epochs * math.ceil(images / self.batch_size))

    def rate(self, at: float) -> float:
        """The learning rate once this part of the steps is done."""
        if self.decay_at is None:
            return self.lr * min(at / WARM_UP, (1 - at) / (1 - WARM_UP))
        return self.lr * 0.1 ** sum(at >= point for point in self.decay_at)


@dataclass(frozen=True)
class Variation:
    """What is done to a training image besides shifting and mirroring it."""

    alternate: bool = False
    """Mirror an image in every other epoch, and not at random (Jordan, 2024)."""
    scale: float = 1
    """Scale jitter: each image is enlarged by a factor between 1 and this."""
    cutout: float = 0
    """A square with this part of the crop's side is blanked (DeVries and Taylor, 2017)."""
