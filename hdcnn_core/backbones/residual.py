"""Residual nets for small images."""

from torch import Tensor, nn

from hdcnn_core.backbones import Architecture
from hdcnn_core.backbones.layers import Blocks, Stack, global_average, halve
from hdcnn_core.models.whitening import PatchWhitening


class Residual(nn.Module):
    def __init__(self, *layers: nn.Module) -> None:
        super().__init__()
        self.branch = nn.Sequential(*layers)

    def forward(self, features: Tensor) -> Tensor:
        change: Tensor = self.branch(features)
        if change.shape != features.shape:  # He et al.'s shortcut A, which has no parameters
            new_channels = change.shape[1] - features.shape[1]
            features = nn.functional.pad(features[:, :, ::2, ::2], (0, 0, 0, 0, 0, new_channels))
        return change + features


def resnet20(architecture: Architecture) -> Blocks:
    """The CIFAR net of He et al. (2016)."""
    stack = Stack(architecture)
    blocks: Blocks = [[stack.conv(16, 3)]]
    for width, stride in ((16, 1), (32, 2), (64, 2)):
        units = (Residual(stack.conv(width, 3, s), stack.conv(width, 3, relu=False)) for s in (stride, 1, 1))
        blocks.append([layer for unit in units for layer in (unit, nn.ReLU(inplace=True))])
    blocks[-1] += [*global_average(), nn.Dropout(architecture.dropout)]
    return blocks


def compact(architecture: Architecture) -> Blocks:
    """Made to train fast: nothing runs at full resolution, and pooling comes before batch norm."""
    stack = Stack(architecture)

    def conv(width: int, *pool: nn.Module, kernel: int = 3) -> nn.Module:
        return nn.Sequential(
            stack.plain(width, kernel, bias=not stack.batch_norm), *pool, *stack.norm(), nn.SiLU()
        )

    stem = PatchWhitening(4, stride=2, components=32)
    stack.channels = stem.outputs
    return [
        [stem, nn.SiLU(), conv(64)],
        [conv(128, halve())],
        [Residual(conv(128), conv(128))],
        [conv(256, halve())],
        [Residual(conv(256), conv(256))],
        [conv(768, kernel=1), *global_average(), nn.Dropout(architecture.dropout)],
    ]
