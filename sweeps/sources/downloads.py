"""Opens a data set, fetching it first if it is given by name."""

import hashlib
import http.client
import shutil
import urllib.request
from dataclasses import dataclass
from pathlib import Path

from filelock import FileLock

from hdcnn_core.data import open_source
from hdcnn_core.data.readers.arrays import FASHION_MNIST
from hdcnn_core.data.source import Group, Source
from hdcnn_core.errors import InputError
from sweeps.engine.home import Home

TIMEOUT_SECONDS = 20


@dataclass(frozen=True)
class Download:
    folder: str
    """The address of the folder that has the files."""
    checksums: dict[str, str]
    """The MD5 of each, which is what their publishers give."""


DOWNLOADS = {
    "cifar10": Download(
        "https://www.cs.toronto.edu/~kriz", {"cifar-10-python.tar.gz": "c58f30108f718f92721af3b95e74349a"}
    ),
    "cifar100": Download(
        "https://www.cs.toronto.edu/~kriz", {"cifar-100-python.tar.gz": "eb9058c3a382ffc7106e4002c42a8d85"}
    ),
    "tiny-imagenet": Download(
        "http://cs231n.stanford.edu", {"tiny-imagenet-200.zip": "90528d7ca1a48142e341f4ef8d21d0de"}
    ),
    "fashion-mnist": Download(
        "http://fashion-mnist.s3-website.eu-central-1.amazonaws.com", FASHION_MNIST.checksums
    ),
}


def opened(source: str, home: Home, group: Group = None) -> Source:
    return open_source(_fetched(source, home.path / "downloads"), home.path / "cache", group)


def _fetched(source: str, downloads: Path) -> str:
    """Download a named data set, and return its path. A file or folder of that name comes first."""
    if source not in DOWNLOADS or Path(source).exists():
        return source
    download, folder = DOWNLOADS[source], downloads / source
    folder.mkdir(parents=True, exist_ok=True)
    with FileLock(folder / ".lock"):
        missing = [name for name in download.checksums if not (folder / name).exists()]
        for name, checksum in download.checksums.items():
            if name not in missing:
                _check(folder / name, checksum, f"{folder / name} is not the publisher's file; delete it")
                continue
            address, draft = f"{download.folder}/{name}", folder / ".part"
            try:
                _download(address, draft, name)
                _check(draft, checksum, f"what came from {address} is not the publisher's file; try again")
                draft.replace(folder / name)
            except (OSError, http.client.HTTPException) as error:
                wanted = " and ".join(f"{download.folder}/{n}" for n in missing[missing.index(name) :])
                raise InputError(
                    f"data.source: {source} could not be downloaded ({error}); fetch {wanted} into {folder}"
                ) from None
            finally:
                draft.unlink(missing_ok=True)
    [first, *others] = download.checksums
    return str(folder if others else folder / first)


def _download(address: str, path: Path, name: str) -> None:
    from rich.console import Console
    from rich.progress import wrap_file

    with urllib.request.urlopen(address, timeout=TIMEOUT_SECONDS) as response, path.open("wb") as file:
        size = int(response.headers.get("Content-Length", 0))
        with wrap_file(response, size, description=name, console=Console(stderr=True)) as stream:
            shutil.copyfileobj(stream, file)


def _check(path: Path, checksum: str, remedy: str) -> None:
    with path.open("rb") as stream:
        if hashlib.file_digest(stream, lambda: hashlib.md5(usedforsecurity=False)).hexdigest() != checksum:
            raise InputError(f"data.source: {remedy}")
