"""A source that is a list of image files, each with the name of its class."""

import hashlib
import re
from collections import Counter, defaultdict
from collections.abc import Iterable, Iterator, Mapping, Sequence
from functools import partial
from typing import NamedTuple

import numpy as np

from hdcnn_core.data.images import open_file
from hdcnn_core.data.source import OWN_SPLITS, Group, Indices, Picture, Source
from hdcnn_core.data.storage.digests import file_digests
from hdcnn_core.data.storage.files import File, Tree
from hdcnn_core.errors import InputError, suggestion


class Entry(NamedTuple):
    split: str
    label: str
    path: str
    file: File
    cells: Sequence[str] = ()
    """Its row of the CSV, if it comes from one."""


class FileListSource(Source):
    def __init__(self, entries: Iterable[Entry], found: Tree, names: Mapping[str, str] | None = None) -> None:
        """`found` holds every file that was found. `names` maps labels to readable class names."""
        ordered = sorted(entries, key=lambda entry: entry[:3])
        self.entries = {
            split: rows for split in OWN_SPLITS if (rows := [e for e in ordered if e.split == split])
        }
        labels = sorted({entry.label for entry in self.entries.get("train", ())})
        self._index = {label: index for index, label in enumerate(labels)}
        self.classes = [(names or {}).get(label, label) for label in labels]
        if ordered and not labels:
            raise InputError(f"data.source: it has {ordered[0].split} images, but none in train; add some")
        for entry in ordered:
            if entry.label not in self._index:
                raise InputError(
                    f"data.source: {entry.file.name} is of the class {entry.label!r}, which has no training "
                    f"image; add some, remove it, or rename it: {suggestion(entry.label, labels)}"
                )
        used = {entry.path for entry in ordered}
        self.left_out = [path for path in found if path not in used]

    def digest(self, rows: Mapping[str, Indices] | None = None, group: Group = None) -> str:
        """Return a digest of these rows of each split, or of all. A group's name does not enter."""
        groups, members = self.groups(group), dict[str, list[bytes]]()
        for split, labels in self.labels().items():
            taken = rows[split].tolist() if rows else range(len(labels))
            for row, digest in zip(taken, self._digests(split, taken), strict=True):
                member = f"{split} {labels[row]} {len(digest)} ".encode() + digest
                members.setdefault(groups[split][row] if groups else "", []).append(member)
        parts = sorted(hashlib.sha256(b"".join(sorted(some))).digest() for some in members.values())
        return hashlib.sha256(ascii(self.classes).encode() + b"".join(parts)).hexdigest()

    def sample(self, rows: Indices, per_class: int) -> Indices:
        """Choose `per_class` training rows of each class, pseudo-randomly and independently of file names.

        Each file gets a ticket from its size and its rank among the files of that size. So only files with
        the size of a chosen one are read, to rank them by their digests.
        """
        entries, by_size = self.entries["train"], defaultdict[tuple[str, int], list[int]](list)
        tickets = defaultdict[str, list[tuple[bytes, int]]](list)
        for row in rows.tolist():
            label, size = entries[row].label, entries[row].file.size
            tickets[label].append(
                (hashlib.sha256(b"%d %d" % (size, len(by_size[label, size]))).digest(), size)
            )
            by_size[label, size].append(row)
        drawn = Counter(
            (label, size) for label, some in tickets.items() for _, size in sorted(some)[:per_class]
        )
        read = [row for key in drawn for row in by_size[key]]
        digests = dict(zip(read, self._digests("train", read), strict=True))
        ranked = (sorted(by_size[key], key=digests.__getitem__)[:count] for key, count in drawn.items())
        return np.array(sorted(row for some in ranked for row in some), np.int64)

    def _digests(self, split: str, rows: Iterable[int]) -> list[bytes]:
        return file_digests([self.entries[split][row].file for row in rows], self.digest_cache)

    def stamp_digest(self) -> str:
        total = hashlib.sha256(ascii(self.classes).encode())
        for split, label, path, file, _ in (entry for entries in self.entries.values() for entry in entries):
            total.update(ascii((split, label, path, file.size, file.stamp)).encode())
        return total.hexdigest()

    def labels(self) -> dict[str, Indices]:
        return {
            split: np.array([self._index[entry.label] for entry in entries], np.int64)
            for split, entries in self.entries.items()
        }

    def pictures(self, split: str, rows: Indices) -> Iterator[Picture]:
        files = (self.entries[split][row].file for row in rows)
        return (Picture(file.name, partial(open_file, file)) for file in files)

    def groups(self, group: Group) -> dict[str, list[str]] | None:
        """Return each image's group, which the regular expression `group` finds in its path."""
        if not group:
            return None
        try:
            pattern = re.compile(group)
        except re.error as error:
            raise InputError(
                f"data.group: {group!r} is no regular expression ({error}); correct it"
            ) from None
        if pattern.groups > 1:
            raise InputError(f"data.group: {group!r} captures several parts; write all but one as (?:...)")
        return {split: _matches(pattern, entries) for split, entries in self.entries.items()}


def _matches(pattern: re.Pattern[str], entries: Sequence[Entry]) -> list[str]:
    found = []
    for entry in entries:
        if not (match := pattern.search(entry.path)):
            raise InputError(
                f"data.group: {pattern.pattern!r} is not found in {entry.path}; give a regular expression "
                r"that finds each image's group in its path, such as 'patient(\d+)'"
            )
        found.append(match[pattern.groups] or match[0])
    return found
