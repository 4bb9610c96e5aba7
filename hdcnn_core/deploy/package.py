"""An exported model's description and files, wherever they lie, and how they get into a folder."""

import contextlib
import hashlib
import os
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hdcnn_core.backbones import is_users_own
from hdcnn_core.deploy.description import DESCRIPTION, Description
from hdcnn_core.errors import InputError


@dataclass(frozen=True)
class Package:
    description: Description
    read: Callable[[str], bytes]
    """The content of one of its files, checked against its digest."""

    @classmethod
    def open(cls, folder: Path, trust_code: bool = False) -> Self:
        description = Description.read(folder)
        if is_users_own(backbone := str(description.architecture.backbone)) and not trust_code:
            raise InputError(
                f"{folder}: loading it would run the Python code of its backbone, {backbone}; "
                "if you trust that code, give --trust-code (in Python, trust_code=True)"
            )

        def read(name: str) -> bytes:
            with contextlib.suppress(FileNotFoundError, KeyError):
                if description.files[name] == digest_of(content := (folder / name).read_bytes()):
                    return content
            raise InputError(f"{folder / name}: is missing or has changed; copy or export the model again")

        return cls(description, read)

    def including(self, contents: Mapping[str, bytes]) -> Self:
        files = self.description.files | {name: digest_of(content) for name, content in contents.items()}
        return type(self)(
            replace(self.description, files=files),
            lambda name: contents[name] if name in contents else self.read(name),
        )

    def write(self, folder: Path) -> None:
        """It takes the place of an earlier export there. No other file is changed or removed."""
        files, earlier = self.description.files, _exported_to(folder)
        missing = [name for name, digest in files.items() if not _holds(folder / name, digest)]
        # Source that is already there may be the original, which a later export would then remove.
        for name in [*missing, *(name for name in files if name.endswith(".py")), DESCRIPTION]:
            if os.path.lexists(folder / name) and name not in earlier:
                raise InputError(
                    f"--out: {folder / name} would be overwritten; move it, or give another folder"
                )
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--out: cannot make {folder} ({error.strerror}); give another folder") from None
        # Nothing is replaced until all is written, so a full disk leaves the earlier model whole.
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as drafts:
            moves = {Path(drafts, str(n)): name for n, name in enumerate([*missing, DESCRIPTION])}
            for draft, name in moves.items():
                draft.write_bytes(self.description.as_file() if name == DESCRIPTION else self.read(name))
            for draft, name in moves.items():
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(folder / name)
        for name in earlier - {*files, DESCRIPTION}:
            (folder / name).unlink()


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _exported_to(folder: Path) -> set[str]:
    """The files of an earlier export. One that has been edited since is the user's."""
    try:
        files = Description.read(folder).files
    except InputError:
        return set()
    return {DESCRIPTION, *(name for name, digest in files.items() if _holds(folder / name, digest))}


def _holds(path: Path, digest: str) -> bool:
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        return hashlib.file_digest(stream, "sha256").hexdigest() == digest
