"""Reads a user's images and makes four disjoint splits. Nothing here imports torch."""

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
    """Detect a data set's format and open it, without decoding any image.

    Args:
        source: "digits", or the path or s3:// address of a folder, archive, CSV or Parquet file.
        cache: A folder for file digests and decompressed archives.
        group: The `data.group` setting. A CSV does not take that column for its labels.
    """
    if source == "digits":
        return Digits()
    place, path = locate(source)
    found = _open_path(source, place, path, cache, group)
    found.digest_cache = cache and cache / hashlib.sha256(ascii(path).encode()).hexdigest()
    return found


def _open_path(source: str, place: Place, path: str, cache: Path, group: Group) -> Source:
    if not (file := place.file(path)):
        if not (tree := tree_of(place.walk(path))):
            raise InputError(
                f"data.source: {source if '://' in source else path} does not exist or is empty; give a "
                "folder, an archive, a CSV, Parquet, or one of digits, cifar10, cifar100, tiny-imagenet "
                "and fashion-mnist"
            )
        return _open_tree(tree, source, cache)
    if ARCHIVE.search(path):
        return _open_tree(unpacked(file, cache), source, cache)
    if TABLE.search(path):
        return Table(file, place, posixpath.dirname(path), group)
    with file.open() as stream:
        if stream.read(4) != b"PAR1" and not path.lower().endswith(".parquet"):
            raise InputError(
                f"data.source: {file.name} is no zip, tar, CSV or Parquet; give one, or a folder"
            )
    return Parquet({"train": [file]})


def _open_tree(tree: Tree, name: str, cache: Path) -> Source:
    if splits := find_splits(tree, name):
        return Parquet(splits)
    known = published_arrays(tree) or Crc.found_in(tree) or tiny_imagenet(tree) or ilsvrc(tree, cache)
    return known or class_folders(tree, name)
