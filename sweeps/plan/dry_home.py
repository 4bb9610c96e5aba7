"""A read-only view of a home, for dry runs."""

import math

from sweeps.engine.files import Folder
from sweeps.engine.home import Home


class _Dry(Folder):
    def write(self, name: str, content: bytes) -> None:
        """Do nothing."""

    def delete(self, name: str) -> None:
        """Do nothing."""

    def room(self) -> float:
        return math.inf


def dry_home(home: Home) -> Home:
    """Return the home with writing and deleting disabled. Its stores follow a sweep's pins, and add none."""
    return Home(_Dry(home.root.system, home.root.path), home.path)
