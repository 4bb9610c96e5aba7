"""The paper's two Networks in Network (Lin et al., 2014).

The last 1×1 convolution of each is the classifier, applied after the average.
"""

from torch import nn

from hdcnn_core.backbones import Architecture
from hdcnn_core.backbones.layers import Blocks, Stack, global_average


def cifar100_nin(architecture: Architecture, width: float = 1) -> Blocks:
    """Section 7.2."""
    stack = Stack(architecture, width)

    def block(kernel: int, *pointwise: int) -> list[nn.Module]:
        # The original has no ReLU after a block's first convolution.
        return [stack.conv(192, kernel, relu=stack.batch_norm), *(stack.conv(n, 1) for n in pointwise)]

    return [
        [*block(5, 160, 96), _pool(), nn.Dropout(architecture.dropout)],
        [*block(5, 192, 192), _pool(), nn.Dropout(architecture.dropout)],
        [*block(3, 192), *global_average()],
    ]


def double_nin(architecture: Architecture) -> Blocks:
    return cifar100_nin(architecture, width=2)


def imagenet_nin(architecture: Architecture) -> Blocks:
    """Section 7.3.1."""
    stack = Stack(architecture)
    return [
        [stack.conv(96, 11, stride=4, pad=False), stack.conv(96, 1), stack.conv(96, 1), _pool()],
        [stack.conv(256, 5), stack.conv(256, 1), stack.conv(256, 1), _pool()],
        [
            stack.conv(384, 3),
            stack.conv(384, 1),
            stack.conv(384, 1),
            _pool(),
            nn.Dropout(architecture.dropout),
        ],
        [stack.conv(1024, 3), stack.conv(1024, 1), *global_average()],
    ]


def _pool() -> nn.Module:
    return nn.MaxPool2d(3, 2, ceil_mode=True)
