"""Batches of a frozen backbone's features, in place of images. They are read from a cache, or recomputed."""

import hashlib
import itertools
import math
from collections.abc import Callable, Iterator, Mapping, Sequence
from dataclasses import dataclass, field, replace

import torch
from torch import Tensor

from hdcnn_core.training.batches import DataPosition, Images, Views, ViewSpec
from hdcnn_core.training.copies import CENTRE, Copy, scoring_copies
from hdcnn_core.training.pixels import Pixels, batches_of
from hdcnn_core.training.schedule import Augmentation

ID_BYTES = 16
HASHED_AT_ONCE = 256
EXTRACTION_PIXELS = {"cpu": 2**17, "cuda": 2**23}
"""Pixels per pass through the frozen layers."""
BATCH_BYTES = 2**22
"""Of cached features, per pass through the layers after them."""


@dataclass(frozen=True)
class CachedFeatures:
    """The features of one copy of some of a data set's images."""

    content: Pixels
    """The float32 bytes of each image's features, in memory or in shards."""
    shape: tuple[int, ...]
    places: Tensor
    """For each row of the data set, its row in `content`."""

    @property
    def resident_bytes(self) -> int:
        return self.content.numel() if isinstance(self.content, Tensor) else 1

    def read(self, rows: Tensor) -> Tensor:
        [content] = batches_of(self.content, self.places[rows], len(rows))
        return content.view(torch.float32).view(-1, *self.shape)


@dataclass(frozen=True, kw_only=True)
class Features(Images):
    """Yields the frozen layers' output wherever `Images` yields pixels."""

    front: Callable[[Tensor], Tensor]
    """The frozen layers."""
    cached: Mapping[int, CachedFeatures] = field(default_factory=dict)
    """By the number of the copy. Any other copy is recomputed."""
    copies: Sequence[Copy] = ()
    """Those to train on. Without any, each batch is augmented afresh."""

    def read(self, copy: Copy, rows: Tensor) -> Tensor:
        """Return the features of these rows of the data set."""
        if cached := self.cached.get(copy.number):
            return cached.read(rows)
        batch_size = max(1, EXTRACTION_PIXELS[rows.device.type] // self.window.net_pixels)
        return torch.cat([self.front(self._pixels_of(copy, some)) for some in rows.split(batch_size)])

    def labelled(self) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield the features and labels of every training copy of every image, once."""
        for copy in self.copies or [CENTRE]:
            for rows, labels in zip(self.rows.split(1024), self.labels.split(1024), strict=True):
                yield self.read(copy, rows), labels

    def training_batches(
        self,
        batch_size: int,
        mirror: bool,
        augmentation: Augmentation,
        generator: torch.Generator,
        position: DataPosition | None = None,
        share: range | None = None,
    ) -> Iterator[tuple[Tensor, Tensor]]:
        """Yield (features, labels) without end. An image takes the next of its copies in each epoch."""
        if not self.copies:
            fresh = super().training_batches(batch_size, mirror, augmentation, generator, position, share)
            yield from ((self.front(pixels), labels) for pixels, labels in fresh)
            return
        position, share, seed = (
            position or DataPosition(),
            share or range(batch_size),
            generator.initial_seed(),
        )
        count = math.ceil(len(self) / batch_size) * batch_size
        first_copy = torch.randint(len(self.copies), (len(self),), generator=generator)
        for epoch in itertools.count(position.epoch):
            position.epoch = epoch
            order = torch.randperm(len(self), generator=generator.manual_seed(hash((seed, epoch))))
            batches = order[torch.arange(count) % len(self)].view(-1, batch_size)
            for batch in batches[position.batches :, share.start : share.stop]:
                turn = (first_copy[batch] + epoch) % len(self.copies)
                parts = [(copy, batch[turn == n]) for n, copy in enumerate(self.copies)]
                features = torch.cat([self.read(copy, self.rows[some]) for copy, some in parts if len(some)])
                position.batches += 1
                yield features[turn.argsort(stable=True).argsort()], self.labels[batch]
            position.batches = 0

    def views(self, viewing: ViewSpec) -> Iterator[Views]:
        copies = scoring_copies(viewing)
        if not copies or any(copy.number not in self.cached for copy in copies):
            for batch in super().views(viewing):
                yield [self.front(views.flatten(0, 1)).unflatten(0, views.shape[:2]) for views in batch]
            return
        per_image = 4 * len(copies) * math.prod(self.cached[CENTRE.number].shape)
        for rows in self.rows.split(max(1, BATCH_BYTES // per_image)):
            yield [torch.stack([self.read(copy, rows) for copy in copies], dim=1)]

    def _pixels_of(self, copy: Copy, rows: Tensor) -> Tensor:
        images = Images(self.pixels, rows, rows, self.window)
        if copy.number < 2:
            return torch.cat([views[0][:, copy.number] for views in images.views(1 + copy.number)])

        def augmented(place: int, image_id: bytes) -> Tensor:
            seed = torch.Generator().manual_seed(hash((int.from_bytes(image_id), copy.number)))
            one = replace(images, rows=rows[place : place + 1])
            return next(one.training_batches(1, copy.flip, copy.augmentation, seed))[0]

        return torch.cat(list(itertools.starmap(augmented, enumerate(image_ids(self.pixels, rows)))))


def image_ids(pixels: Pixels, rows: Tensor) -> list[bytes]:
    """Return a hash of each image's pixels."""
    batches = (batch.cpu().numpy() for batch in batches_of(pixels, rows, HASHED_AT_ONCE))
    return [hashlib.sha256(image).digest()[:ID_BYTES] for batch in batches for image in batch]
