"""Reads and writes an exported model's folder."""

import contextlib
import hashlib
import itertools
import logging
import os
import re
import tempfile
from collections.abc import Callable, Mapping
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Self

from hdcnn_core.backbones import is_users_own
from hdcnn_core.deploy.description import DESCRIPTION, Description
from hdcnn_core.errors import InputError

logger = logging.getLogger(__name__)

WEIGHTS = re.compile(r"(base|fine|zca|backbone)-(?P<digest>[0-9a-f]{16})\.safetensors")


@dataclass(frozen=True)
class Package:
    description: Description
    read: Callable[[str], bytes]
    """Returns the content of one of its files, checked against its digest."""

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
        """Write the model to a folder, in place of an earlier export there, whole or damaged.

        A file of that export that has changed may hold the user's edits, so it is kept as NAME.bak.
        No other file is changed or removed.
        """
        files, earlier = self.description.files, _EarlierExport.of(folder)
        # Source that is already there may be the user's original, which a later export would remove.
        wanted = [
            name
            for name, digest in files.items()
            if not _has_digest(folder / name, digest) or (name.endswith(".py") and name not in earlier.listed)
        ]
        wanted.append(DESCRIPTION)
        in_the_way = [
            name
            for name in wanted
            if os.path.lexists(folder / name)
            and name not in earlier.intact
            and not self._is_truncated(folder, name)
        ]
        for name in in_the_way:
            if name not in earlier.listed and not earlier.lacks_description:
                raise InputError(
                    f"--out: {folder / name} would be overwritten; move it, or give another folder"
                )
        try:
            folder.mkdir(parents=True, exist_ok=True)
        except OSError as error:
            raise InputError(f"--out: cannot make {folder} ({error.strerror}); give another folder") from None
        # Nothing is replaced until all is written, so a full disk leaves the earlier model whole.
        with tempfile.TemporaryDirectory(prefix=".", dir=folder) as drafts:
            moves = {Path(drafts, str(n)): name for n, name in enumerate(wanted)}
            for draft, name in moves.items():
                draft.write_bytes(self._content(name))
            for draft, name in moves.items():
                if name in in_the_way:
                    _back_up(folder / name)
                (folder / name).parent.mkdir(parents=True, exist_ok=True)
                draft.replace(folder / name)
        for name in earlier.intact - {*files, DESCRIPTION}:
            (folder / name).unlink()

    def _content(self, name: str) -> bytes:
        return self.description.as_file() if name == DESCRIPTION else self.read(name)

    def _is_truncated(self, folder: Path, name: str) -> bool:
        """True if the file is the start of what belongs there, as after an interrupted copy."""
        if name.endswith(".py") or not (path := folder / name).is_file():
            return False
        content = self._content(name)
        return path.stat().st_size <= len(content) and content.startswith(path.read_bytes())


@dataclass(frozen=True)
class _EarlierExport:
    """What a folder holds of an earlier export."""

    listed: set[str]
    intact: set[str]
    lacks_description: bool = False
    """True if it holds an export whose model.json is missing or unreadable."""

    @classmethod
    def of(cls, folder: Path) -> Self:
        try:
            files = Description.read(folder).files
        except InputError:
            weights = [found for path in folder.glob("*") if (found := WEIGHTS.fullmatch(path.name))]
            described = bool(weights) and (folder / DESCRIPTION).exists()
            return cls(
                set(), set(), described or any(_has_digest(folder / w[0], w["digest"]) for w in weights)
            )
        intact = {name for name, digest in files.items() if _has_digest(folder / name, digest)}
        return cls(set(files), {DESCRIPTION, *intact})


def digest_of(content: bytes) -> str:
    return hashlib.sha256(content).hexdigest()


def _has_digest(path: Path, digest: str) -> bool:
    """True if the file has this digest, or one whose first 16 digits these are."""
    if not path.is_file():
        return False
    with path.open("rb") as stream:
        found = hashlib.file_digest(stream, "sha256").hexdigest()
    return digest in (found, found[:16])


def _back_up(path: Path) -> None:
    names = (path.with_name(f"{path.name}.bak{number or ''}") for number in itertools.count())
    kept = path.rename(next(name for name in names if not os.path.lexists(name)))
    logger.warning("%s may hold your own edits, and is kept as %s", path, kept.name)
