"""CIFAR100-NIN, the Network in Network (Lin et al., 2014) of the paper's section 7.2."""

from torch import nn

from hdcnn_core.backbones.layers import Layers, conv, global_average


def cifar100_nin(batch_norm: bool, dropout: float) -> Layers:
    def block(inputs: int, kernel: int, first: int, *pointwise: int) -> list[nn.Module]:
        # The original has no ReLU after a block's first convolution.
        layers = [conv(inputs, first, kernel, batch_norm, relu=batch_norm)]
        widths = zip((first, *pointwise), pointwise, strict=False)
        return layers + [conv(before, after, 1, batch_norm) for before, after in widths]

    def shrink() -> list[nn.Module]:
        return [nn.MaxPool2d(3, 2, ceil_mode=True), nn.Dropout(dropout)]

    # The last 1×1 convolution is linear, so it is the classifier, applied after the average.
    return Layers(
        shared=block(3, 5, 192, 160, 96) + shrink(),
        rear=block(96, 5, 192, 192, 192) + shrink() + block(192, 3, 192, 192) + global_average(),
        width=192,
    )
