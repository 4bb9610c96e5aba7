"""Expands ~ in the paths that users give."""

import os
from pathlib import Path


def user_path(path: str | Path) -> Path:
    return Path(os.path.expanduser(path))  # noqa: PTH111  # `Path`'s own raises on ~name with no such user
