"""Four small convolutions for images of any size: the real code path, in seconds."""

from torch import nn

from hdcnn_core.backbones import Architecture
from hdcnn_core.backbones.layers import Blocks, Stack, global_average, halve


def tiny(architecture: Architecture) -> Blocks:
    stack = Stack(architecture)
    return [
        [stack.conv(16, 3), stack.conv(32, 3), halve()],
        [stack.conv(64, 3), halve()],
        [stack.conv(64, 3), *global_average(), nn.Dropout(architecture.dropout)],
    ]
