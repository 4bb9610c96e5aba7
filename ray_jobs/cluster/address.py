"""Whether there is a Ray to use, told without importing it."""

import os
import sys


def has_cluster() -> bool:
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return connected or os.environ.get("RAY_ADDRESS", "") not in ("", "local")
