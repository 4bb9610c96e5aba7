"""Plain stacks: VGG-16 (Simonyan and Zisserman, 2015), and CNN-1 to 3 (Basha et al., 2019)."""

from torch import Tensor, nn

from hdcnn_core.backbones import Architecture
from hdcnn_core.backbones.layers import Blocks, Resize, Stack, global_average, halve

WIDTHS = (64, 128, 256, 512, 512)
VGG16_DEPTHS = (2, 2, 3, 3, 3)


class AtLeast(nn.Module):
    """Stretches the feature map of a small image to the size of the kernel that follows."""

    def __init__(self, side: int) -> None:
        super().__init__()
        self.side = side

    def forward(self, features: Tensor) -> Tensor:
        height, width = (max(self.side, side) for side in features.shape[2:])
        return nn.functional.adaptive_avg_pool2d(features, (height, width))


def vgg16(architecture: Architecture) -> Blocks:
    """fc6 and fc7 are convolutions, so that on a larger image they slide, as dense testing needs."""
    stack = Stack(architecture)
    blocks = [
        [*(stack.conv(width, 3) for _ in range(depth)), halve()]
        for width, depth in zip(WIDTHS, VGG16_DEPTHS, strict=True)
    ]
    fc6 = [AtLeast(7), stack.conv(4096, 7, pad=False), nn.Dropout(architecture.dropout)]
    return [*blocks, fc6, [stack.conv(4096, 1), nn.Dropout(architecture.dropout), *global_average()]]


def cnn1(architecture: Architecture) -> Blocks:
    stack = Stack(architecture)
    return [
        [Resize(35), stack.plain(96, 5, pad=False), nn.ReLU(inplace=True), *stack.norm()],
        [stack.plain(256, 5, pad=False), nn.ReLU(inplace=True), *stack.norm(), nn.MaxPool2d(2)],
        [stack.plain(384, 3), nn.ReLU(inplace=True)],
        [stack.plain(384, 3), nn.ReLU(inplace=True)],
        [stack.plain(256, 3), nn.ReLU(inplace=True), nn.Flatten(), nn.Dropout(architecture.dropout)],
    ]


def cnn2(architecture: Architecture) -> Blocks:
    return _cifar_vgg(architecture, (2, 2, 2, 2, 2))


def cnn3(architecture: Architecture) -> Blocks:
    return _cifar_vgg(architecture, VGG16_DEPTHS)


def _cifar_vgg(architecture: Architecture, depths: tuple[int, ...]) -> Blocks:
    """At a dropout of 0.5 the rates are the authors': 0.3 in the first block, and 0.4 in the others."""
    stack, blocks = Stack(architecture), []
    for width, depth, share in zip(WIDTHS, depths, (0.6, 0.8, 0.8, 0.8, 0.8), strict=True):
        block: list[nn.Module] = []
        for _ in range(depth):
            block += [stack.plain(width, 3), nn.ReLU(inplace=True), *stack.norm()]
            block.append(nn.Dropout(share * architecture.dropout))
        blocks.append([*block[:-1], halve()])
    blocks[0].insert(0, Resize(32))
    blocks[-1] += [nn.Flatten(), nn.Dropout(architecture.dropout)]
    return blocks
