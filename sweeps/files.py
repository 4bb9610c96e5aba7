"""A folder behind `pyarrow.fs`, whose files appear whole or not at all."""

import shutil
import uuid
from dataclasses import dataclass
from pathlib import Path
from typing import Any, Self, TypeVar

from pyarrow import fs
from pydantic import BaseModel, ValidationError

from hdcnn_core.errors import InputError

M = TypeVar("M", bound=BaseModel)


@dataclass(frozen=True)
class Folder:
    system: Any
    path: str

    @classmethod
    def local(cls, path: Path) -> Self:
        return cls(fs.LocalFileSystem(), path.absolute().as_posix())

    def __truediv__(self, name: str) -> Self:
        return type(self)(self.system, f"{self.path}/{name}")

    def size(self, name: str) -> int | None:
        """Null where there is no such file."""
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

    def room(self) -> int:
        """Free bytes."""
        self.system.create_dir(self.path)
        return shutil.disk_usage(self.path).free

    def load(self, name: str, model: type[M]) -> M | None:
        try:
            return model.model_validate_json(self.read(name))
        except FileNotFoundError:
            return None
        except ValidationError:
            raise InputError(
                f"{self.path}/{name}: is damaged, or comes from a newer release; "
                "upgrade, or delete this file to have it rebuilt"
            ) from None

    def write(self, name: str, content: bytes) -> None:
        draft = f"{self.path}/.{uuid.uuid4().hex}"
        self.system.create_dir(self.path)
        with self.system.open_output_stream(draft, compression=None) as file:
            file.write(content)
        self.system.move(draft, f"{self.path}/{name}")

    def save(self, name: str, model: BaseModel) -> None:
        self.write(name, model.model_dump_json().encode())

    def delete(self, name: str) -> None:
        self.system.delete_file(f"{self.path}/{name}")
