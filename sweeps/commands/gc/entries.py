"""Lists the files and folders that have one of this package's name patterns, with their sizes and ages."""

import re
from dataclasses import dataclass
from typing import Any

from pyarrow import fs

from sweeps.engine.files import Folder

DIGEST = r"[0-9a-f]{64}"
KEY = rf"[a-z_]+-\d+-{DIGEST}"
DRAFT = r"\.[0-9a-f]{32}"


@dataclass(frozen=True)
class Entry:
    kind: str
    folder: Folder
    name: str
    size: int
    changed: float
    """The time of its last change. For a folder, that of anything in it."""
    is_folder: bool

    @property
    def path(self) -> str:
        return f"{self.folder.path}/{self.name}"

    def remove(self) -> bool:
        """Delete it and return True, unless it changed after it was listed: a stage may have rewritten it."""
        info = self.folder.system.get_file_info(self.path)
        if info.type == fs.FileType.NotFound or _entry(self.kind, self.folder, info) != self:
            return False
        if self.is_folder:
            self.folder.system.delete_dir(self.path)
        else:
            self.folder.delete(self.name)
        return True


def files(kind: str, folder: Folder, pattern: str) -> list[Entry]:
    return [_entry(kind, folder, info) for info in _named(folder, pattern, fs.FileType.File)]


def folders(kind: str, folder: Folder, pattern: str) -> list[Entry]:
    return [_entry(kind, folder, info) for info in _named(folder, pattern, fs.FileType.Directory)]


def folder_names(folder: Folder) -> list[str]:
    """Return the names of the subfolders, including hidden ones."""
    return [info.base_name for info in _named(folder, r"(?s).*", fs.FileType.Directory)]


def _named(folder: Folder, pattern: str, kind: Any) -> list[Any]:
    listed = folder.system.get_file_info(fs.FileSelector(folder.path, allow_not_found=True))
    found = (info for info in listed if info.type == kind and re.fullmatch(pattern, info.base_name))
    return sorted(found, key=lambda info: info.base_name)


def _entry(kind: str, folder: Folder, info: Any) -> Entry:
    is_folder = info.type == fs.FileType.Directory
    selector = fs.FileSelector(info.path, allow_not_found=True, recursive=True)
    infos = [info, *(folder.system.get_file_info(selector) if is_folder else ())]
    # S3 gives a listing's times to the millisecond, and an object's own to the second.
    changed = max((each.mtime_ns or 0) // (1 if folder.is_local else 10**9) for each in infos)
    seconds = changed / 10**9 if folder.is_local else changed
    return Entry(kind, folder, info.base_name, sum(each.size or 0 for each in infos), seconds, is_folder)
