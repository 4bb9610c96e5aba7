"""Computes the SHA-256 of files, and caches it until a file changes."""

import hashlib
import tempfile
from collections.abc import Sequence
from pathlib import Path

from hdcnn_core.data.images.memory import FILE_BYTES
from hdcnn_core.data.images.parallel import CHUNK, THREADS, map_in_threads
from hdcnn_core.data.storage.files import File

KEY_BYTES, RECORD_BYTES = 16, 48
"""A record of the cache is a hash of a file's name, size and stamp, followed by its digest."""


def file_digests(files: Sequence[File], cache: Path | None) -> list[bytes]:
    """Return each file's digest, which is empty if it cannot be read. The file `cache` remembers them."""
    keys = [hashlib.sha256(ascii((f.name, f.size, f.stamp)).encode()).digest()[:KEY_BYTES] for f in files]
    known = _load(cache) if cache and cache.exists() else {}
    if missing := {key: file for key, file in zip(keys, files, strict=True) if key not in known}:
        digests = map_in_threads(_digest, missing.values(), min(CHUNK, len(missing) // THREADS))
        known.update(zip(missing, digests, strict=True))
        if cache:
            _save(cache, known)
    return [known[key] for key in keys]


def _digest(file: File) -> bytes:
    try:
        with FILE_BYTES.reserve(file.size), file.open() as stream:
            total = hashlib.sha256()
            while block := stream.read(2**20):  # `hashlib.file_digest` would make more requests to S3
                total.update(block)
            return total.digest()
    except OSError:
        return b""  # decoding will report it


def _load(cache: Path) -> dict[bytes, bytes]:
    content = cache.read_bytes()
    starts = range(0, len(content) - RECORD_BYTES + 1, RECORD_BYTES)
    return {content[at : at + KEY_BYTES]: content[at + KEY_BYTES : at + RECORD_BYTES] for at in starts}


def _save(cache: Path, known: dict[bytes, bytes]) -> None:
    cache.parent.mkdir(parents=True, exist_ok=True)
    with tempfile.TemporaryDirectory(dir=cache.parent) as scratch:
        draft = Path(scratch, cache.name)
        draft.write_bytes(b"".join(key + digest for key, digest in known.items() if digest))
        draft.replace(cache)
