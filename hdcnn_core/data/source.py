"""The interface that every data format's reader implements."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from hdcnn_core.data.images import rendered
from hdcnn_core.errors import InputError

Indices = NDArray[np.int64]
Group = str | Literal[False] | None
"""The `data.group` setting: a column or a pattern. None is the format's default, and False is no groups."""

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
OWN_SPLITS = ("train", "validation", "test")


class Picture(NamedTuple):
    name: str
    open: Callable[[], AbstractContextManager[Image]]
    """Gives the image, which need not be decoded yet. Any thread may call it."""

    def load(self) -> Image:
        """Return the whole image, upright and in RGB."""
        with self.open() as image:
            return rendered(image).convert("RGB")


class Source(ABC):
    classes: list[str]
    mirror = True
    """Whether a mirrored image still belongs to its class."""
    left_out: Sequence[str] = ()
    """The files that were found beside the data and ignored."""
    digest_cache: Path | None = None
    """The file that caches the digests of its files."""

    @abstractmethod
    def digest(self) -> str:
        """Return a digest of the content, undecoded. Files' names, places and times do not enter."""

    def stamp_digest(self) -> str:
        """Return the digest by which releases up to 0.5 stored it, in which files' names and times enter."""
        return self.digest()

    @abstractmethod
    def labels(self) -> dict[str, Indices]:
        """Return the class indices of `train`, and of `validation` and `test` if the source has them."""

    @abstractmethod
    def pictures(self, split: str, rows: Indices) -> Iterator[Picture]:
        """Yield the pictures at these ascending rows of a split."""

    def groups(self, group: Group) -> dict[str, list[str]] | None:
        """Return the group of each row of each split, or None if there are no groups."""
        if group:
            raise InputError("data.group: this source has no columns or file names to group by; leave it out")
        return None


def split_named(name: str) -> str | None:
    """Return the split that a name stands for. `Train`, `seg_train` and `train2017` are all `train`."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    splits = {SPLIT_NAMES.get(re.sub(r"(set|data)$", "", word)) for word in words} - {None}
    return splits.pop() if len(splits) == 1 else None
