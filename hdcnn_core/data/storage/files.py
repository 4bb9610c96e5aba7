"""Lists and opens the files under a path, on disk or on S3."""

import io
import os
import re
import unicodedata
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, field
from pathlib import Path
from typing import IO, Any, Protocol

from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path

CLUTTER = {"__macosx", "__pycache__", "thumbs.db", "desktop.ini", "@eadir", "$recycle.bin", "icon\r"}


@dataclass(frozen=True, slots=True)
class File:
    name: str
    """Its full path or address, for messages."""
    size: int
    stamp: str
    """Changes whenever the content does, and is known without reading it."""

    def open(self) -> IO[bytes]:
        return Path(self.name).open("rb")

    def read(self) -> bytes:
        with self.open() as stream:
            return stream.read()


Tree = dict[str, File]
"""Files by their NFC-normalised POSIX path below a root, without hidden and system files."""


class Place(Protocol):
    def file(self, path: str) -> File | None: ...

    def walk(self, path: str) -> Iterator[tuple[str, File]]:
        """Yield each file below a folder, with its relative path."""


def locate(source: str) -> tuple[Place, str]:
    if "://" not in source:
        return _Disk(), str(user_path(source).absolute())
    system, path = on_s3(source, "data.source")
    return _Bucket(system), path


def on_s3(uri: str, field: str) -> tuple[Any, str]:
    """Return the `pyarrow.fs` file system for an s3:// address, and the path in it."""
    scheme, _, path = uri.partition("://")
    bucket = path.partition("/")[0]
    if scheme != "s3" or not re.fullmatch(r"[\w.-]+", bucket):  # it is logged, so it must hold no key
        raise InputError(f"{field}: give a path or s3://BUCKET/PATH, with any keys in the environment")
    from pyarrow import fs

    return fs.FileSystem.from_uri(f"s3://{bucket}")[0], path.rstrip("/")


def tree_of(files: Iterable[tuple[str, File]]) -> Tree:
    tree: Tree = {}
    for path, file in files:
        if any(map(is_clutter, path.split("/"))):
            continue
        if (other := tree.setdefault(plain_text(path), file)).name != file.name:
            raise InputError(f"data.source: {file.name} and {other.name} have one name; rename either")
    return dict(sorted(tree.items()))


def plain_text(name: str) -> str:
    """Return a file name as valid NFC text. macOS decomposes accents, and Linux allows any bytes."""
    return unicodedata.normalize(
        "NFC", name.encode(errors="surrogateescape").decode(errors="backslashreplace")
    )


def is_clutter(name: str) -> bool:
    """True for hidden and system files. iCloud placeholders are kept, so that they get reported."""
    return (name.startswith(".") and not name.endswith(".icloud")) or name.lower() in CLUTTER


class _Disk:
    def file(self, path: str) -> File | None:
        path = os.fsdecode(path.encode(errors="surrogateescape"))  # whatever the locale
        if not (place := Path(path)).is_file():
            return None
        found = place.stat()
        # Copying and unpacking keep the modification time, but not the inode or ctime.
        return File(path, found.st_size, f"{found.st_ino} {found.st_ctime_ns} {found.st_mtime_ns}")

    def walk(self, path: str, above: tuple[Path, ...] = ()) -> Iterator[tuple[str, File]]:
        if (real := Path(path).resolve()) in above:  # a link may lead back up
            return
        try:
            entries = os.scandir(path)
        except FileNotFoundError, NotADirectoryError:  # `Path.is_dir` would hide a lack of permission too
            return
        with entries:
            for entry in (entry for entry in entries if not is_clutter(entry.name)):
                if entry.is_dir():
                    below = self.walk(entry.path, (*above, real))
                    yield from ((f"{entry.name}/{name}", file) for name, file in below)
                elif entry.is_file() or entry.is_symlink():  # a broken link is an image that cannot be read
                    yield entry.name, self.file(entry.path) or File(entry.path, 0, "broken")


@dataclass(frozen=True, slots=True)
class _Object(File):
    system: Any = field(compare=False)

    def open(self) -> IO[bytes]:
        return io.BufferedReader(self.system.open_input_file(self.name.removeprefix("s3://")), 2**16)


@dataclass(frozen=True)
class _Bucket:
    system: Any

    def file(self, path: str) -> File | None:
        info = self.system.get_file_info(path)
        return self._object(info) if info.is_file else None

    def walk(self, path: str) -> Iterator[tuple[str, File]]:
        from pyarrow import fs

        found = self.system.get_file_info(fs.FileSelector(path, allow_not_found=True, recursive=True))
        return ((info.path.removeprefix(f"{path}/"), self._object(info)) for info in found if info.is_file)

    def _object(self, info: Any) -> File:
        return _Object(f"s3://{info.path}", info.size, f"{info.path} {info.mtime_ns}", self.system)
