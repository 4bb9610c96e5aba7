"""Parquet files as Hugging Face's `datasets` writes them: an image struct and a label column."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq

from hdcnn_core.data.images import open_image
from hdcnn_core.data.readers.columns import label_column, only_column
from hdcnn_core.data.source import Group, Indices, Picture, Source
from hdcnn_core.data.storage.digests import file_digests
from hdcnn_core.data.storage.files import File
from hdcnn_core.errors import InputError, suggestion

LABEL_NAMES = ("label", "labels", "fine_label")
UNLABELLED = {-1, None}


class Parquet(Source):
    def __init__(self, files: dict[str, list[File]]) -> None:
        self._files = files
        first = self._files["train"][0]
        with _opened(first) as parquet:
            schema = parquet.schema_arrow
        named = _class_names(schema)
        images = [f.name for f in schema if pa.types.is_struct(f.type) and "bytes" in f.type.names]
        labels = [name for name in schema.names if name in named or name.lower() in LABEL_NAMES]
        self._image = only_column(images, "image", first.name)
        self._label = label_column(labels, first.name)
        self._names = named.get(self._label)
        if self._names:
            values: list[Any] = list(range(len(self._names)))
        else:
            found = {value for file in self._files["train"] for value in self._column(file)}
            values = sorted(found if found == {-1, 1} else found - UNLABELLED)
        self.classes = self._names or [str(value) for value in values]
        self._index = {value: index for index, value in enumerate(values)}

    def digest(self) -> str:
        total = hashlib.sha256()
        for split, files in sorted(self._files.items()):
            for digest in file_digests(files, self.digest_cache):
                total.update(split.encode() + digest)
        return total.hexdigest()

    def labels(self) -> dict[str, Indices]:
        labels = {}
        for split, files in self._files.items():
            columns = {file: self._column(file) for file in files}
            found = {value for column in columns.values() for value in column}
            if split != "train" and found <= UNLABELLED - self._index.keys():
                continue  # a competition's test split, published without its answers
            for file, column in columns.items():
                if unknown := set(column) - self._index.keys():
                    row = min(map(column.index, unknown))
                    raise InputError(
                        f"data.source: row {row} of {file.name} has the label {column[row]!r}, which is "
                        "not a class of the training split; correct or remove that row"
                    )
            labels[split] = np.array([self._index[v] for c in columns.values() for v in c], np.int64)
        return labels

    def pictures(self, split: str, rows: Indices) -> Iterator[Picture]:
        start = 0
        for file in self._files[split]:
            file_start = start
            with _opened(file) as parquet:
                for batch in parquet.iter_batches(256, columns=[self._image]):
                    first, last = np.searchsorted(rows, [start, start + len(batch)])
                    cells = batch[0].take(rows[first:last] - start).to_pylist()
                    for row, cell in zip(rows[first:last].tolist(), cells, strict=True):
                        name = f"row {row - file_start} of {file.name}"
                        yield Picture(name, partial(open_image, (cell or {}).get("bytes") or b""))
                    start += len(batch)

    def groups(self, group: Group) -> dict[str, list[str]] | None:
        """Return each image's group, from the column `group`."""
        if not group:
            return None
        return {
            split: [name for file in self._files[split] for name in _group_column(file, group)]
            for split in self.labels()
        }

    def _column(self, file: File) -> list[Any]:
        with _opened(file) as parquet:
            schema = parquet.schema_arrow
            names = _class_names(schema).get(self._label, self._names)
            if names != self._names or not {self._image, self._label} <= set(schema.names):
                raise InputError(
                    f"data.source: {file.name} has other columns or class names than "
                    f"{self._files['train'][0].name}; save all splits with the same features"
                )
            if pa.types.is_nested(schema.field(self._label).type):
                raise InputError(
                    f"data.source: {self._label} in {file.name} holds lists; give one label per image"
                )
            return list(parquet.read([self._label])[0].to_pylist())


@contextmanager
def _opened(file: File) -> Iterator[Any]:
    try:
        with file.open() as stream, pq.ParquetFile(stream) as parquet:
            yield parquet
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"data.source: {file.name} is not readable Parquet ({error}); replace it") from error


def _class_names(schema: Any) -> dict[str, list[str]]:
    """Return the class names of each column that the schema's metadata declares a class label."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    return {name: f["names"] for name, f in features.items() if name in schema.names and "names" in f}


def _group_column(file: File, group: str) -> list[str]:
    with _opened(file) as parquet:
        if group not in (columns := parquet.schema_arrow.names):
            raise InputError(f"data.group: {file.name} has no column {group!r}; {suggestion(group, columns)}")
        values = parquet.read([group])[0].to_pylist()
    if None in values:
        raise InputError(f"data.group: row {values.index(None)} of {file.name} has no {group}; give it one")
    return list(map(str, values))
