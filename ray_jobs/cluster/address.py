"""Detects a running Ray cluster without importing Ray."""

import os
import sys


def has_cluster() -> bool:
    connected = "ray" in sys.modules and sys.modules["ray"].is_initialized()
    return connected or os.environ.get("RAY_ADDRESS", "") not in ("", "local")
