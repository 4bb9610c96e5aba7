"""Starts a Python process that imports the same modules as this one."""

import os
import sys


def python_command(code: str) -> list[str]:
    """Return the command that runs this code."""
    # Without -P, a script of the user's such as ./copy.py would run in place of the library's module.
    return [sys.executable, "-P", "-c", code]


def python_environment() -> dict[str, str]:
    """Return this process's environment, with its import path."""
    return os.environ | {"PYTHONPATH": os.pathsep.join(filter(None, sys.path))}
