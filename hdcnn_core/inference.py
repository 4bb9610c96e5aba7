"""Runs a base net and its fine components on batches of views (N, V, 3, h, w)."""

from collections.abc import Mapping, Sequence
from dataclasses import dataclass

import torch
from torch import Tensor

from hdcnn_core.device import Compute
from hdcnn_core.gating import Mixture, mix
from hdcnn_core.nets import BaseNet, Component
from hdcnn_core.training import require_finite


@dataclass(frozen=True)
class HDCNN:
    """With no `fine` components, this is the flat base net. All modules are in evaluation mode."""

    base: BaseNet
    fine: Mapping[int, Component]
    """By the index of its group."""
    compute: Compute

    def outputs(self, views: Tensor) -> list[Tensor]:
        """The probabilities of the coarse component, then of every fine one. They can score any β."""
        features = self._features(views)
        return [self._probabilities(part, features) for part in (self.base.rear, *self.fine.values())]

    def predict(self, views: Tensor, groups: Sequence[Sequence[int]], beta: float | None) -> Mixture:
        """Run each fine component on only the images that the coarse component sends to it."""
        features = self._features(views)
        coarse = self._probabilities(self.base.rear, features)
        return mix(coarse, groups, beta, lambda k, rows: self._probabilities(self.fine[k], features[rows]))

    def _features(self, views: Tensor) -> Tensor:
        with torch.no_grad(), self.compute.autocast():
            features = self.base.shared(views.flatten(0, 1))
        return features.view(*views.shape[:2], *features.shape[1:])

    def _probabilities(self, component: Component, features: Tensor) -> Tensor:
        with torch.no_grad(), self.compute.autocast():
            logits = component(features.flatten(0, 1))
        return require_finite(logits, "an output").softmax(dim=1).view(*features.shape[:2], -1).mean(dim=1)
