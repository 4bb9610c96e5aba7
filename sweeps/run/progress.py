"""What a running sweep tells other processes. It is a view, and only as good as it is recent."""

import time

from pydantic import BaseModel, Field

from sweeps.plan.time_left import Running

PROGRESS = "progress.json"
"""In the sweep's folder. A driver writes it every `SECONDS`, and removes it when it ends."""
SECONDS = 3
STALE_SECONDS = 60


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
        """Otherwise its driver was killed."""
        return time.time() - self.at < STALE_SECONDS
