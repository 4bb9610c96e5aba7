"""The folder that holds everything stored."""

import os
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass
from pathlib import Path
from typing import Self

from filelock import FileLock, Timeout

from hdcnn_core.errors import InputError
from hdcnn_core.paths import user_path
from sweeps.files import Folder
from sweeps.store import Store


@dataclass(frozen=True)
class Home:
    path: Path

    @classmethod
    def open(cls, location: str | Path | None = None) -> Self:
        location = str(location or os.environ.get("HDSWEEP_HOME") or "~/.hdsweep")
        if "://" in location:
            raise InputError("--home: a URI is not supported; give a folder")
        path = user_path(location).resolve()
        try:
            path.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--home: cannot make {path} ({error.strerror}); give another folder") from None
        return cls(path)

    def sweep(self, name: str) -> Path:
        return self.path / "sweeps" / name

    def store(self, sweep: str | None = None) -> Store:
        """Without a sweep, nothing is pinned."""
        root = Folder.local(self.path / "store")
        own = Folder.local(self.sweep(sweep)) if sweep else root
        return Store(root, own / ("pins" if sweep else "manifests"), own / "checkpoints")

    @contextmanager
    def lock(self, sweep: str) -> Iterator[None]:
        """One driver a sweep. The system frees the lock however the process ends."""
        try:
            held = FileLock(self.sweep(sweep) / ".lock").acquire(blocking=False)
        except Timeout:
            raise InputError(f"name: {sweep} is already running; wait for it, or set another name") from None
        with held:
            yield
