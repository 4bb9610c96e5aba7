"""Makes a new base net ready for its first step."""

from collections.abc import Mapping
from typing import Literal

import torch
from torch import Tensor, nn

from hdcnn_core.backbones.foreign import MEAN, STD
from hdcnn_core.batches import Images
from hdcnn_core.nets import BaseNet, matrix_layers
from hdcnn_core.whitening import PatchWhitening

WHITENING_PIXELS = 2**21


@torch.no_grad()
def initialize(
    net: BaseNet,
    images: Images,
    init: float | Literal["he"] | None,
    pretrained: Mapping[str, Tensor],
    standardize: bool,
) -> None:
    """`init` is a Gaussian's standard deviation or He's rule, for layers that are not pretrained."""
    for layer in [*([] if pretrained else matrix_layers(net).values()), net.rear.classifier] if init else ():
        if isinstance(init, str):
            nn.init.kaiming_normal_(layer.weight)
        elif init:
            layer.weight.normal_(std=init)
        if layer.bias is not None:
            layer.bias.zero_()
    if standardize:
        statistics = (pretrained[MEAN], pretrained[STD]) if MEAN in pretrained else images.statistics()
        net.normalize.mean, net.normalize.std = statistics
    for module in net.modules():
        if isinstance(module, PatchWhitening):
            sample = images.sample(max(1, WHITENING_PIXELS // images.pixels[0, ..., 0].numel()))
            module.fit(net.normalize(sample.centres()))
