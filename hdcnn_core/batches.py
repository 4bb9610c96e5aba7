"""Images that stay on the device as bytes, and are cropped and mirrored a batch at a time."""

import math
from collections.abc import Iterator, Sequence
from dataclasses import dataclass, replace
from typing import Self

import torch
from torch import Tensor

from hdcnn_core.backbones import Backbone
from hdcnn_core.errors import InfeasibleError

EVALUATION_PIXELS = {"cpu": 2**16, "cuda": 2**21}
"""Pixels a forward pass: what stays in a CPU's cache, and what fills a GPU."""


@dataclass(frozen=True)
class Window:
    """A crop's size, and how far it may move from the centre; each (vertical, horizontal)."""

    size: tuple[int, ...]
    reach: tuple[int, ...]

    @classmethod
    def of(cls, backbone: Backbone, image_size: Sequence[int]) -> Self:
        if min(image_size) < backbone.min_size:
            raise InfeasibleError(
                f"data.size: this backbone needs at least {backbone.min_size} pixels a side"
            )
        margins = [round(side * (1 - backbone.crop) / 2) for side in image_size]
        pairs = list(zip(image_size, margins, strict=True))
        return cls(
            size=tuple(side - 2 * margin for side, margin in pairs),
            reach=tuple(margin + int(side * backbone.pad) for side, margin in pairs),
        )


@dataclass(frozen=True)
class Images:
    """Some `rows` (n) of a data set's `pixels` (N, H, W, 3), with their `labels` (n). Copies no pixel."""

    pixels: Tensor
    rows: Tensor
    labels: Tensor
    window: Window

    def __len__(self) -> int:
        return len(self.rows)

    def of_classes(self, classes: Sequence[int]) -> Self:
        """The images of these ascending classes, labelled by position among them."""
        wanted = self.labels.new_tensor(classes)
        keep = torch.isin(self.labels, wanted)
        return replace(self, rows=self.rows[keep], labels=torch.searchsorted(wanted, self.labels[keep]))

    def statistics(self) -> tuple[Tensor, Tensor]:
        """Mean and standard deviation of each channel."""
        moments = self.pixels.new_zeros(2, 3, dtype=torch.float64)
        for rows in self.rows.split(self._batch_size()):
            values = self.pixels[rows].view(-1, 3).double()
            moments += torch.stack([values.sum(0), values.square().sum(0)])
        mean, square = moments / (len(self) * self.pixels[0, ..., 0].numel())
        return mean.float(), (square - mean**2).clamp(min=1).sqrt().float()

    def shuffled(
        self, batch_size: int, mirror: bool, generator: torch.Generator
    ) -> Iterator[tuple[Tensor, ...]]:
        """An epoch of augmented (pixels, labels). The last batch is filled up from the first."""
        count = math.ceil(len(self) / batch_size) * batch_size
        order = torch.randperm(len(self), generator=generator)[torch.arange(count) % len(self)]
        down, right = (torch.randint(-r, r + 1, (count,), generator=generator) for r in self.window.reach)
        flip = torch.randint(1 + mirror, (count,), generator=generator)
        plan = torch.stack([order, down, right, flip]).to(self.pixels.device)
        for batch in plan.split(batch_size, dim=1):
            yield self._crop(self.rows[batch[0]], batch[1:]), self.labels[batch[0]]

    def views(self, count: int) -> Iterator[Tensor]:
        """Batches (n, count, 3, h, w), in order. The views are the centre and corners, each also mirrored."""
        down, right = self.window.reach
        places = [(0, 0), (-down, -right), (-down, right), (down, -right), (down, right)]
        moves = self.rows.new_tensor([(*place, flip) for place in places for flip in (0, 1)][:count]).T
        for rows in self.rows.split(max(1, self._batch_size() // count)):
            crops = self._crop(rows.repeat_interleave(count), moves.repeat(1, len(rows)))
            yield crops.unflatten(0, (len(rows), count))

    def _batch_size(self) -> int:
        return max(1, EVALUATION_PIXELS[self.pixels.device.type] // math.prod(self.window.size))

    def _crop(self, rows: Tensor, moves: Tensor) -> Tensor:
        """One gather does the crop, the mirror and the edge padding, and gives channels-last (n, 3, h, w)."""
        down, right, flip = moves[:, :, None]
        ys, xs = (
            (torch.arange(size, device=rows.device) + (side - size) // 2 + move).clamp(0, side - 1)
            for side, size, move in zip(self.pixels.shape[1:3], self.window.size, (down, right), strict=True)
        )
        xs = torch.where(flip.bool(), xs.flip(1), xs)
        return self.pixels[rows[:, None, None], ys[:, :, None], xs[:, None, :]].permute(0, 3, 1, 2)
