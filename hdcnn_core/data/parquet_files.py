"""Finds which Parquet files under a path make up which split."""

import re
from collections import defaultdict
from pathlib import Path

from hdcnn_core.errors import InputError

SPLIT_NAMES = {
    "train": "train",
    "validation": "validation",
    "valid": "validation",
    "val": "validation",
    "test": "test",
}
SHARD = re.compile(r"(?P<split>[a-z]+)(-(?P<index>\d+)(-of-(?P<count>\d+).*)?)?\.parquet", re.IGNORECASE)


def find_splits(path: Path) -> dict[str, list[Path]]:
    """A lone file is a training split; in a folder, each file's name gives its split."""
    if path.is_file():
        return {"train": [path]}
    splits: dict[str, list[Path]] = defaultdict(list)
    for file in sorted(path.rglob("*.[pP][aA][rR][qQ][uU][eE][tT]")):
        if any(part.startswith(".") for part in file.relative_to(path).parts):
            continue
        shard = SHARD.fullmatch(file.name)
        if not shard or shard["split"].lower() not in SPLIT_NAMES:
            raise InputError(
                f"data.source: {file} belongs to no split; name it like train-00000-of-00001.parquet "
                "(or validation, or test), or move it away"
            )
        splits[SPLIT_NAMES[shard["split"].lower()]].append(file)
    if "train" not in splits:
        raise InputError(f"data.source: {path} holds no train-*.parquet; give the folder that does")
    for files in splits.values():
        _check_whole(files)
    return dict(splits)


def _check_whole(files: list[Path]) -> None:
    if files[0].parent != files[-1].parent:
        raise InputError(
            f"data.source: {files[0].parent} and {files[-1].parent} each hold a data set; give one of them"
        )
    shards = [shard for file in files if (shard := SHARD.fullmatch(file.name))]
    counts = {shard["count"] and int(shard["count"]) for shard in shards}
    indices = {shard["index"] and int(shard["index"]) for shard in shards}
    if len(indices) < len(files) or counts not in ({None}, {len(files)}):
        raise InputError(
            f"data.source: the {len(files)} file(s) like {files[0]} are not one whole set of shards; "
            "fetch the missing ones or remove the spare ones"
        )
