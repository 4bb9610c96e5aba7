"""A pretrained backbone whose first blocks are frozen, and the nets that are built on their output."""

import copy
from collections.abc import Mapping, Sequence
from dataclasses import replace
from functools import cache

import torch
from torch import Tensor, nn

from hdcnn_core.backbones import Architecture
from hdcnn_core.backbones.external import MEAN, STD
from hdcnn_core.models.nets import BaseNet, count_flops, count_parameters

IMAGENET_STATISTICS = (123.675, 116.28, 103.53), (58.395, 57.12, 57.375)
"""The mean and deviation for weights that come with none. The data's own would change with each new image."""


def backbone_alone(architecture: Architecture) -> Architecture:
    """Return the architecture without the settings that only concern its trained layers."""
    return replace(architecture, dropout=0, head=(), head_dropout=0, frozen=0)


class PretrainedBackbone:
    """Built once, since that takes far longer than training a head. Its own weights never change."""

    def __init__(
        self, architecture: Architecture, size: Sequence[int], weights: Mapping[str, Tensor]
    ) -> None:
        self.net, self._size = BaseNet(backbone_alone(architecture), 1, size, weights=weights).eval(), size
        statistics = (weights[MEAN], weights[STD]) if MEAN in weights else IMAGENET_STATISTICS
        self.net.normalize.mean, self.net.normalize.std = map(torch.as_tensor, statistics)
        self.front_costs = cache(self._front_costs)

    def front(self, architecture: Architecture) -> nn.Sequential:
        """Return the frozen layers, which map pixels to features."""
        return self._front(self.net.frozen_blocks(architecture))

    def with_head(self, architecture: Architecture, classes: int, on_features: bool) -> BaseNet:
        """Return a net with its own copy of the other layers, and a new head.

        If `on_features`, it leaves out the frozen layers and takes their output. Its tensors have the same
        names either way, so the state of one loads into the other.
        """
        _, *frozen = self.front(architecture)
        stand_ins = {id(layer): nn.Identity() if on_features else layer for layer in frozen}
        net = copy.deepcopy(self.net, stand_ins)
        layers = nn.Sequential(*net.trunk, *net.rear.body)
        layers[-1] = nn.Dropout(architecture.dropout)
        net.add_head(layers, architecture, classes)
        net.takes_features = on_features
        return net.train(on_features)

    def _front(self, blocks: int) -> nn.Sequential:
        layers = (layer for layer in self.net.layers_of(blocks) if not isinstance(layer, nn.Dropout))
        return nn.Sequential(self.net.normalize, *layers).eval()

    def _front_costs(self, blocks: int) -> dict[str, int]:
        front = self._front(blocks)
        return {
            "params": count_parameters(front),
            "flops": count_flops(front, self.net.normalize.mean.new_zeros(1, 3, *self._size)),
            "bytes": sum(tensor.nbytes for tensor in front[1:].state_dict().values()),
        }


def load_trained(net: BaseNet, state: Mapping[str, Tensor]) -> None:
    """Load a base net's stored state, which lacks any frozen layers."""
    frozen = net.trunk.state_dict(prefix="trunk.") if net.frozen else {}
    net.load_state_dict(frozen | dict(state))
