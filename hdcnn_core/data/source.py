"""What a reader of one data format provides."""

from collections.abc import Iterator
from typing import Protocol

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

Indices = NDArray[np.int64]


class Source(Protocol):
    classes: list[str]
    mirror: bool
    """Whether a mirrored image still belongs to its class."""

    def digest(self) -> str:
        """Changes with the content, and not with its location."""

    def labels(self) -> dict[str, Indices]:
        """Indices into `classes`, for `train` and whichever of `validation` and `test` the source has."""

    def images(self, split: str, rows: Indices) -> Iterator[Image]:
        """The images at these ascending rows of a split, upright and in RGB."""
