"""A folder behind `pyarrow.fs`, whose files appear whole or not at all."""

import contextlib
import math
import os
import shutil
import uuid
from concurrent.futures import ThreadPoolExecutor
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self

from pyarrow import fs
from pydantic import BaseModel, ValidationError

from hdcnn_core.errors import InputError


@dataclass(frozen=True)
class Folder:
    system: Any
    path: str

    @classmethod
    def local(cls, path: Path) -> Self:
        return cls(fs.LocalFileSystem(), path.absolute().as_posix())

    @property
    def is_local(self) -> bool:
        return isinstance(self.system, fs.LocalFileSystem)

    def __str__(self) -> str:
        return self.path if self.is_local else f"s3://{self.path}"

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.system, f"{self.path}/{name}")

    def size(self, name: str) -> int | None:
        """Return a file's size, or None if it does not exist."""
        size: int | None = self.system.get_file_info(f"{self.path}/{name}").size
        return size

    def names(self) -> list[str]:
        found = self.system.get_file_info(fs.FileSelector(self.path, allow_not_found=True))
        return sorted(info.base_name for info in found if not info.base_name.startswith("."))

    def read(self, name: str) -> bytes:
        with self.system.open_input_file(f"{self.path}/{name}") as file:
            content: bytes = file.read()
        return content

    def read_part(self, name: str, offset: int, size: int) -> bytes:
        with self.system.open_input_file(f"{self.path}/{name}") as file:
            content: bytes = file.read_at(size, offset)
        return content

    def room(self) -> float:
        """Return the free bytes."""
        if not self.is_local:
            return math.inf
        self.system.create_dir(self.path)
        return shutil.disk_usage(self.path).free

    def load[M: BaseModel](self, name: str, model: type[M]) -> M | None:
        try:
            return model.model_validate_json(self.read(name))
        except FileNotFoundError:
            return None
        except ValidationError:
            raise InputError(
                f"{self}/{name}: is damaged, or comes from a newer release; "
                "upgrade, or delete this file to have it rebuilt"
            ) from None

    def write(self, name: str, content: bytes) -> None:
        path = f"{self.path}/{name}"
        if not self.is_local:  # an object appears only once all of it has arrived
            with ThreadPoolExecutor(1) as thread:  # interrupted here, Arrow would publish what it had so far
                thread.submit(self._put, path, content).result()
            return
        draft = f".{uuid.uuid4().hex}"
        try:
            self.system.create_dir(self.path)
            self._put(f"{self.path}/{draft}", content)
            self.system.move(f"{self.path}/{draft}", path)
        except OSError as error:
            self.delete(draft)
            cause = os.strerror(error.errno) if error.errno else error
            raise OSError(error.errno, f"cannot write {path}: {cause}") from error

    def save(self, name: str, model: BaseModel) -> None:
        self.write(name, model.model_dump_json().encode())

    def delete(self, name: str) -> None:
        """Delete a file, if it exists."""
        with contextlib.suppress(FileNotFoundError, NotADirectoryError):
            self.system.delete_file(f"{self.path}/{name}")

    def remove(self) -> None:
        with contextlib.suppress(FileNotFoundError):
            self.system.delete_dir(self.path)

    def _put(self, path: str, content: bytes) -> None:
        with self.system.open_output_stream(path, compression=None) as file:
            file.write(content)
