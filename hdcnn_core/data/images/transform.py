"""Resizes an image of any size and depth to a model's input, in the same way for training and prediction."""

from dataclasses import dataclass

import numpy as np
from numpy.typing import NDArray
from PIL import Image, ImageOps

from hdcnn_core.data.images import memory_for, rendered
from hdcnn_core.data.images.depth import Levels

LARGE_PIXELS = 2**25
OVERSAMPLING, MIN_REDUCED = 3, 512
"""A reduced image keeps this many times the wanted size, and this side, so the result hardly differs."""


class OtherSizeError(Exception):
    """An image does not have the size that all were expected to have."""


@dataclass(frozen=True)
class ImageTransform:
    size: tuple[int, int]
    """(width, height)."""
    whole: bool = False
    """Stretch the whole image to the size. Otherwise scale it to cover the size, and crop the centre."""
    levels: Levels | None = None
    """For 16-bit images. None takes their high bytes."""
    reduce_large: bool = False
    """Decode an image of over `LARGE_PIXELS` at reduced size."""

    @property
    def bytes(self) -> int:
        return 3 * self.size[0] * self.size[1]

    def pixels(self, image: Image.Image, exact: bool = False) -> NDArray[np.uint8]:
        """Return an opened image's pixels (H, W, 3). With `exact`, it must have the size already."""
        width, factor = image.width, self._factor(image)
        if factor > 1:
            image.draft(None, (image.width // factor, image.height // factor))  # only a JPEG can
        drafted = round(width / image.width)
        with memory_for(image, drafted):
            upright = rendered(image, self.levels, max(1, factor // drafted))
            if exact and (upright.size != self.size or factor > 1):
                raise OtherSizeError
            if upright.size != self.size:
                upright = upright.resize(self.size) if self.whole else ImageOps.fit(upright, self.size)
            return np.asarray(upright.convert("RGB"))

    def _factor(self, image: Image.Image) -> int:
        if not self.reduce_large or image.width * image.height <= LARGE_PIXELS:
            return 1
        return max(1, min(image.size) // max(MIN_REDUCED, OVERSAMPLING * max(self.size)))
