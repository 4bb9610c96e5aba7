"""The 1,797 handwritten digits, 8×8, that ship inside scikit-learn."""

import hashlib
from collections.abc import Iterator
from functools import cached_property

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hdcnn_core.data.source import Indices


class Digits:
    def __init__(self) -> None:
        self.classes = list("0123456789")
        self.mirror = False

    @cached_property
    def _arrays(self) -> tuple[NDArray[np.uint8], Indices]:
        from sklearn.datasets import load_digits  # a second that checking a sweep file need not spend

        digits = load_digits()
        return np.round(digits.images * 255 / 16).astype(np.uint8), digits.target.astype(np.int64)

    def digest(self) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in self._arrays)).hexdigest()

    def labels(self) -> dict[str, Indices]:
        return {"train": self._arrays[1]}

    def images(self, split: str, rows: Indices) -> Iterator[Image.Image]:
        return (Image.fromarray(pixels).convert("RGB") for pixels in self._arrays[0][rows])
