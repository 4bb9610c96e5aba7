"""Finds which Parquet files under a path make up which split."""

import posixpath
import re
from collections import defaultdict

from hdcnn_core.data.images import SUFFIXES
from hdcnn_core.data.source import SPLIT_NAMES
from hdcnn_core.data.storage.files import File, Tree
from hdcnn_core.errors import InputError

SHARD = re.compile(r"(?P<split>[a-z]+)(-(?P<index>\d+)(-of-(?P<count>\d+).*)?)?\.parquet", re.IGNORECASE)


def find_splits(tree: Tree, name: str) -> dict[str, list[File]]:
    """Return each split's files, by their names. Empty if the data set is not Parquet."""
    named = {path: _split(path) for path in tree if path.lower().endswith(".parquet")}
    if "train" not in named.values() and (not named or any(p.lower().endswith(SUFFIXES) for p in tree)):
        return {}
    splits: dict[str, list[File]] = defaultdict(list)
    for path, split in named.items():
        if not split:
            raise InputError(
                f"data.source: {tree[path].name} belongs to no split; name it like "
                "train-00000-of-00001.parquet (or validation, or test), or move it away"
            )
        splits[split].append(tree[path])
    if "train" not in splits:
        raise InputError(f"data.source: {name} holds no train-*.parquet; give the folder that does")
    for files in splits.values():
        _check_shards([posixpath.split(file.name) for file in files])
    return dict(splits)


def _split(path: str) -> str | None:
    shard = SHARD.fullmatch(posixpath.basename(path))
    return SPLIT_NAMES.get(shard["split"].lower()) if shard else None


def _check_shards(files: list[tuple[str, str]]) -> None:
    if folders := [folder for folder, _ in files if folder != files[0][0]]:
        raise InputError(
            f"data.source: {files[0][0]} and {folders[0]} each hold a data set; give one of them"
        )
    shards = [shard for _, name in files if (shard := SHARD.fullmatch(name))]
    counts = {shard["count"] and int(shard["count"]) for shard in shards}
    indices = {shard["index"] and int(shard["index"]) for shard in shards}
    if len(indices) < len(files) or counts not in ({None}, {len(files)}):
        raise InputError(
            f"data.source: the {len(files)} file(s) like {'/'.join(files[0])} are not one whole set of "
            "shards; fetch the missing ones or remove the spare ones"
        )
