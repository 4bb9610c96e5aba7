"""Sends whatever this process and its children print to a file."""

import os
import sys
import traceback
from collections.abc import Iterator
from contextlib import ExitStack, contextmanager, redirect_stderr, redirect_stdout
from pathlib import Path
from typing import TextIO

from ray_jobs.cli.console import in_notebook
from sweeps.engine.home import Home


@contextmanager
def logged(home: Home, sweep: str) -> Iterator[TextIO]:
    """Send all output to the sweep's log until the block ends, and yield a stream that the user still sees.

    S3 has no append, so a home on S3 gets the log at the end.
    """
    path = home.local_folder(sweep) / "ray.log"
    try:
        with _output_to(path) as screen:
            try:
                yield screen
            except OSError:  # the terminal gets one line of it
                traceback.print_exc()
                raise
    finally:
        if not home.root.is_local:
            home.sweep_folder(sweep).write(path.name, path.read_bytes())


@contextmanager
def _output_to(path: Path) -> Iterator[TextIO]:
    """Redirect the file descriptors too, since Ray also prints from C++. Yield the user's stream."""
    sys.stdout.flush()
    with ExitStack() as stack:
        # A kernel's `sys.stdout` sends its text to the notebook without using a descriptor.
        screen = sys.stdout if in_notebook() else stack.enter_context(os.fdopen(os.dup(2), "w"))
        with path.open("ab") as log:
            for descriptor in (1, 2):
                saved = os.dup(descriptor)
                stack.callback(os.close, saved)
                stack.callback(os.dup2, saved, descriptor)
                os.dup2(log.fileno(), descriptor)
        # Never closed: logging handlers made meanwhile keep it, and then write to standard error again.
        stream = os.fdopen(2, "w", buffering=1, encoding="utf-8", errors="replace", closefd=False)
        stack.callback(stream.flush)
        stack.enter_context(redirect_stdout(stream))
        stack.enter_context(redirect_stderr(stream))
        yield screen
