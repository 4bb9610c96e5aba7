"""The table of building blocks. It can be read without importing torch."""

from dataclasses import dataclass


@dataclass(frozen=True)
class Backbone:
    layers: str
    """Import path of a function (batch_norm, dropout) -> `Layers`."""
    crop: float = 1.0
    """The net sees this part of each side of an image."""
    pad: float = 0.0
    """A crop may reach past the edge by this part of the side."""
    min_size: int = 1


BACKBONES = {
    "nin": Backbone("hdcnn_core.backbones.nin:cifar100_nin", crop=26 / 32, pad=0.0, min_size=8),
    "tiny": Backbone("hdcnn_core.backbones.tiny:tiny", crop=1.0, pad=1 / 8),
}
