"""The folder, on a disk or on S3, that holds everything stored."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from hdcnn_core.data.storage.files import on_s3
from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path
from sweeps.dotted import fingerprint
from sweeps.engine.files import Folder
from sweeps.engine.store import Store

JOB_FOLDER = "runtime_resources/working_dir_files"
"""Where Ray unpacks a job's working directory."""


@dataclass(frozen=True)
class Home:
    root: Folder
    path: Path
    """For what needs this machine's disk: downloads, logs and locks. A home on a disk is its own."""

    @classmethod
    def open(cls, location: str | Path | None = None) -> Self:
        location = str(location or os.environ.get("HDSWEEP_HOME") or "~/.hdsweep")
        bucket = Folder(*on_s3(location, "--home")) if "://" in location else None
        if bucket:
            cache = user_path(os.environ.get("XDG_CACHE_HOME") or "~/.cache")
            path = cache / "hdcnn-sweeps" / "homes" / fingerprint(bucket.path)[:16]
        else:
            path = user_path(location).resolve()
        if JOB_FOLDER in path.as_posix():
            raise InputError(
                f"--home: {path} is in the job's temporary folder, and would vanish with it; "
                "give an absolute path on a shared disk, or an s3:// URI"
            )
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--home: cannot make {path} ({error.strerror}); give another folder") from None
        return cls(bucket or Folder.local(path), path)

    def __str__(self) -> str:
        return str(self.root)

    def holds(self, folder: Folder) -> bool:
        """True if the folder lies in the home."""
        path = Path(folder.path).resolve() if folder.is_local else Path(folder.path)
        return folder.is_local == self.root.is_local and path.is_relative_to(self.root.path)

    def local_folder(self, name: str) -> Path:
        """Return the sweep's folder on this machine."""
        return self.path / "sweeps" / name

    def sweep_folder(self, name: str) -> Folder:
        """Return the sweep's folder in the home."""
        return self.root / "sweeps" / name

    def store(self, sweep: str | None = None) -> Store:
        """Return the store as this sweep sees it. Without a sweep, nothing is pinned."""
        root = self.root / "store"
        own = self.sweep_folder(sweep) if sweep else root
        return Store(root, own / ("pins" if sweep else "manifests"), own / "checkpoints")

    @contextmanager
    def lock(self, sweep: str) -> Iterator[None]:
        """Allow one driver per sweep. The system frees the lock however the process ends."""
        try:
            held = FileLock(self.local_folder(sweep) / ".lock").acquire(blocking=False)
        except Timeout:
            raise already_running(sweep) from None
        with held:
            yield


def already_running(sweep: str) -> InputError:
    return InputError(f"name: {sweep} is already running; wait for it, or set another name")
