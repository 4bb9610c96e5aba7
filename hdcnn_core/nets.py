"""The building block net, cut into shared layers and a component."""

import copy
import pkgutil
from collections.abc import Sequence

import torch
from torch import Tensor, nn
from torch.utils.flop_counter import FlopCounterMode

from hdcnn_core.backbones import Backbone


class Normalize(nn.Module):
    """Pixel bytes to zero mean and unit variance. As a layer, it is stored with the weights."""

    mean: Tensor
    std: Tensor

    def __init__(self) -> None:
        super().__init__()
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("std", torch.ones(3))

    def forward(self, pixels: Tensor) -> Tensor:
        return (pixels - self.mean.view(3, 1, 1)) / self.std.view(3, 1, 1)


class Component(nn.Module):
    """Rear layers: the shared layers' features to logits (N, classes)."""

    def __init__(self, body: nn.Module, classifier: nn.Linear) -> None:
        super().__init__()
        self.body = body
        self.classifier = classifier

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.body(features)
        # bf16 logits have three digits, which would tie classes that are not tied.
        with torch.autocast(hidden.device.type, enabled=False):
            logits: Tensor = self.classifier(hidden.float())
        return logits

    def narrowed(self, classes: Sequence[int]) -> "Component":
        """A copy that tells only these classes apart, and starts from what this one knows of them."""
        twin = copy.deepcopy(self)
        twin.classifier.weight = nn.Parameter(self.classifier.weight.detach()[list(classes)])
        twin.classifier.bias = nn.Parameter(self.classifier.bias.detach()[list(classes)])
        twin.classifier.out_features = len(classes)
        return twin


class BaseNet(nn.Module):
    """A flat classifier: pixel bytes (N, 3, H, W) to logits. Its `rear` is the coarse component."""

    def __init__(self, backbone: Backbone, classes: int, batch_norm: bool = True, dropout: float = 0) -> None:
        super().__init__()
        layers = pkgutil.resolve_name(backbone.layers)(batch_norm, dropout)
        self.normalize = Normalize()
        self.trunk = nn.Sequential(*layers.shared)
        self.rear = Component(nn.Sequential(*layers.rear), nn.Linear(layers.width, classes))

    def shared(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.trunk(self.normalize(pixels))
        return features

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.rear(self.shared(pixels))
        return logits


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


@torch.no_grad()
def count_flops(module: nn.Module, one_input: Tensor) -> int:
    """Operations of the convolutions and matrix products, at two a multiply-add. Needs evaluation mode."""
    with FlopCounterMode(display=False) as counter:
        module(one_input)
    return int(counter.get_total_flops())
