"""Which source made a result."""

import functools
import hashlib
from pathlib import Path

RELEASE = "0.6.0"


@functools.cache
def source_version() -> str:
    """With a digest of the code that computes, since a job's upload has neither git nor package metadata."""
    root = Path(__file__).parents[1]
    files = sorted(path for package in ("hdcnn_core", "sweeps") for path in (root / package).rglob("*.py"))
    return f"{RELEASE}+{hashlib.sha256(b''.join(map(Path.read_bytes, files))).hexdigest()[:10]}"
