"""From a user's images to four disjoint splits in memory. Nothing here imports torch."""

import hashlib
import posixpath
from pathlib import Path

from hdcnn_core.data.readers.arrays import Digits, published_arrays
from hdcnn_core.data.readers.crc import Crc
from hdcnn_core.data.readers.folders import class_folders
from hdcnn_core.data.readers.imagenet import ilsvrc, tiny_imagenet
from hdcnn_core.data.readers.parquet import Parquet
from hdcnn_core.data.readers.parquet_files import find_splits
from hdcnn_core.data.readers.table import TABLE, Table
from hdcnn_core.data.source import Group, Source
from hdcnn_core.data.storage.archives import ARCHIVE, unpacked
from hdcnn_core.data.storage.files import Place, Tree, locate, tree_of
from hdcnn_core.errors import InputError


def open_source(source: str, cache: Path, group: Group = None) -> Source:
    """Tell a data set's format and open it, decoding nothing. `cache` keeps what is slow to get again."""
    if source == "digits":
        return Digits()
    place, path = locate(source)
    found = _opened(source, place, path, cache, group)
    found.digest_cache = cache and cache / hashlib.sha256(ascii(path).encode()).hexdigest()
    return found


def _opened(source: str, place: Place, path: str, cache: Path, group: Group) -> Source:
    if not (file := place.file(path)):
        if not (tree := tree_of(place.walk(path))):
            raise InputError(
                f"data.source: {source if '://' in source else path} does not exist or is empty; give a "
                "folder, an archive, a CSV, Parquet, or one of digits, cifar10, cifar100, tiny-imagenet "
                "and fashion-mnist"
            )
        return _recognised(tree, source, cache)
    if ARCHIVE.search(path):
        return _recognised(unpacked(file, cache), source, cache)
    if TABLE.search(path):
        return Table(file, place, posixpath.dirname(path), group)
    with file.open() as stream:
        if stream.read(4) != b"PAR1" and not path.lower().endswith(".parquet"):
            raise InputError(
                f"data.source: {file.name} is no zip, tar, CSV or Parquet; give one, or a folder"
            )
    return Parquet({"train": [file]})


def _recognised(tree: Tree, name: str, cache: Path) -> Source:
    if splits := find_splits(tree, name):
        return Parquet(splits)
    known = published_arrays(tree) or Crc.found_in(tree) or tiny_imagenet(tree) or ilsvrc(tree, cache)
    return known or class_folders(tree, name)
