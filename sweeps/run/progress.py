"""The progress snapshot that a running sweep saves for other processes."""

import time
from dataclasses import dataclass

from pydantic import BaseModel, Field

PROGRESS = "progress.json"
"""In the sweep's folder. A driver writes it every `SECONDS`, and removes it when it ends."""
SECONDS = 3
STALE_SECONDS = 60


@dataclass(frozen=True)
class Running:
    """A stage that a worker is building."""

    key: str
    done: int = 0
    total: int = 0
    seconds: float = 0

    @property
    def seconds_left(self) -> float:
        return self.seconds * (self.total - self.done) / self.done if self.done else 0


class Progress(BaseModel):
    at: float = Field(default_factory=time.time)
    started: float
    finished: int
    """Trials, in this run."""
    wanted: int
    running: list[Running] = []
    queued: int = 0
    """Stages that wait for a worker."""
    seconds_left: float | None = None

    @property
    def is_recent(self) -> bool:
        """False if its driver must have been killed."""
        return time.time() - self.at < STALE_SECONDS
