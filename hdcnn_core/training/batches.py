"""Batches of images, stored as bytes and cropped and augmented on the device."""

import itertools
import math
from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field, replace
from typing import Self

import torch
from torch import Tensor, nn

from hdcnn_core.backbones import Backbone
from hdcnn_core.backbones.layers import resized
from hdcnn_core.errors import InfeasibleError
from hdcnn_core.training.augmentations import BatchRandom, cut_out, jitter_color
from hdcnn_core.training.custom import custom_augmentation
from hdcnn_core.training.pixels import Pixels, batches_of
from hdcnn_core.training.schedule import Augmentation

EVALUATION_PIXELS = {"cpu": 2**16, "cuda": 2**21}
"""Pixels per forward pass: what fits in a CPU's cache, and what fills a GPU."""

SLICED_PIXELS = 2**14
"""On a CPU, a crop this large is quicker to copy by itself than to gather with the others."""

Views = list[Tensor]
"""The test-time views of a batch: one tensor (n, views, 3, h, w) for each size of view."""
ViewSpec = int | tuple[float, ...]
"""A number of crops, or the scales of dense testing.

An odd number of crops, or negative scales, leave out the mirror images.
"""


@dataclass(frozen=True)
class CropWindow:
    """A crop's size, and how far it may move from the centre; each (vertical, horizontal)."""

    size: tuple[int, ...]
    reach: tuple[int, ...]
    resized: int | None = None
    """The side to which the net resizes a crop, if it does."""

    @property
    def net_pixels(self) -> int:
        """The pixels of one crop, as the backbone sees it."""
        return self.resized**2 if self.resized else math.prod(self.size)

    @classmethod
    def of(cls, backbone: Backbone, image_size: Sequence[int], resized: int | None = None) -> Self:
        if min(image_size) < backbone.min_size:
            raise InfeasibleError(
                f"data.size: this backbone needs at least {backbone.min_size} pixels a side"
            )
        return cls(*backbone.window(image_size), resized)


@dataclass
class DataPosition:
    """A position in the stream of training batches, with the random state needed to resume from it."""

    epoch: int = 0
    batches: int = 0
    """The number of batches done in that epoch."""
    opening: Tensor = field(default_factory=Tensor)
    """The generator's state at the start of that epoch."""
    latest: Tensor = field(default_factory=Tensor)


@dataclass(frozen=True)
class Images:
    """Some `rows` (n) of a data set's `pixels` (N, H, W, 3), with their `labels` (n). Copies no pixel."""

    pixels: Pixels
    rows: Tensor
    labels: Tensor
    window: CropWindow
    preprocess: Callable[[Tensor], Tensor] | None = None
    """ZCA, which is applied to whole images (n, H, W, 3), before any crop."""

    def __len__(self) -> int:
        return len(self.rows)

    @property
    def area(self) -> int:
        return math.prod(self.pixels.shape[1:3])

    def slice(self, start: int, stop: int) -> Self:
        return replace(self, rows=self.rows[start:stop], labels=self.labels[start:stop])

    def of_classes(self, classes: Sequence[int]) -> Self:
        """Return the images of these ascending classes, relabelled from 0."""
        wanted = self.labels.new_tensor(classes)
        keep = torch.isin(self.labels, wanted)
        return replace(self, rows=self.rows[keep], labels=torch.searchsorted(wanted, self.labels[keep]))

    def sample(self, count: int) -> Self:
        """Return at most `count` images, evenly spaced, since a split is ordered by class."""
        stride = math.ceil(len(self) / count)
        return replace(self, rows=self.rows[::stride], labels=self.labels[::stride])

    def statistics(self) -> tuple[Tensor, Tensor]:
        """Return the mean and standard deviation of each channel."""
        moments = self.rows.new_zeros(2, 3, dtype=torch.float64)
        for images in batches_of(self.pixels, self.rows, self._batch_size(math.prod(self.window.size))):
            values = images.view(-1, 3).double()
            moments += torch.stack([values.sum(0), values.square().sum(0)])
        mean, square = moments / (len(self) * self.area)
        return mean.float(), (square - mean**2).clamp(min=1).sqrt().float()

    def training_batches(
        self,
        batch_size: int,
        mirror: bool,
        augmentation: Augmentation,
        generator: torch.Generator,
        position: DataPosition | None = None,
        share: range | None = None,
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield augmented (pixels, labels) without end. An epoch's last batch is filled up from its first.

        The stream starts at `position` and keeps it up to date. With a `share`, it reads and yields only
        those places of each batch.

        A custom augmentation comes after the built-in ones. With ZCA, it and colour jitter come first
        instead: they must see plain pixels, and ZCA takes only whole images. Mixup is left to the loop.
        """
        position, share = position or DataPosition(), share or range(batch_size)
        random = BatchRandom(generator, batch_size, slice(share.start, share.stop), self.pixels.device)
        count = math.ceil(len(self) / batch_size) * batch_size
        side = torch.randint(2, (len(self),), generator=generator) if augmentation.alternate else None
        custom = custom_augmentation(augmentation.custom) if augmentation.custom else None
        for epoch in itertools.count(position.epoch):
            if done := position.batches:
                generator.set_state(position.opening)
            position.epoch, position.opening = epoch, generator.get_state()
            order = torch.randperm(len(self), generator=generator)[torch.arange(count) % len(self)]
            down, right = (torch.randint(-r, r + 1, (count,), generator=generator) for r in self.window.reach)
            flip = torch.randint(1 + mirror, (count,), generator=generator)
            if mirror and side is not None:
                flip = (side[order] + epoch) % 2
            plan = torch.stack([order, down, right, flip]).view(4, -1, batch_size)[:, done:, random.share]
            plan = plan.to(random.device)
            if done:
                generator.set_state(position.latest)
            wholes = batches_of(self.pixels, self.rows[plan[0].flatten()], len(share))
            for batch, whole in zip(plan.unbind(1), wholes, strict=True) if plan.numel() else ():
                # A seed from the position leaves no random state to checkpoint.
                seed = hash((generator.initial_seed(), epoch, position.batches, share.start))
                if self.preprocess:
                    plain = jitter_color(whole.permute(0, 3, 1, 2), augmentation.color, random)
                    whole = self.preprocess((custom(plain, seed) if custom else plain).permute(0, 2, 3, 1))
                if augmentation.vertical:
                    whole = torch.where(random.randint(2).view(-1, 1, 1, 1).bool(), whole.flip(1), whole)
                if augmentation.scale > 1 or augmentation.rotate:
                    crops = self._affine_crop(whole, batch[3], augmentation, random)
                else:
                    crops = self._crop(whole, torch.arange(len(share), device=plan.device), batch[1:])
                if not self.preprocess:
                    crops = jitter_color(crops, augmentation.color, random)
                crops = cut_out(crops, augmentation.cutout, random)
                if custom and not self.preprocess:
                    crops = custom(crops, seed)
                position.batches, position.latest = position.batches + 1, generator.get_state()
                yield crops, self.labels[batch[0]]
            position.batches = 0

    def views(self, viewing: ViewSpec) -> Iterator[Views]:
        """Yield the test-time views of each batch, in order.

        Crops are the centre and the corners, each followed by its mirror image. Dense testing uses the whole
        image and its mirror image at each scale.
        """
        if isinstance(viewing, int):
            down, right = self.window.reach
            places = [(0, 0), (-down, -right), (-down, right), (down, -right), (down, right)]
            flips = (0,) if viewing % 2 else (0, 1)
            moves = self.rows.new_tensor([(*place, flip) for place in places for flip in flips][:viewing]).T
            for whole in self._whole(self.rows, self._batch_size(viewing * self.window.net_pixels)):
                each = torch.arange(len(whole), device=whole.device).repeat_interleave(viewing)
                crops = self._crop(whole, each, moves.repeat(1, len(whole)))
                yield [crops.unflatten(0, (len(whole), viewing))]
        else:
            sizes = [tuple(round(side * abs(scale)) for side in self.pixels.shape[1:3]) for scale in viewing]
            count = 2 if viewing[0] > 0 else 1
            for whole in self._whole(self.rows, self._batch_size(count * max(map(math.prod, sizes)))):
                seen = torch.stack([whole, whole.flip(2)][:count], dim=1).flatten(0, 1).permute(0, 3, 1, 2)
                yield [resized(seen, size).unflatten(0, (len(whole), count)) for size in sizes]

    def centre_crops(self) -> Tensor:
        """Return all centre crops (n, 3, h, w)."""
        return torch.cat([views[0][:, 0] for views in self.views(1)])

    def _whole(self, rows: Tensor, batch_size: int) -> Iterator[Tensor]:
        batches = batches_of(self.pixels, rows, batch_size)
        return map(self.preprocess, batches) if self.preprocess else batches

    def _batch_size(self, pixels_per_image: int) -> int:
        return max(1, EVALUATION_PIXELS[self.pixels.device.type] // pixels_per_image)

    def _crop(self, whole: Tensor, rows: Tensor, moves: Tensor) -> Tensor:
        """Crop, flip and edge-pad with one gather. Return channels-last (n, 3, h, w)."""
        down, right, flip = moves[:, :, None]
        ys, xs = (
            (torch.arange(size, device=rows.device) + (side - size) // 2 + move).clamp(0, side - 1)
            for side, size, move in zip(whole.shape[1:3], self.window.size, (down, right), strict=True)
        )
        if (
            whole.is_cpu
            and ys.shape[1] * xs.shape[1] >= SLICED_PIXELS
            and ys.diff().all()
            and xs.diff().all()
        ):
            crops = whole.new_empty(len(rows), *self.window.size, 3)  # none reaches past an edge
            places = torch.stack([rows, ys[:, 0], xs[:, 0], flip[:, 0]], dim=1).tolist()
            for crop, (row, y, x, mirrored) in zip(crops, places, strict=True):
                part = whole[row, y : y + ys.shape[1], x : x + xs.shape[1]]
                crop.copy_(part.flip(1) if mirrored else part)
            return crops.permute(0, 3, 1, 2)
        xs = torch.where(flip.bool(), xs.flip(1), xs)
        return whole[rows[:, None, None], ys[:, :, None], xs[:, None, :]].permute(0, 3, 1, 2)

    def _affine_crop(
        self, whole: Tensor, flip: Tensor, augmentation: Augmentation, random: BatchRandom
    ) -> Tensor:
        """Scale, rotate and crop each image at random, with a single resampling."""
        draws = random.uniform(3)
        # Each is (horizontal, vertical), as grids are.
        side, size, reach = random.to_device(
            torch.tensor([whole.shape[1:3], self.window.size, self.window.reach]).flip(1).float()
        )
        span = size / (1 + (augmentation.scale - 1) * draws[:, :1])
        shift = (2 * draws[:, 1:] - 1) * (2 * reach + size - span)
        span[:, 0] *= 1 - 2 * flip
        axes = span.diag_embed()
        if augmentation.rotate:
            angle = (2 * random.uniform(1) - 1) * math.radians(augmentation.rotate)
            turn = torch.stack([angle.cos(), -angle.sin(), angle.sin(), angle.cos()], dim=1).view(-1, 2, 2)
            axes = turn @ axes
        theta = torch.cat([axes, shift[:, :, None]], dim=2) / side[:, None]
        grid = nn.functional.affine_grid(theta, [len(whole), 3, *self.window.size], align_corners=False)
        images = whole.permute(0, 3, 1, 2).float()
        crops = nn.functional.grid_sample(images, grid, padding_mode="border", align_corners=False)
        return crops.contiguous(memory_format=torch.channels_last)
