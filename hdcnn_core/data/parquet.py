"""Parquet files as Hugging Face's `datasets` writes them: an image struct and a label column."""

import hashlib
import json
from collections.abc import Iterator
from contextlib import contextmanager
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.parquet as pq
from PIL.Image import Image

from hdcnn_core.data.images import UNREADABLE, decode
from hdcnn_core.data.parquet_files import find_splits
from hdcnn_core.data.source import Indices
from hdcnn_core.errors import InputError

LABEL_NAMES = ("label", "labels", "fine_label")
UNLABELLED = {-1, None}


class Parquet:
    def __init__(self, path: Path) -> None:
        self.mirror = True
        self._files = find_splits(path)
        first = self._files["train"][0]
        with _opened(first) as parquet:
            schema = parquet.schema_arrow
        named = _class_names(schema)
        images = [f.name for f in schema if pa.types.is_struct(f.type) and "bytes" in f.type.names]
        labels = [name for name in schema.names if name in named or name.lower() in LABEL_NAMES]
        self._image = _only(images, "image", first)
        self._label = "fine_label" if "fine_label" in labels else _only(labels, "label", first)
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
            for file in files:
                with _opened(file), file.open("rb") as stream:
                    total.update(split.encode() + hashlib.file_digest(stream, "sha256").digest())
        return total.hexdigest()

    def labels(self) -> dict[str, Indices]:
        labels = {}
        for split, files in self._files.items():
            columns = {file: self._column(file) for file in files}
            found = {value for column in columns.values() for value in column}
            if split != "train" and found <= UNLABELLED - self._index.keys():
                continue  # a competition's test split, published without its answers
            for file, column in columns.items():
                if strays := set(column) - self._index.keys():
                    row = min(map(column.index, strays))
                    raise InputError(
                        f"data.source: row {row} of {file} has the label {column[row]!r}, which is "
                        "not a class of the training split; correct or remove that row"
                    )
            labels[split] = np.array([self._index[v] for c in columns.values() for v in c], np.int64)
        return labels

    def images(self, split: str, rows: Indices) -> Iterator[Image]:
        start = 0
        for file in self._files[split]:
            file_start = start
            with _opened(file) as parquet:
                for batch in parquet.iter_batches(256, columns=[self._image]):
                    first, last = np.searchsorted(rows, [start, start + len(batch)])
                    for row in rows[first:last].tolist():
                        yield _decode_cell(batch[0][row - start].as_py(), file, row - file_start)
                    start += len(batch)

    def _column(self, file: Path) -> list[Any]:
        with _opened(file) as parquet:
            schema = parquet.schema_arrow
            names = _class_names(schema).get(self._label, self._names)
            if names != self._names or not {self._image, self._label} <= set(schema.names):
                raise InputError(
                    f"data.source: {file} has other columns or class names than "
                    f"{self._files['train'][0].name}; save all splits with the same features"
                )
            if pa.types.is_nested(schema.field(self._label).type):
                raise InputError(f"data.source: {self._label} in {file} holds lists; give one label an image")
            return list(parquet.read([self._label])[0].to_pylist())


@contextmanager
def _opened(file: Path) -> Iterator[Any]:
    try:
        with pq.ParquetFile(file) as parquet:
            yield parquet
    except (pa.ArrowException, OSError) as error:
        raise InputError(f"data.source: {file} is not readable Parquet ({error}); replace it") from error


def _class_names(schema: Any) -> dict[str, list[str]]:
    """For each column that the schema's metadata declares a class label, its names."""
    metadata = json.loads((schema.metadata or {}).get(b"huggingface", "{}"))
    features = metadata.get("info", {}).get("features", {})
    return {name: f["names"] for name, f in features.items() if name in schema.names and "names" in f}


def _only(columns: list[str], kind: str, file: Path) -> str:
    if len(columns) != 1:
        found = " and ".join(columns) or "none"
        raise InputError(
            f"data.source: {file} must have one {kind} column, and has {found}; give it one called {kind}"
        )
    return columns[0]


def _decode_cell(cell: dict[str, Any] | None, file: Path, row: int) -> Image:
    try:
        return decode((cell or {}).get("bytes") or b"")
    except UNREADABLE as error:
        raise InputError(
            f"data.source: row {row} of {file} holds no readable image ({error}); replace or remove it"
        ) from error
