"""Which source made a result."""

import functools
import hashlib
from pathlib import Path

RELEASE = "0.8.0"


@functools.cache
def source_version() -> str:
    """Return the release with a digest of the source. A job's upload has no git or package metadata."""
    root = Path(__file__).parents[1]
    files = sorted(path for package in ("hdcnn_core", "sweeps") for path in (root / package).rglob("*.py"))
    return f"{RELEASE}+{hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()[:10]}"
