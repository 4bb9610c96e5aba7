"""What a reader of one data format provides."""

import re
from abc import ABC, abstractmethod
from collections.abc import Callable, Iterator, Sequence
from typing import Literal, NamedTuple

import numpy as np
from numpy.typing import NDArray
from PIL.Image import Image

from hdcnn_core.errors import InputError

Indices = NDArray[np.int64]
Group = str | Literal[False] | None
"""What says which images belong together. Null leaves it to the format, and false says that none do."""

SPLIT_NAMES = {
    **dict.fromkeys(("train", "training"), "train"),
    **dict.fromkeys(("validation", "valid", "val", "dev"), "validation"),
    **dict.fromkeys(("test", "testing"), "test"),
}
OWN_SPLITS = ("train", "validation", "test")


class Picture(NamedTuple):
    name: str
    load: Callable[[], Image]
    """Gives it upright and in RGB. Any thread may call it."""


class Source(ABC):
    classes: list[str]
    mirror = True
    """Whether a mirrored image still belongs to its class."""
    left_out: Sequence[str] = ()
    """The files beside the data that are no part of it."""

    @abstractmethod
    def digest(self) -> str:
        """Changes with the content, and takes no decoding."""

    @abstractmethod
    def labels(self) -> dict[str, Indices]:
        """Indices into `classes`, for `train` and whichever of `validation` and `test` the source has."""

    @abstractmethod
    def pictures(self, split: str, rows: Indices) -> Iterator[Picture]:
        """Those at these ascending rows of a split."""

    def groups(self, group: Group) -> dict[str, list[str]] | None:
        """For each split, the group of each of its rows."""
        if group:
            raise InputError("data.group: this source has no columns or file names to group by; leave it out")
        return None


def split_named(name: str) -> str | None:
    """`Train`, `seg_train`, `trainset` and `train2017` all name the training split."""
    words = re.findall(r"[a-z]+", re.sub(r"(?<=[a-z])(?=[A-Z])", " ", name).lower())
    splits = {SPLIT_NAMES.get(re.sub(r"(set|data)$", "", word)) for word in words} - {None}
    return splits.pop() if len(splits) == 1 else None
