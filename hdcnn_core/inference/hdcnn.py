"""Runs a base net and its fine components on batches of views."""

from collections.abc import Iterable, Iterator, Mapping
from dataclasses import dataclass
from itertools import chain

import torch
from torch import Tensor

from hdcnn_core.device import Compute
from hdcnn_core.inference.fusion import fused
from hdcnn_core.inference.gate import Gate
from hdcnn_core.inference.gating import Mixture, mix
from hdcnn_core.models.nets import BaseNet, Component
from hdcnn_core.training.batches import Views
from hdcnn_core.training.loop import require_finite

FEATURE_BYTES = {"cpu": 2**26, "cuda": 2**31}
"""The shared layers' features are collected up to this size, so that each component gets large batches."""
REAR_BATCHES = 4
"""Feature maps shrink towards the rear, so a pass there takes this many of the shared layers' batches."""


@dataclass(frozen=True)
class _Chunk:
    """The shared layers' `features` for a run of images: for each size of view, (n, views, ...)."""

    features: list[Tensor]
    batch_size: int


@dataclass(frozen=True)
class HDCNN:
    """With no `fine` components, this is the flat base net. All modules are in evaluation mode."""

    base: BaseNet
    fine: Mapping[int, Component]
    """By group index. Only one is used at a time, so the mapping may load them on demand."""
    compute: Compute

    def outputs(self, batches: Iterable[Views]) -> list[Tensor]:
        """Return the probabilities of the coarse component and of each fine one, to score any gating."""
        found = [
            [self._probabilities(net, chunk) for net in chain([self.base.rear], self.fine.values())]
            for chunk in self._chunks(batches)
        ]
        return [torch.cat(parts) for parts in zip(*found, strict=True)]

    def predict(self, batches: Iterable[Views], gate: Gate) -> Mixture:
        """Run each fine component on only the images that the coarse component sends to it."""

        def mixed(chunk: _Chunk) -> Mixture:
            coarse = self._probabilities(self.base.rear, chunk)
            return mix(coarse, gate, lambda k, rows: self._probabilities(self.fine[k], chunk, rows))

        return Mixture.concatenate(map(mixed, self._chunks(batches)))

    def _chunks(self, batches: Iterable[Views]) -> Iterator[_Chunk]:
        remaining = iter(batches)
        while True:
            collected, room = [], FEATURE_BYTES[self.compute.device.type]
            with fused(self.base.trunk):
                while room > 0 and (views := next(remaining, None)):
                    collected.append([self._features(group) for group in views])
                    room -= sum(features.nbytes for features in collected[-1])
            if not collected:
                return
            batch_size = len(collected[0][0]) * (REAR_BATCHES if len(self.base.trunk) else 1)
            yield _Chunk([torch.cat(parts) for parts in zip(*collected, strict=True)], batch_size)

    def _features(self, views: Tensor) -> Tensor:
        """Return the shared features with channels last in shape too, so that indexing keeps the layout."""
        with torch.no_grad(), self.compute.autocast():
            return self.base.shared(views.flatten(0, 1)).movedim(1, -1).unflatten(0, views.shape[:2])  # type: ignore[no-any-return]

    def _probabilities(self, component: Component, chunk: _Chunk, rows: Tensor | None = None) -> Tensor:
        """Return the component's probabilities for these `rows` of the chunk, averaged over the views."""

        def mean(features: Tensor) -> Tensor:
            logits = require_finite(component(features.flatten(0, 1).movedim(-1, 1)), "an output")
            return logits.softmax(dim=1).view(*features.shape[:2], -1).mean(dim=1)

        if rows is None:
            rows = torch.arange(len(chunk.features[0]), device=self.compute.device)
        with torch.no_grad(), self.compute.autocast(), fused(component):
            by_size = [
                torch.cat([mean(features.index_select(0, some)) for some in rows.split(chunk.batch_size)])
                for features in chunk.features
            ]
            return torch.stack(by_size).mean(dim=0)
