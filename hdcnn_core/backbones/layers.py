"""What a backbone is made of."""

from typing import NamedTuple

from torch import nn


class Layers(NamedTuple):
    shared: list[nn.Module]
    """The preceding layers, which all components of an HD-CNN share."""
    rear: list[nn.Module]
    """The rest, up to a flat vector of `width` features."""
    width: int


def conv(inputs: int, outputs: int, kernel: int, batch_norm: bool, relu: bool = True) -> nn.Module:
    """A convolution that keeps the size of the image."""
    unit = nn.Sequential(nn.Conv2d(inputs, outputs, kernel, padding=kernel // 2, bias=not batch_norm))
    if batch_norm:
        unit.append(nn.BatchNorm2d(outputs))
    if relu:
        unit.append(nn.ReLU(inplace=True))
    return unit


def global_average() -> list[nn.Module]:
    return [nn.AdaptiveAvgPool2d(1), nn.Flatten()]
