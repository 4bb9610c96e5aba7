"""Where a training stage keeps its state now and then, so that it can go on after it was cut off."""

import hashlib
import io
import os
import time
from typing import Any

import torch

from sweeps.engine.files import Folder
from sweeps.engine.store import Curves

SECONDS = float(os.environ.get("HDSWEEP_CHECKPOINT_SECONDS") or 60)
"""The least time between two checkpoints."""
COST = 0.02
"""The most of a stage's time that they may take."""


class Checkpoints:
    def __init__(self, folder: Folder, key: str) -> None:
        self.curves: Curves = {}
        """What the stage has noted each epoch. It is kept and restored with the rest."""
        self._folder, self._key = folder, key
        self._started = self._saved = time.perf_counter()
        self._wait = SECONDS

    @property
    def seconds(self) -> float:
        """The stage's time so far, in this attempt and in those that it went on from."""
        return time.perf_counter() - self._started

    def load(self) -> dict[str, Any] | None:
        """One that is damaged is as good as none."""
        if self._folder.size(self._key) is None:
            return None
        content = self._folder.read(self._key)
        if hashlib.sha256(content[:-32]).digest() != content[-32:]:
            return None
        state: dict[str, Any] = torch.load(io.BytesIO(content[:-32]), map_location="cpu", weights_only=True)
        self._started -= state["seconds"]
        self.curves.update(state["curves"])
        return state

    def due(self) -> bool:
        return time.perf_counter() - self._saved >= self._wait

    def save(self, state: dict[str, Any]) -> None:
        begun, stream = time.perf_counter(), io.BytesIO()
        torch.save(state | {"seconds": self.seconds, "curves": self.curves}, stream)
        stream.write(hashlib.sha256(stream.getbuffer()).digest())
        self._folder.write(self._key, stream.getvalue())
        self._saved = time.perf_counter()
        self._wait = max(SECONDS, (self._saved - begun) / COST)

    def discard(self) -> None:
        self._folder.delete(self._key)
