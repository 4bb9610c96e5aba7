"""Periodic checkpoints, from which an interrupted training stage resumes."""

import hashlib
import io
import os
import time
from typing import Any

import torch

from sweeps.engine.files import Folder
from sweeps.engine.stage import Curves

SECONDS = float(os.environ.get("HDSWEEP_CHECKPOINT_SECONDS") or 60)
"""The least time between two checkpoints."""
MAX_OVERHEAD = 0.02
"""The largest fraction of a stage's time that saving them may take."""


class Checkpoints:
    def __init__(self, folder: Folder, key: str) -> None:
        self.curves: Curves = {}
        """The stage's curves so far. They are saved and restored with the state."""
        self._folder, self._key = folder, key
        self._started = self._saved = time.perf_counter()
        self._wait = SECONDS

    @property
    def seconds(self) -> float:
        """The stage's time so far, including the attempts that it resumed from."""
        return time.perf_counter() - self._started

    def load(self) -> dict[str, Any] | None:
        """Return the saved state, or None if there is none or it is damaged."""
        if self._folder.size(self._key) is None:
            return None
        content = self._folder.read(self._key)
        if hashlib.sha256(content[:-32]).digest() != content[-32:]:
            return None
        saved: dict[str, Any] = torch.load(io.BytesIO(content[:-32]), map_location="cpu", weights_only=True)
        self._started -= saved["seconds"]
        self.curves.update(saved["curves"])
        return dict(saved.get("stage_state", saved))  # up to release 0.6, the state was not nested

    def due(self) -> bool:
        """True if it is time to save."""
        return time.perf_counter() - self._saved >= self._wait

    def save(self, state: dict[str, Any]) -> None:
        """Save a dictionary of tensors and plain values, such as a `state_dict`."""
        begun, stream = time.perf_counter(), io.BytesIO()
        torch.save({"stage_state": state, "seconds": self.seconds, "curves": self.curves}, stream)
        stream.write(hashlib.sha256(stream.getbuffer()).digest())
        self._folder.write(self._key, stream.getvalue())
        self._saved = time.perf_counter()
        self._wait = max(SECONDS, (self._saved - begun) / MAX_OVERHEAD)

    def discard(self) -> None:
        self._folder.delete(self._key)
