"""The one actor between trials and workers. It joins equal requests, so each stage is built once."""

import asyncio
import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from ray_jobs.cluster.capacity import Capacity, Shape, Shapes
from sweeps.engine.store import Artifact, Request, Store
from sweeps.run.progress import Running
from sweeps.search.halving import SuccessiveHalving

logger = logging.getLogger(__name__)

IDLE_SECONDS = 60
"""A group leaves after this long without work, so that its resources go back to the cluster."""
PATIENCE_SECONDS = 60
"""Once a stage has had no group of its shape for this long, the others take no later stage, and leave.

Until then they go on, since a group takes seconds to start.
"""
ATTEMPTS = 3
"""A stage is taken to be the cause once this many groups have died under it with no checkpoint between."""


@dataclass(frozen=True)
class Status:
    running: list[Running]
    queued: int
    built: list[Artifact]
    """Since the last status."""
    unserved: list[Shape]
    """For each stage that waits for room on the cluster."""
    refusals: list[str]
    """For each node whose GPUs are no longer used, the cause."""


@dataclass(eq=False)
class _Job:
    request: Request
    shape: Shape | None
    asked: float = field(default_factory=time.monotonic)
    result: asyncio.Future[Artifact] = field(default_factory=asyncio.Future)
    attempts: int = 0
    left: float = math.inf
    """The images that it had left when an attempt last began."""
    search_ids: set[str] = field(default_factory=set)
    """Those of all who wait for it."""


@dataclass
class _Group:
    shape: Shape
    life: asyncio.Task[None]
    job: _Job | None = None
    progress: Running | None = None
    waiting: asyncio.Future[Request | None] | None = None
    has_started: bool = False
    leaving: bool = False
    cause: str = ""
    refused: bool = False


class Coordinator:
    """Hands stages to worker groups, and starts those as they are needed.

    `launch(number, shape, avoided)` runs a group on any nodes but the `avoided` ones. The group calls `take`
    and `finish` until it gets nothing.
    """

    def __init__(
        self,
        store: Store,
        shapes: Shapes,
        capacity: Capacity,
        launch: Callable[[int, Shape, list[str]], Awaitable[None]],
        halving: SuccessiveHalving,
    ) -> None:
        self._store, self._shapes, self._capacity = store, shapes, capacity
        self._launch, self._halving = launch, halving
        self._jobs: dict[str, _Job] = {}
        self._queue: list[_Job] = []
        self._groups: dict[int, _Group] = {}
        self._numbers = itertools.count()
        self._built: list[Artifact] = []
        self._unserved: list[Shape] = []
        self._false_starts: dict[Shape, list[str]] = {shape: [] for shape in shapes}
        """The causes, since a group of that shape last started."""
        self._refusals: dict[str, str] = {}
        """By the ID of each node whose GPU failed its trial, the cause."""
        self._closed = False

    async def build(self, requests: Sequence[Request]) -> list[Artifact]:
        new, jobs = [], []
        for request in requests:
            if request.key not in self._jobs:
                new.append(self._jobs.setdefault(request.key, _Job(request, self._shapes.of(request.stage))))
            jobs.append(self._jobs[request.key])
            jobs[-1].search_ids.add(request.search_id)
        await asyncio.gather(*map(self._find_or_queue, new))
        self._dispatch()
        artifacts = [await asyncio.shield(job.result) for job in jobs]
        for request, artifact in zip(requests, artifacts, strict=True):
            self._halving.enter_finished(request, artifact)
        return artifacts

    async def warm_up(self) -> None:
        """Start a group ahead of the first request, while Tune is still starting."""
        [shape, *others] = self._shapes
        if not (self._groups or self._closed or others) and self._capacity.count(shape):
            self._start_group(shape)

    async def take(self, number: int) -> Request | None:
        group = self._groups[number]
        if not group.has_started:
            group.has_started, self._false_starts[group.shape] = True, []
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
        verdicts = [
            not search_id or self._halving.passes(search_id, key, errors, epochs)
            for search_id in job.search_ids
        ]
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

    async def blame(self, number: int, cause: str) -> None:
        """The group is about to end. The first to say why is the one who knows."""
        self._groups[number].cause = self._groups[number].cause or cause

    async def refuse(self, number: int, node: str, cause: str) -> None:
        """Stop using this node's GPUs, since one of them runs no kernel. The group is about to end."""
        self._groups[number].refused, self._refusals[node] = True, cause
        self._capacity = self._capacity.without_gpus_of(self._refusals)

    async def status(self, capacity: Capacity) -> Status:
        self._capacity = capacity.without_gpus_of(self._refusals)
        self._dispatch()
        built, self._built = self._built, []
        running = [group.progress for group in self._groups.values() if group.progress]
        return Status(running, len(self._queue), built, self._unserved, list(self._refusals.values()))

    async def close(self) -> None:
        """Returns once every group has left."""
        self._closed = True
        self._dispatch()
        await asyncio.gather(*(group.life for group in self._groups.values()))

    async def _find_or_queue(self, job: _Job) -> None:
        try:
            stored = await asyncio.to_thread(self._store.find, job.request.key)
        except Exception as error:
            return self._fail(job, str(error))
        return job.result.set_result(stored) if stored else self._queue.append(job)

    def _dispatch(self) -> None:
        self._unserved = []
        if self._closed:
            self._queue.clear()
        starved = self._hand_out()
        self._start_groups(full=set(self._shapes) - {starved} if starved else set())
        if starved:  # or the placeholders for the others would take the room that is made for it
            self._unserved = [shape for shape in self._unserved if shape == starved]
        for group in self._groups.values() if starved or self._closed else ():
            if group.waiting:
                self._dismiss(group)

    def _hand_out(self) -> Shape | None:
        """Gives idle groups the oldest stages that suit them, up to any whose shape must be made room for."""
        idle = [group for group in self._groups.values() if group.waiting]
        served = {group.shape for group in self._staying() if group.has_started}
        wanting = {shape for shape in self._shapes if shape not in served and self._capacity.count(shape)}
        for job in list(self._queue):
            if group := next((g for g in idle if g.waiting and job.shape in (None, g.shape)), None):
                self._queue.remove(job)
                group.job, group.progress = job, Running(job.request.key)
                self._answer(group, job.request)
            elif job.shape in wanting and time.monotonic() - job.asked > PATIENCE_SECONDS:
                return job.shape
        return None

    def _start_groups(self, full: set[Shape]) -> None:
        """In the order of asking: no group starts in the room that an earlier stage waits for."""
        coming = Counter(group.shape for group in self._staying() if not (group.job or group.waiting))
        for job in list(self._queue):
            if not job.shape and self._staying():
                continue
            shape = job.shape or self._shapes.default
            if cause := self._why_none_can_start(shape):
                if not self._staying(shape):
                    self._queue.remove(job)
                    self._fail(job, f"no worker could start: {cause}")
            elif coming[shape] > 0:
                coming[shape] -= 1
            elif shape in full or not self._make_room(shape):
                self._unserved.append(shape)
                first = shape not in full and self._capacity.count(shape) and not self._staying(shape)
                full.update(self._shapes if first else [shape])

    def _why_none_can_start(self, shape: Shape) -> str | None:
        if shape.gpus and self._refusals and not self._capacity.count(shape):
            return [*self._refusals.values()][-1]
        return causes[-1] if len(causes := self._false_starts[shape]) >= ATTEMPTS else None

    def _make_room(self, shape: Shape) -> bool:
        """Starts a group if it fits, in the place of idle ones if need be."""
        busy = [group.shape for group in self._staying() if not group.waiting]
        if not self._capacity.holds([shape, *busy]):
            return False
        for group in self._staying():
            if group.waiting and not self._capacity.holds([shape, *(g.shape for g in self._staying())]):
                self._dismiss(group)
        self._start_group(shape)
        return True

    def _staying(self, shape: Shape | None = None) -> list[_Group]:
        return [
            group for group in self._groups.values() if not group.leaving and shape in (None, group.shape)
        ]

    def _answer(self, group: _Group, request: Request | None) -> None:
        if group.waiting:
            group.waiting.set_result(request)
        group.waiting = None

    def _dismiss(self, group: _Group) -> None:
        self._answer(group, None)
        group.leaving = True

    def _start_group(self, shape: Shape) -> None:
        number = next(self._numbers)
        self._groups[number] = _Group(shape, asyncio.create_task(self._live(number, shape)))

    async def _live(self, number: int, shape: Shape) -> None:
        try:
            await self._launch(number, shape, list(self._refusals) if shape.gpus else [])
        except Exception as error:
            logger.exception("worker group %d failed", number)
            if not ((group := self._groups[number]).has_started or group.refused):
                self._false_starts[shape].append(group.cause or str(error).strip().rpartition("\n")[2])
        self._reclaim(self._groups.pop(number))
        self._dispatch()

    def _reclaim(self, group: _Group) -> None:
        job, progress, group.job, group.progress = group.job, group.progress, None, None
        if not job or self._closed:
            return
        if progress and 0 < progress.total < job.left:
            job.attempts, job.left = 0, progress.total
        job.attempts += 1
        if job.attempts < ATTEMPTS:
            self._queue.insert(0, job)
        else:
            self._fail(job, group.cause or f"its worker died {ATTEMPTS} times, perhaps for lack of memory")

    def _fail(self, job: _Job, cause: str) -> None:
        job.result.set_result(job.request.artifact(state="failed", cause=cause))
