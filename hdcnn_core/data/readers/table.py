"""Reads a CSV of image paths and labels, in the many forms that people and spreadsheets save."""

import csv
import io
import posixpath
import re
import unicodedata
from collections.abc import Sequence

from hdcnn_core.data.images import SUFFIXES
from hdcnn_core.data.readers.columns import label_column
from hdcnn_core.data.readers.file_list import Entry, FileListSource
from hdcnn_core.data.source import SPLIT_NAMES, Group, split_named
from hdcnn_core.data.storage.files import File, Place
from hdcnn_core.errors import InputError, suggestion
from hdcnn_core.text import as_text

TABLE = re.compile(r"\.(csv|tsv|txt)$", re.IGNORECASE)
LABELS = {"label", "labels", "fine_label", "class", "class_name", "category", "target"}
SPLITS = {"split", "set", "subset", "partition"}
SUFFIX = f"({'|'.join(map(re.escape, SUFFIXES))})"
PATH = re.compile(f"{SUFFIX}$", re.IGNORECASE)
UNCLOSED_QUOTE = re.compile(f"[\\r\\n].*{SUFFIX}", re.IGNORECASE)
"""Matches a cell whose unclosed quote has taken in the following lines."""
ANY_FILE = re.compile(r"\S\.[A-Za-z]\w{1,4}$")
MISSING = re.compile(r"nan|n/a|null|#N/A|#[A-Z/0]+[!?]", re.IGNORECASE)
"""What programs write in a cell that has no value."""
SAMPLED = 2**16
"""The number of characters that are used to detect the separator."""

Row = tuple[int, list[str]]
"""A line's number, and its cells."""


class Table(FileListSource):
    """Relative paths start from the table's folder."""

    def __init__(self, table: File, place: Place, folder: str, group: Group) -> None:
        self._name = table.name
        self._header, rows = _header_and_rows(table)
        paths, labels, splits = self._columns(rows, group)
        entries, faults = [], []
        for line, cells in rows:
            path = cells[paths].replace("\\", "/")
            label, split = _label(cells[labels]), "train" if splits is None else split_named(cells[splits])
            forms = (unicodedata.normalize(form, path) for form in ("NFC", "NFD"))
            files = (place.file(posixpath.normpath(posixpath.join(folder, form))) for form in forms)
            if any(cells[len(self._header) :]):
                faults.append(
                    f"{line} has more cells than the header; put quotes around any with a separator"
                )
            elif any(map(UNCLOSED_QUOTE.search, cells)):
                faults.append(f"{line} ends a cell that holds other lines; close the quote that opens it")
            elif not (file := next(filter(None, files), None)):
                faults.append(
                    f"{line} names {cells[paths]!r}, which is not in {folder}; correct or remove it"
                )
            elif not (label and split):
                lacks = "no split called train, val or test" if label else "no label"
                faults.append(f"{line} has {lacks}; give it one, or remove it")
            else:
                entries.append(Entry(split, label, path, file, cells))
        if faults:
            raise InputError("\n".join(f"data.source: {table.name}, line {fault}" for fault in faults))
        self._check_spelling({entry.label for entry in entries})
        super().__init__(entries, {})
        self._stamp = table.stamp

    def stamp_digest(self) -> str:
        return f"{super().stamp_digest()} {self._stamp}"  # its other columns may hold the groups

    def groups(self, group: Group) -> dict[str, list[str]] | None:
        """Return each image's group, from the column `group`."""
        if not group:
            return None
        if _key(group) not in self._header:
            remedy = suggestion(group, self._header)
            raise InputError(f"data.group: {self._name} has no column {group!r}; {remedy}")
        at = self._header.index(_key(group))
        for entry in (entry for entries in self.entries.values() for entry in entries):
            if not _label(entry.cells[at]):
                raise InputError(f"data.group: {entry.path} has no {group} in {self._name}; give it one")
        return {
            split: [_canonical(_label(entry.cells[at])) for entry in entries]
            for split, entries in self.entries.items()
        }

    def _columns(self, rows: Sequence[Row], group: Group) -> tuple[int, int, int | None]:
        header = self._header
        first = next(cells for _, cells in rows if _names_an_image(cells))[: len(header)]
        paths = [at for at, cell in enumerate(first) if PATH.search(cell)]
        if not paths or not header[paths[0]] or header[paths[0]] in LABELS:
            raise InputError(
                f"data.source: the header of {self._name} does not match its columns; name each one"
            )
        if len(paths) > 1:
            raise InputError(
                f"data.source: {self._name} has images in {header[paths[0]]} and {header[paths[1]]}; keep one"
            )
        named = (at for at, name in enumerate(header) if name in SPLITS)
        alike = (at for at in range(len(header)) if header[at] not in LABELS and _holds_splits(rows, at))
        splits = next(named, next(alike, None))
        others = [name for at, name in enumerate(header) if name and at not in (paths[0], splits)]
        others = [name for name in others if name != _key(group or "")]
        label = label_column([name for name in others if name in LABELS] or others, self._name)
        return paths[0], header.index(label), splits

    def _check_spelling(self, labels: set[str]) -> None:
        seen: dict[str, str] = {}
        for label in sorted(labels):
            if (other := seen.setdefault(_canonical(label), label)) != label and len(label) > 1:
                raise InputError(
                    f"data.source: {self._name} has the labels {other!r} and {label!r}; "
                    "spell one class one way, or tell two apart more plainly"
                )


def _header_and_rows(table: File) -> tuple[list[str], list[Row]]:
    """Return the header and rows, skipping titles and units. Without a header, columns are numbered."""
    text = as_text(table.read())
    try:
        separator = max(",;\t|", key=lambda separator: _separator_score(_rows(text[:SAMPLED], separator)))
        rows = _rows(text, separator)
    except csv.Error as error:
        raise InputError(
            f"data.source: {table.name} is not readable CSV ({error}); check its quotes"
        ) from None
    if (start := next((at for at, (_, cells) in enumerate(rows) if _names_an_image(cells)), None)) is None:
        raise InputError(
            f"data.source: {table.name} has no line with an image and a label, like cats/1.jpg,cat"
        )
    at = next(at for at, cell in enumerate(rows[start][1]) if PATH.search(cell))
    while (
        start
        and sum(map(bool, cells := rows[start - 1][1])) > 1
        and any(map(ANY_FILE.search, cells[at : at + 1]))
    ):
        start -= 1  # a line for some other file is no title
    if above := [list(map(_key, cells)) for _, cells in rows[:start] if sum(map(bool, cells)) > 1]:
        header = max(reversed(above), key=lambda names: not LABELS.isdisjoint(names))
    else:
        header = [cell and f"column {at}" for at, cell in enumerate(rows[start][1], 1)]
    body = [(line, cells + [""] * (len(header) - len(cells))) for line, cells in rows[start:]]
    return header, [row for row in body if list(map(_key, row[1])) != header]  # joined files repeat it


def _rows(text: str, separator: str) -> list[Row]:
    reader = csv.reader(io.StringIO(text, newline=""), delimiter=separator, skipinitialspace=True)
    stripped = ((reader.line_num, [cell.strip() for cell in cells]) for cells in reader)
    return [(line, cells) for line, cells in stripped if any(cells)]


def _names_an_image(cells: Sequence[str]) -> bool:
    return len(cells) > 1 and any(map(PATH.search, cells))


def _holds_splits(rows: Sequence[Row], at: int) -> bool:
    return all(cells[at].lower() in SPLIT_NAMES for _, cells in rows)


def _separator_score(rows: Sequence[Row]) -> int:
    return sum(len(cells) for _, cells in rows if _names_an_image(cells))


def _key(heading: str) -> str:
    return "_".join(heading.casefold().replace("-", " ").split())


def _canonical(label: str) -> str:
    return unicodedata.normalize("NFKC", label).casefold().rstrip(".\0")


def _label(cell: str) -> str:
    """Normalise a label. Integers in a column with gaps are often saved as 1.0, 2.0 and so on."""
    if MISSING.fullmatch(cell):
        return ""
    return re.sub(r"^(-?\d+)[.,]00?$", r"\1", " ".join(unicodedata.normalize("NFC", cell).split()))
