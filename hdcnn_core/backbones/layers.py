"""The layers from which the built-in backbones are made."""

from torch import Tensor, nn

from hdcnn_core.backbones import Architecture

Blocks = list[list[nn.Module]]
"""Layers from normalised pixels to a flat vector of features. An HD-CNN may be cut after any block."""


class Stack:
    """Builds convolutions in sequence, tracking their channels and applying the architecture's width."""

    def __init__(self, architecture: Architecture, width: float = 1) -> None:
        self.batch_norm, self.width = architecture.batch_norm, architecture.width * width
        self.channels = 3

    def plain(
        self, outputs: int, kernel: int, stride: int = 1, pad: bool = True, bias: bool = True
    ) -> nn.Conv2d:
        inputs, self.channels = self.channels, max(2, round(outputs * self.width))
        return nn.Conv2d(inputs, self.channels, kernel, stride, (kernel - 1) // 2 if pad else 0, bias=bias)

    def norm(self) -> list[nn.Module]:
        return [nn.BatchNorm2d(self.channels)] if self.batch_norm else []

    def conv(
        self, outputs: int, kernel: int, stride: int = 1, pad: bool = True, relu: bool = True
    ) -> nn.Module:
        """Convolution, batch norm, ReLU."""
        layer = self.plain(outputs, kernel, stride, pad, bias=not self.batch_norm)
        return nn.Sequential(layer, *self.norm(), *[nn.ReLU(inplace=True)] * relu)


class Resize(nn.Module):
    """Resizes its input, for a net that takes only one size."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.size = (side, side)

    def forward(self, images: Tensor) -> Tensor:
        return images if images.shape[2:] == self.size else resized(images, self.size)


def resized(images: Tensor, size: tuple[int, ...]) -> Tensor:
    scaled: Tensor = nn.functional.interpolate(images.float(), size, mode="bilinear", antialias=True)
    return scaled


def halve() -> nn.Module:
    return nn.MaxPool2d(2, ceil_mode=True)


def global_average() -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
