"""Sources whose pixels come as arrays: the digits, CIFAR and Fashion-MNIST."""

import gzip
import hashlib
import pickle
import posixpath
from abc import abstractmethod
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property, partial
from typing import Any

import numpy as np
from numpy.typing import NDArray
from PIL import Image

from hdcnn_core.data.source import Indices, Picture, Source
from hdcnn_core.data.storage.files import File, Tree
from hdcnn_core.errors import InputError

Splits = dict[str, tuple[NDArray[np.uint8], Indices]]


class Arrays(Source):
    @abstractmethod
    def load(self) -> Splits: ...

    @cached_property
    def splits(self) -> Splits:
        return self.load()

    def labels(self) -> dict[str, Indices]:
        return {split: labels for split, (_, labels) in self.splits.items()}

    def pictures(self, split: str, rows: Indices) -> Iterator[Picture]:
        return (Picture(f"{split} image {row}", partial(_image, self.splits[split][0][row])) for row in rows)


def _image(pixels: NDArray[np.uint8]) -> Image.Image:
    return Image.fromarray(pixels).convert("RGB")


class Digits(Arrays):
    """The 1,797 handwritten digits, 8×8, that ship inside scikit-learn."""

    mirror = False

    def __init__(self) -> None:
        self.classes = list("0123456789")

    def load(self) -> Splits:
        from sklearn.datasets import load_digits  # slow to import, and checking a sweep file does not need it

        digits = load_digits()
        return {
            "train": (np.round(digits.images * 255 / 16).astype(np.uint8), digits.target.astype(np.int64))
        }

    def digest(self) -> str:
        return hashlib.sha256(b"".join(array.tobytes() for array in self.splits["train"])).hexdigest()


@dataclass(frozen=True)
class Release:
    """A publisher's files, with the MD5 of each."""

    checksums: dict[str, str]

    def files_in(self, tree: Tree) -> dict[str, File] | None:
        """Return the release's files if one folder has all of them, or else None."""
        last = list(self.checksums)[-1]
        for folder in (posixpath.dirname(path) for path in tree if posixpath.basename(path) == last):
            paths = {name: posixpath.join(folder, name) for name in self.checksums}
            if all(path in tree for path in paths.values()):
                return {name: tree[path] for name, path in paths.items()}
        return None


CIFAR_10 = Release(
    {
        "data_batch_1": "c99cafc152244af753f735de768cd75f",
        "data_batch_2": "d4bba439e000b95fd0a9bffe97cbabec",
        "data_batch_3": "54ebc095f3ab1f0389bbae665268c751",
        "data_batch_4": "634d18415352ddfa80567beed471001a",
        "data_batch_5": "482c414d41f54cd18b22e5b47cb7c3cb",
        "test_batch": "40351d587109b95175f43aff81a1287e",
        "batches.meta": "5ff9c542aee3614f3951f8cda6e48888",
    }
)
CIFAR_100 = Release(
    {
        "train": "16019d7e3df5f24257cddd939b257f8d",
        "test": "f0ef6b0ae62326f3e7ffdfab6717acfc",
        "meta": "7973b15100ade9c7d40fb424638fde48",
    }
)
FASHION_MNIST = Release(
    {
        "train-images-idx3-ubyte.gz": "8d4fb7e6c68d591d4c3dfef9ec88bf0d",
        "train-labels-idx1-ubyte.gz": "25c81989df183df01b3e8a0aad5dffbe",
        "t10k-images-idx3-ubyte.gz": "bef4ecab320f06d8554ea6380940ec79",
        "t10k-labels-idx1-ubyte.gz": "bb300cfdad3c16e7a12a480ee83cd310",
    }
)
FASHION_CLASSES = "T-shirt/top, Trouser, Pullover, Dress, Coat, Sandal, Shirt, Sneaker, Bag, Ankle boot"


class _Published(Arrays):
    """Opens only files with the publisher's checksums, since CIFAR's are pickles, which can run any code."""

    def __init__(self, release: Release, files: dict[str, File]) -> None:
        self._checksums, self._files = release.checksums, files

    def digest(self) -> str:
        return " ".join(self._checksums.values())

    def _read(self, name: str) -> bytes:
        content = self._files[name].read()
        if hashlib.md5(content, usedforsecurity=False).hexdigest() != self._checksums[name]:
            raise InputError(
                f"data.source: {self._files[name].name} is not the publisher's file (its checksum differs), "
                "so it is not opened; fetch it again"
            )
        return content


class Cifar(_Published):
    def __init__(self, release: Release, files: dict[str, File]) -> None:
        super().__init__(release, files)
        *self._train, self._test, meta = files
        self._fine = "fine_" if release is CIFAR_100 else ""
        self.classes = list(self._unpickled(meta)[f"{self._fine}label_names"])
        for name in files:  # or a changed copy would be taken for the one that is stored
            self._read(name)

    def load(self) -> Splits:
        splits = {}
        for split, names in (("train", self._train), ("test", [self._test])):
            batches = [self._unpickled(name) for name in names]
            planes = np.concatenate([batch["data"] for batch in batches]).reshape(-1, 3, 32, 32)
            labels = np.concatenate([batch[f"{self._fine}labels"] for batch in batches])
            splits[split] = planes.transpose(0, 2, 3, 1), labels.astype(np.int64)
        return splits

    def _unpickled(self, name: str) -> Any:
        return pickle.loads(self._read(name), encoding="latin1")


class FashionMnist(_Published):
    def __init__(self, release: Release, files: dict[str, File]) -> None:
        super().__init__(release, files)
        self.classes = FASHION_CLASSES.split(", ")
        self._packed = {name: self._read(name) for name in files}  # MNIST's files have the same names

    def load(self) -> Splits:
        def numbers(name: str, header: int) -> NDArray[np.uint8]:
            return np.frombuffer(gzip.decompress(self._packed[name]), np.uint8, offset=header)

        return {
            split: (
                numbers(f"{prefix}-images-idx3-ubyte.gz", 16).reshape(-1, 28, 28),
                numbers(f"{prefix}-labels-idx1-ubyte.gz", 8).astype(np.int64),
            )
            for split, prefix in (("train", "train"), ("test", "t10k"))
        }


def published_arrays(tree: Tree) -> Source | None:
    for release, reader in ((CIFAR_10, Cifar), (CIFAR_100, Cifar), (FASHION_MNIST, FashionMnist)):
        if files := release.files_in(tree):
            return reader(release, files)
    return None
