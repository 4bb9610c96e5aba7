"""Four small convolutions for images of any size: the real code path, in seconds."""

from torch import nn

from hdcnn_core.backbones.layers import Layers, conv, global_average


def tiny(batch_norm: bool, dropout: float) -> Layers:
    def shrink() -> nn.Module:
        return nn.MaxPool2d(2, ceil_mode=True)

    return Layers(
        shared=[conv(3, 16, 3, batch_norm), conv(16, 32, 3, batch_norm), shrink()],
        rear=[
            conv(32, 64, 3, batch_norm),
            shrink(),
            conv(64, 64, 3, batch_norm),
            *global_average(),
            nn.Dropout(dropout),
        ],
        width=64,
    )
