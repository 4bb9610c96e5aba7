"""Reads the files in a zip or tar in place. No file is ever written under a name from an archive."""

import contextlib
import hashlib
import io
import lzma
import posixpath
import re
import stat
import tarfile
import tempfile
import zipfile
import zlib
from bisect import bisect_left
from collections.abc import Iterator
from dataclasses import dataclass
from pathlib import Path
from typing import IO

from hdcnn_core.data.storage.files import File, Tree, tree_of
from hdcnn_core.errors import InputError

ARCHIVE = re.compile(r"\.(zip|tar|tgz|tar\.(gz|bz2|xz))$", re.IGNORECASE)
COMPRESSED = (b"\x1f\x8b", b"BZh", b"\xfd7zXZ")
MAX_RATIO, ALWAYS_ALLOWED = 100, 2**30
"""An archive may unpack to this many times its size, or to this many bytes."""
DAMAGED = (zipfile.BadZipFile, tarfile.TarError, zlib.error, lzma.LZMAError, EOFError, RuntimeError)
"""The last is what `zipfile` raises for a version of the format that it lacks."""

Entries = Iterator[tuple[str, File | str]]
"""A path, and its file or the path that it links to."""


def unpacked(archive: File, cache: Path) -> Tree:
    """Return an archive's files. A compressed tar has no random access, so `cache` keeps a plain copy."""
    try:
        entries = _unzip(archive) if archive.name.lower().endswith(".zip") else _untar(archive, cache)
        found = {_safe_path(archive, path, path): entry for path, entry in entries}
    except (*DAMAGED, OSError) as error:
        raise InputError(
            f"data.source: {archive.name} cannot be unpacked ({error}); fetch it again"
        ) from None
    files = {path: entry for path, entry in found.items() if isinstance(entry, File)}
    links = {path: _safe_path(archive, path, to) for path, to in found.items() if isinstance(to, str)}
    return tree_of((files | dict(_resolve_links(archive, links, files))).items())


def _safe_path(archive: File, entry: str, path: str) -> str:
    path = posixpath.normpath(path.replace("\\", "/"))
    if re.match(r"/|\.\.(/|$)|[A-Za-z]:/", path):
        raise InputError(f"data.source: {entry} in {archive.name} leads out of the archive; pack it anew")
    return path


def _resolve_links(archive: File, links: dict[str, str], files: Tree) -> Iterator[tuple[str, File]]:
    names = sorted(files)  # a folder's files lie between "folder/" and "folder0", since 0 follows /
    for path, target in links.items():
        for _ in range(8):
            target = links.get(target, target)
        if target in files:
            yield path, files[target]
        elif below := names[bisect_left(names, f"{target}/") : bisect_left(names, f"{target}0")]:
            if not path.startswith(f"{target}/"):
                yield from ((path + name.removeprefix(target), files[name]) for name in below)
        elif target != ".":
            raise InputError(f"data.source: {path} in {archive.name} is a link to nothing; pack it anew")


def _check_size(archive: File, size: int) -> None:
    if size > max(ALWAYS_ALLOWED, MAX_RATIO * archive.size):
        raise InputError(
            f"data.source: {archive.name} unpacks to over 1 GiB and over {MAX_RATIO} times its size, "
            "which is the limit; if that is right, unpack it and give the folder"
        )


@dataclass(frozen=True, slots=True)
class _Zipped(File):
    archive: zipfile.ZipFile
    info: zipfile.ZipInfo

    def open(self) -> IO[bytes]:
        return io.BytesIO(_read_zipped(self.archive, self.info))


def _read_zipped(archive: zipfile.ZipFile, info: zipfile.ZipInfo) -> bytes:
    try:
        return archive.read(info)
    except Exception as error:  # each compression method has an error class of its own
        raise OSError(str(error)) from None


def _unzip(archive: File) -> Entries:
    content = zipfile.ZipFile(archive.open())
    _check_size(archive, sum(info.file_size for info in content.infolist()))
    for info in content.infolist():
        path = info.filename
        if not info.flag_bits & 0x800:  # macOS writes UTF-8 without saying so
            with contextlib.suppress(UnicodeError):
                path = path.encode("cp437").decode()
        if stat.S_ISLNK(info.external_attr >> 16):
            target = _read_zipped(content, info).decode(errors="replace")
            yield path, posixpath.join(posixpath.dirname(path), target)
        elif not path.endswith(("/", "\\")):
            yield path, _Zipped(f"{archive.name}/{path}", info.file_size, archive.stamp, content, info)


@dataclass(frozen=True, slots=True)
class _Slice(File):
    whole: File
    start: int

    def open(self) -> IO[bytes]:
        with self.whole.open() as stream:
            stream.seek(self.start)
            return io.BytesIO(stream.read(self.size))


def _untar(archive: File, cache: Path) -> Entries:
    whole, start = (archive.whole, archive.start) if isinstance(archive, _Slice) else (archive, 0)
    with whole.open() as stream:
        stream.seek(start)
        if stream.read(6).startswith(COMPRESSED):  # a browser may unpack a .tar.gz and keep its name
            whole, start = _decompressed(archive, cache), 0
    with whole.open() as stream:
        stream.seek(start)
        with tarfile.open(fileobj=stream, mode="r:") as content:
            for member in content:
                if member.issym() or member.islnk():
                    folder = posixpath.dirname(member.name) if member.issym() else ""
                    yield member.name, posixpath.join(folder, member.linkname)
                elif member.isfile():
                    name = f"{archive.name}/{member.name}"
                    yield member.name, _Slice(name, member.size, archive.stamp, whole, member.offset_data)
            stream.seek(content.offset)
        if stream.read(tarfile.BLOCKSIZE) != bytes(tarfile.BLOCKSIZE):  # `tarfile` does not notice truncation
            raise EOFError("it is cut short")


def _decompressed(archive: File, cache: Path) -> File:
    path = cache / f"{hashlib.sha256(f'{archive.size} {archive.stamp}'.encode()).hexdigest()}.tar"
    if not path.exists():
        cache.mkdir(parents=True, exist_ok=True)
        with tempfile.TemporaryDirectory(dir=cache) as scratch:
            draft = Path(scratch) / path.name
            with archive.open() as packed, tarfile.open(fileobj=packed) as content, draft.open("wb") as plain:
                stream = content.fileobj
                stream.seek(0)
                while plain.write(stream.read(2**24)):
                    _check_size(archive, plain.tell())
            draft.replace(path)
    return File(str(path), path.stat().st_size, archive.stamp)
