"""Initialises a new base net: its weights, input normalisation and patch whitening."""

from collections.abc import Iterable, Mapping

import torch
from torch import Tensor, nn

from hdcnn_core.backbones.external import MEAN, STD
from hdcnn_core.models.heads import head_matrices
from hdcnn_core.models.nets import BaseNet, matrix_layers
from hdcnn_core.models.whitening import PatchWhitening
from hdcnn_core.training.batches import Images
from hdcnn_core.training.schedule import Init

WHITENING_PIXELS = 2**21


@torch.no_grad()
def initialize(
    net: BaseNet,
    images: Images,
    init: Init,
    pretrained: Mapping[str, Tensor],
    standardize: bool,
) -> None:
    new = head_matrices(net) if pretrained or net.takes_features else matrix_layers(net).values()
    initialize_layers([*new, net.rear.classifier], init)
    if standardize and not net.takes_features:
        statistics = (pretrained[MEAN], pretrained[STD]) if MEAN in pretrained else images.statistics()
        net.normalize.mean, net.normalize.std = statistics
    for module in net.modules():
        if isinstance(module, PatchWhitening):
            sample = images.sample(max(1, WHITENING_PIXELS // images.area))
            module.fit(net.normalize(sample.centre_crops()))


def copy_head(net: BaseNet, trained: Mapping[str, Tensor], hidden_layers: int) -> None:
    """Give the net the head and pixel statistics of one that was trained with its whole backbone frozen."""
    net.cut(net.blocks - hidden_layers)
    net.load_state_dict(net.state_dict() | dict(trained))
    net.cut(None)


@torch.no_grad()
def initialize_layers(layers: Iterable[nn.Conv2d | nn.Linear], init: Init) -> None:
    if init is None:
        return
    for layer in layers:
        if isinstance(init, str):
            nn.init.kaiming_normal_(layer.weight)
        else:
            layer.weight.normal_(std=init)
        if layer.bias is not None:
            layer.bias.zero_()
