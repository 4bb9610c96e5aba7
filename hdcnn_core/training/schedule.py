"""The settings of a training run: its schedule and augmentation. Importing this does not load torch."""

import math
from dataclasses import dataclass
from typing import Literal

WARM_UP = 0.1

Init = float | Literal["he"] | None
"""Weight initialisation: a Gaussian's standard deviation, He's rule, or None for torch's default."""


@dataclass(frozen=True)
class Schedule:
    epochs: float
    iterations: int | None
    """If set, it replaces `epochs`."""
    batch_size: int
    lr: float
    weight_decay: float
    optimizer: Literal["muon", "sgd", "adamw"] = "muon"
    decay_at: tuple[float, ...] | None = None
    """Fractions of the run at which the rate is multiplied by `decay_factor`. None is one cycle."""
    label_smoothing: float = 0
    classifier_boost: float = 1
    """Multiplies the rate of the head and classifier, which have more to learn than pretrained layers."""
    decay_factor: float = 0.1
    nesterov: bool = False
    loss: str = "cross_entropy"
    """cross_entropy, hinge, or a user's module:function. Only cross_entropy uses `label_smoothing`."""
    fan_in: int | None = None
    """A classifier with more inputs than this has its rate lowered in proportion.

    Adam moves every weight by about the rate, so a logit moves by that times its inputs. Batch norm
    undoes this in a hidden layer.
    """
    layer_decay: float = 1
    """Each block's rate is this times that of the block after it."""

    @property
    def has_custom_loss(self) -> bool:
        return ":" in self.loss

    @property
    def needs_calibration(self) -> bool:
        """True unless the loss is plain cross-entropy. Other losses can leave the probabilities too flat."""
        return self.loss != "cross_entropy" or self.label_smoothing > 0

    def steps_per_epoch(self, images: int) -> int:
        return math.ceil(images / self.batch_size)

    def steps(self, images: int) -> int:
        return self.iterations or math.ceil(self.epochs * self.steps_per_epoch(images))

    def epoch_count(self, images: int) -> int:
        return math.ceil(self.steps(images) / self.steps_per_epoch(images))

    def rate(self, at: float) -> float:
        """Return the learning rate after this fraction of the steps."""
        if self.decay_at is None:
            return self.lr * min(at / WARM_UP, (1 - at) / (1 - WARM_UP))
        return self.lr * self.decay_factor ** sum(at >= point for point in self.decay_at)


@dataclass(frozen=True)
class Augmentation:
    """The augmentations of a training image, besides random crops and horizontal flips."""

    alternate: bool = False
    """Mirror an image in every other epoch, and not at random (Jordan, 2024)."""
    scale: float = 1
    """Scale jitter: each image is enlarged by a factor between 1 and this."""
    cutout: float = 0
    """Cutout: the side of the blanked square, as a fraction of the crop's (DeVries and Taylor, 2017)."""
    rotate: float = 0
    """Each image is rotated by up to this many degrees, in either direction."""
    vertical: bool = False
    """Flip half of the images vertically."""
    custom: str | None = None
    """A user's module:function from a float batch (N, 3, H, W) in 0..1 to another of that shape."""
    color: float = 0
    """Colour jitter: brightness, contrast and saturation each change by a factor within 1 ± this."""
    mixup: float = 0
    """Mixup (Zhang et al., 2018): pairs of images and labels are blended by a Beta(this, this) share."""
