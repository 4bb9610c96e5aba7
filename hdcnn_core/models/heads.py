"""The fully connected layers between a backbone's features and its classifier (Basha et al., 2019)."""

import itertools
from collections.abc import Sequence

from torch import nn


class Hidden(nn.Sequential):
    def __init__(self, inputs: int, width: int, dropout: float) -> None:
        super().__init__(
            nn.Linear(inputs, width), nn.ReLU(inplace=True), nn.BatchNorm1d(width), nn.Dropout(dropout)
        )


def hidden_layers(features: int, head: Sequence[int], dropout: float) -> list[nn.Module]:
    return [Hidden(*sizes, dropout) for sizes in itertools.pairwise([features, *head])]


def head_matrices(module: nn.Module) -> list[nn.Linear]:
    hidden = (part for part in module.modules() if isinstance(part, Hidden))
    return [layer for part in hidden for layer in part if isinstance(layer, nn.Linear)]
