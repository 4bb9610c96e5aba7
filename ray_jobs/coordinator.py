"""The one actor between trials and workers. It joins equal requests, so each stage is built once."""

import asyncio
import itertools
import logging
from collections import deque
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from sweeps.forecast import Running
from sweeps.halving import Halving
from sweeps.store import Artifact, Request, Store

logger = logging.getLogger(__name__)

IDLE_SECONDS = 60
"""A group leaves after this long without work, so that its resources go back to the cluster."""
ATTEMPTS = 3
"""A stage under which this many workers have died is taken to be their cause."""


@dataclass(frozen=True)
class Status:
    running: list[Running]
    queued: int
    built: list[Artifact]
    """Since the last status."""


@dataclass
class _Job:
    request: Request
    result: asyncio.Future[Artifact] = field(default_factory=asyncio.Future)
    attempts: int = 0
    races: set[str] = field(default_factory=set)
    """Those of all who wait for it."""


@dataclass
class _Group:
    life: asyncio.Task[None]
    job: _Job | None = None
    progress: Running | None = None
    waiting: asyncio.Future[Request | None] | None = None
    has_worked: bool = False
    leaving: bool = False


class Coordinator:
    """`launch(number)` runs a worker group, which calls `take` and `finish` until `take` gives it nothing."""

    def __init__(
        self, store: Store, max_groups: int, launch: Callable[[int], Awaitable[None]], halving: Halving
    ) -> None:
        self._halving = halving
        self._store, self._max_groups, self._launch = store, max_groups, launch
        self._jobs: dict[str, _Job] = {}
        self._queue: deque[_Job] = deque()
        self._groups: dict[int, _Group] = {}
        self._numbers = itertools.count()
        self._built: list[Artifact] = []
        self._closed = False
        self._cause = ""

    async def build(self, requests: Sequence[Request]) -> list[Artifact]:
        for request in requests:
            if request.key not in self._jobs:
                stored = self._store.find(request.key)
                job = self._jobs[request.key] = _Job(request)
                if stored:
                    job.result.set_result(stored)
                else:
                    self._queue.append(job)
            self._jobs[request.key].races.add(request.race)
        results = [self._jobs[request.key].result for request in requests]
        self._dispatch()
        artifacts = [await asyncio.shield(result) for result in results]
        for request, artifact in zip(requests, artifacts, strict=True):
            self._halving.enter_finished(request, artifact)
        return artifacts

    async def warm_up(self) -> None:
        """Start a group ahead of the first request, while Tune is still starting."""
        if not (self._groups or self._closed):
            self._start_group()

    async def take(self, number: int) -> Request | None:
        group = self._groups[number]
        group.has_worked = True
        self._reclaim(group)  # Ray Train has restarted a worker that died, if it held anything
        waiting = group.waiting = asyncio.Future()
        self._dispatch()
        await asyncio.wait([waiting], timeout=IDLE_SECONDS)
        if group.waiting is waiting:
            self._dismiss(group)
        return waiting.result() if waiting.done() else None

    async def report(self, number: int, progress: Running) -> bool:
        """Whether the stage is still wanted."""
        self._groups[number].progress = progress
        return not self._closed

    async def judge(self, number: int, errors: list[float], epochs: int) -> bool:
        """Whether a stage goes on after this epoch. It does while anyone who waits for it would have it."""
        if not (job := self._groups[number].job):
            return False
        key = job.request.key
        verdicts = [not race or self._halving.passes(race, key, errors, epochs) for race in job.races]
        if not any(verdicts) and self._jobs.get(key) is job:
            del self._jobs[key]  # whoever asks from now on gets a new start
        return any(verdicts)

    async def finish(self, number: int, artifact: Artifact) -> None:
        group = self._groups[number]
        if group.job:
            group.job.result.set_result(artifact)
        group.job = group.progress = None
        if artifact.state != "failed":
            self._built.append(artifact)

    async def status(self) -> Status:
        built, self._built = self._built, []
        return Status(
            [group.progress for group in self._groups.values() if group.progress], len(self._queue), built
        )

    async def close(self) -> None:
        """Returns once every group has left."""
        self._closed = True
        self._queue.clear()
        self._dispatch()
        await asyncio.gather(*(group.life for group in self._groups.values()))

    def _dispatch(self) -> None:
        while self._queue and self._max_groups < 1:
            self._fail(self._queue.popleft(), self._cause)
        for group in self._groups.values():
            if group.waiting and self._closed:
                self._dismiss(group)
            elif group.waiting and self._queue:
                group.job = self._queue.popleft()
                group.progress = Running(group.job.request.key)
                group.waiting.set_result(group.job.request)
                group.waiting = None
        coming = sum(not (group.job or group.leaving) for group in self._groups.values())
        for _ in range(min(len(self._queue) - coming, self._max_groups - len(self._groups))):
            self._start_group()

    def _dismiss(self, group: _Group) -> None:
        if group.waiting:
            group.waiting.set_result(None)
        group.waiting, group.leaving = None, True

    def _start_group(self) -> None:
        number = next(self._numbers)
        self._groups[number] = _Group(asyncio.create_task(self._live(number)))

    async def _live(self, number: int) -> None:
        try:
            await self._launch(number)
        except Exception as error:
            logger.exception("worker group %d failed", number)
            if not self._groups[number].has_worked:
                self._max_groups -= 1  # it would fare no better a second time, so the others carry on
                self._cause = "no worker could start: " + str(error).strip().rpartition("\n")[2]
        self._reclaim(self._groups.pop(number))
        self._dispatch()

    def _reclaim(self, group: _Group) -> None:
        job, group.job, group.progress = group.job, None, None
        if job and not self._closed:
            job.attempts += 1
            if job.attempts < ATTEMPTS:
                self._queue.appendleft(job)
            else:
                self._fail(job, f"its worker died {ATTEMPTS} times, perhaps for lack of memory")

    def _fail(self, job: _Job, cause: str) -> None:
        job.result.set_result(job.request.artifact(state="failed", cause=cause))
