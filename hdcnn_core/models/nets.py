"""The base net, which is cut into shared layers and a component."""

import copy
import itertools
import pkgutil
from collections.abc import Sequence
from typing import Any

import torch
from torch import Tensor, nn
from torch.nn.attention import SDPBackend, sdpa_kernel

from hdcnn_core.backbones import Architecture, backbone_of
from hdcnn_core.errors import InfeasibleError
from hdcnn_core.models.heads import hidden_layers


class Normalize(nn.Module):
    """Normalises pixels to zero mean and unit variance, and resizes them if the architecture has a size.

    As a layer, it is stored and exported with the weights.
    """

    mean: Tensor
    std: Tensor

    def __init__(self, size: int | None = None, interpolation: str = "bilinear") -> None:
        super().__init__()
        self.size, self.interpolation = size, interpolation
        self.register_buffer("mean", torch.zeros(3))
        self.register_buffer("std", torch.ones(3))

    def forward(self, pixels: Tensor) -> Tensor:
        values = (pixels - self.mean.view(3, 1, 1)) / self.std.view(3, 1, 1)
        if not self.size or values.shape[2:] == (self.size, self.size):
            return values
        return nn.functional.interpolate(
            values, (self.size, self.size), mode=self.interpolation, antialias=True
        )


class Component(nn.Module):
    """The layers after the cut. They map the shared layers' features to logits (N, classes)."""

    def __init__(self, body: nn.Sequential, classifier: nn.Linear) -> None:
        super().__init__()
        self.body = body
        self.classifier = classifier

    def forward(self, features: Tensor) -> Tensor:
        hidden = self.body(features)
        # bf16 logits have three digits, which would tie classes that are not tied.
        with torch.autocast(hidden.device.type, enabled=False):
            logits: Tensor = self.classifier(hidden.float())
        return logits

    def for_classes(self, classes: Sequence[int]) -> Component:
        """Return a copy whose classifier keeps only the rows of these classes."""
        component = copy.deepcopy(self)
        component.classifier.weight = nn.Parameter(self.classifier.weight.detach()[list(classes)])
        component.classifier.bias = nn.Parameter(self.classifier.bias.detach()[list(classes)])
        component.classifier.out_features = len(classes)
        return component


class BaseNet(nn.Module):
    """A flat classifier: pixels (N, 3, *size) to logits. Its `rear` is the coarse component."""

    def __init__(self, architecture: Architecture, classes: int, size: Sequence[int], **options: Any) -> None:
        """`options` go to the backbone's function."""
        super().__init__()
        backbone = backbone_of(architecture.backbone)
        blocks = pkgutil.resolve_name(f"hdcnn_core.backbones.{backbone.blocks}")(architecture, **options)
        self._default_cut = backbone.shared or len(blocks) - max(1, len(blocks) // 4)
        layers = nn.Sequential(*itertools.chain(*blocks))
        self._features = _width(layers, [architecture.size] * 2 if architecture.size else size)
        self.depth = len(matrix_layers(layers))
        """The number of the backbone's convolutions and linear layers."""
        self._layer_names = list(backbone.layers or (f"layer{n + 1}" for n in range(self.depth)))
        self._cuts = [0, *itertools.accumulate(map(len, blocks))]
        self.normalize = Normalize(architecture.size, architecture.interpolation)
        self.takes_features = False
        """True if it lacks its frozen layers, and takes their output in place of pixels."""
        self.add_head(layers, architecture, classes)

    def add_head(self, layers: nn.Sequential, architecture: Architecture, classes: int) -> None:
        """Complete a net that has no head yet, from its backbone's layers."""
        self.frozen = self.frozen_blocks(architecture)
        self._default_cut = self.frozen or self._default_cut
        head = architecture.head
        self._layer_names += [f"head{n + 1}" for n in range(len(head))]
        self._cuts += [len(layers) + n + 1 for n in range(len(head))]
        layers.extend(hidden_layers(self._features, head, architecture.head_dropout))
        self.trunk = nn.Sequential()
        self.rear = Component(layers, nn.Linear([self._features, *head][-1], classes))
        self.cut(None)

    @property
    def blocks(self) -> int:
        """The number of blocks: the backbone's, and one for each layer of the head."""
        return len(self._cuts) - 1

    def frozen_blocks(self, architecture: Architecture) -> int:
        """Return how many blocks the architecture freezes. This net must have no head."""
        frozen = self.blocks if architecture.frozen == "all" else architecture.frozen
        if not -self.blocks < frozen <= self.blocks:
            raise InfeasibleError(
                f"model.frozen: this backbone has {self.blocks} blocks, so {frozen} is too many"
            )
        return frozen + self.blocks if frozen < 0 else frozen

    def layers_of(self, blocks: int) -> list[nn.Module]:
        """Return the layers of the first blocks."""
        return [*self.trunk, *self.rear.body][: self._cuts[blocks]]

    def cut(self, shared: int | None) -> None:
        """Make the first `shared` blocks the trunk, or the backbone's default if None. No output changes."""
        shared = self._default_cut if shared is None else shared
        if shared > self.blocks:
            raise InfeasibleError(f"model.shared: {shared} is above this backbone's {self.blocks} blocks")
        if shared < self.frozen:
            raise InfeasibleError(f"model.shared: {shared} is below the {self.frozen} frozen blocks")
        layers, at = [*self.trunk, *self.rear.body], self._cuts[shared]
        self.trunk, self.rear.body = nn.Sequential(*layers[:at]), nn.Sequential(*layers[at:])

    def rear_layers(self) -> dict[str, str]:
        """Map the user's name for each of the `matrix_layers` after the cut to its path in `rear`."""
        paths = matrix_layers(self.rear)
        return dict(zip(self._layer_names[len(self._layer_names) - len(paths) :], paths, strict=True))

    def shared(self, pixels: Tensor) -> Tensor:
        features: Tensor = self.trunk(pixels if self.takes_features else self.normalize(pixels))
        return features

    def forward(self, pixels: Tensor) -> Tensor:
        logits: Tensor = self.rear(self.shared(pixels))
        return logits


@torch.no_grad()
def _width(layers: nn.Module, size: Sequence[int]) -> int:
    try:
        features = layers.eval()(torch.zeros(1, 3, *size))
    except (RuntimeError, AssertionError) as error:
        raise InfeasibleError(f"data.size: this backbone cannot take {size[1]}×{size[0]} ({error})") from None
    layers.train()
    return int(features.shape[1])


def classifiers(module: nn.Module) -> list[nn.Linear]:
    return [part.classifier for part in module.modules() if isinstance(part, Component)]


def matrix_layers(module: nn.Module) -> dict[str, nn.Conv2d | nn.Linear]:
    """Return the convolutions and hidden linear layers by path, without any component's classifier."""
    last = classifiers(module)
    return {
        path: layer
        for path, layer in module.named_modules()
        if isinstance(layer, nn.Conv2d | nn.Linear) and layer not in last
    }


def count_parameters(module: nn.Module) -> int:
    return sum(parameter.numel() for parameter in module.parameters())


@torch.no_grad()
def count_flops(module: nn.Module, one_input: Tensor) -> int:
    """Count the operations of convolutions, matrix products and attention, at two per multiply-add.

    The module must be in evaluation mode. Attention runs as plain matrix products, since torch counts
    its fused kernels on some devices and not on others.
    """
    from torch.utils.flop_counter import FlopCounterMode  # it loads Triton, which predicting does not need

    fast_path = torch.backends.mha.get_fastpath_enabled()
    torch.backends.mha.set_fastpath_enabled(False)
    try:
        with sdpa_kernel(SDPBackend.MATH), FlopCounterMode(display=False) as counter:
            module(one_input)
    finally:
        torch.backends.mha.set_fastpath_enabled(fast_path)
    return int(counter.get_total_flops())
