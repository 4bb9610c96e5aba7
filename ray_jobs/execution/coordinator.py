"""Queues the stages that trials request, and assigns them to worker groups. Each stage is built once."""

import asyncio
import itertools
import logging
import math
import time
from collections import Counter
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field

from ray_jobs.cluster.capacity import Capacity, GroupSpec, GroupSpecs
from sweeps.engine.store import Artifact, Request, Store
from sweeps.formats import last_line
from sweeps.run.progress import Running
from sweeps.search.halving import SuccessiveHalving

logger = logging.getLogger(__name__)

IDLE_SECONDS = 60
"""A group leaves after this long without work, so that its resources go back to the cluster."""
STARVATION_SECONDS = 60
"""Once a stage has waited this long for a group of its spec, other groups leave to make room for one.

Until then they take later stages, since starting a group takes seconds.
"""
MAX_ATTEMPTS = 3
"""A stage fails once this many groups have died while building it, with no new checkpoint in between."""


@dataclass(frozen=True)
class Status:
    running: list[Running]
    queued: int
    built: list[Artifact]
    """The stages built since the last status."""
    unplaced: list[GroupSpec]
    """The group spec of each stage that waits for room on the cluster."""
    gpu_faults: list[str]
    """For each node whose GPUs are no longer used, the cause."""


@dataclass(eq=False)
class _Job:
    request: Request
    spec: GroupSpec | None
    queued_at: float = field(default_factory=time.monotonic)
    result: asyncio.Future[Artifact] = field(default_factory=asyncio.Future)
    attempts: int = 0
    images_left: float = math.inf
    """How many images it had left when its latest attempt began."""
    search_ids: set[str] = field(default_factory=set)
    """IDs of the searches that wait for this stage."""


@dataclass
class _Group:
    spec: GroupSpec
    task: asyncio.Task[None]
    job: _Job | None = None
    progress: Running | None = None
    waiting: asyncio.Future[Request | None] | None = None
    has_started: bool = False
    leaving: bool = False
    cause: str = ""
    has_gpu_fault: bool = False


class Coordinator:
    """Assigns stages to worker groups, and starts groups as they are needed.

    `launch(number, spec, avoided)` runs a group on any nodes but the `avoided` ones. The group calls
    `next_request` and `finish` until it gets None.

    A group is launched only once it fits. Ray Train cannot withdraw a pending group promptly, and Ray's
    scheduler lets small placement groups pass a large one indefinitely.
    """

    def __init__(
        self,
        store: Store,
        specs: GroupSpecs,
        capacity: Capacity,
        launch: Callable[[int, GroupSpec, list[str]], Awaitable[None]],
        halving: SuccessiveHalving,
    ) -> None:
        self._store, self._specs, self._capacity = store, specs, capacity
        self._launch, self._halving = launch, halving
        self._jobs: dict[str, _Job] = {}
        self._queue: list[_Job] = []
        self._groups: dict[int, _Group] = {}
        self._numbers = itertools.count()
        self._built: list[Artifact] = []
        self._unplaced: list[GroupSpec] = []
        self._start_errors: dict[GroupSpec, list[str]] = {spec: [] for spec in specs}
        """For each spec, the errors of the groups that have failed to start since one last started."""
        self._gpu_faults: dict[str, str] = {}
        """The cause, by the ID of each node whose GPU failed its check."""
        self._closed = False

    async def build(self, requests: Sequence[Request]) -> list[Artifact]:
        """Return each request's manifest, once its stage is found in the store or built."""
        if len(requests) == 1 and (stopped := self._halving.stopped(requests[0])):
            return [stopped]
        new, jobs = [], []
        for request in requests:
            if request.key not in self._jobs:
                new.append(self._jobs.setdefault(request.key, _Job(request, self._specs.of(request.stage))))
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
        [spec, *others] = self._specs
        if not (self._groups or self._closed or others) and self._capacity.count(spec):
            self._start_group(spec)

    async def next_request(self, number: int) -> Request | None:
        """Wait for the group's next stage. Return None if the group should leave."""
        group = self._groups[number]
        if not group.has_started:
            group.has_started, self._start_errors[group.spec] = True, []
        waiting = group.waiting = asyncio.Future()
        self._dispatch()
        await asyncio.wait([waiting], timeout=IDLE_SECONDS)
        if group.waiting is waiting:
            self._dismiss(group)
        return waiting.result() if waiting.done() else None

    async def report_progress(self, number: int, progress: Running) -> bool:
        """Record a stage's progress. Return False if the run has ended."""
        self._groups[number].progress = progress
        return not self._closed

    async def should_continue(self, number: int, errors: list[float], epochs: int) -> bool:
        """True unless every search that waits for the stage wants it stopped after this epoch."""
        if not (job := self._groups[number].job):
            return False
        key = job.request.key
        verdicts = [
            not search_id or self._halving.passes(search_id, key, errors, epochs)
            for search_id in job.search_ids
        ]
        if not any(verdicts) and self._jobs.get(key) is job:
            del self._jobs[key]  # a later request starts the stage again
        return any(verdicts)

    async def finish(self, number: int, artifact: Artifact) -> None:
        group = self._groups[number]
        if group.job:
            group.job.result.set_result(artifact)
        group.job = group.progress = None
        if artifact.state != "failed":
            self._built.append(artifact)

    async def report_error(self, number: int, cause: str) -> None:
        """Record why the group is about to end. The first error is kept, since it causes the later ones."""
        self._groups[number].cause = self._groups[number].cause or cause

    async def report_gpu_fault(self, number: int, node: str, cause: str) -> None:
        """Stop using this node's GPUs, since one of them runs no kernel. The group is about to end."""
        self._groups[number].has_gpu_fault, self._gpu_faults[node] = True, cause
        self._capacity = self._capacity.without_gpus_of(self._gpu_faults)

    async def status(self, capacity: Capacity) -> Status:
        self._capacity = capacity.without_gpus_of(self._gpu_faults)
        self._dispatch()
        built, self._built = self._built, []
        running = [group.progress for group in self._groups.values() if group.progress]
        return Status(running, len(self._queue), built, self._unplaced, list(self._gpu_faults.values()))

    async def close(self) -> None:
        """Dismiss all groups, and return once they have left."""
        self._closed = True
        self._dispatch()
        await asyncio.gather(*(group.task for group in self._groups.values()))

    async def _find_or_queue(self, job: _Job) -> None:
        try:
            stored = await asyncio.to_thread(self._store.find, job.request.key)
        except Exception as error:
            return self._fail(job, str(error))
        return job.result.set_result(stored) if stored else self._queue.append(job)

    def _dispatch(self) -> None:
        self._unplaced = []
        if self._closed:
            self._queue.clear()
        starved = self._assign_jobs()
        self._start_groups(blocked=set(self._specs) - {starved} if starved else set())
        if starved:  # or the placeholders for the others would take the room that is made for it
            self._unplaced = [spec for spec in self._unplaced if spec == starved]
        for group in self._groups.values() if starved or self._closed else ():
            if group.waiting:
                self._dismiss(group)

    def _assign_jobs(self) -> GroupSpec | None:
        """Give idle groups the oldest matching stages. Stop at a starved stage, and return its spec."""
        idle = [group for group in self._groups.values() if group.waiting]
        served = {group.spec for group in self._active() if group.has_started}
        missing = {spec for spec in self._specs if spec not in served and self._capacity.count(spec)}
        for job in list(self._queue):
            if group := next((g for g in idle if g.waiting and job.spec in (None, g.spec)), None):
                self._queue.remove(job)
                group.job, group.progress = job, Running(job.request.key)
                self._answer(group, job.request)
            elif job.spec in missing and time.monotonic() - job.queued_at > STARVATION_SECONDS:
                return job.spec
        return None

    def _start_groups(self, blocked: set[GroupSpec]) -> None:
        """Start groups for the queued stages in order, never in the room that an earlier stage waits for."""
        starting = Counter(group.spec for group in self._active() if not (group.job or group.waiting))
        for job in list(self._queue):
            if not job.spec and self._active():
                continue
            spec = job.spec or self._specs.default
            if cause := self._why_none_can_start(spec):
                if not self._active(spec):
                    self._queue.remove(job)
                    self._fail(job, f"no worker could start: {cause}")
            elif starting[spec] > 0:
                starting[spec] -= 1
            elif spec in blocked or not self._make_room(spec):
                self._unplaced.append(spec)
                first = spec not in blocked and self._capacity.count(spec) and not self._active(spec)
                blocked.update(self._specs if first else [spec])

    def _why_none_can_start(self, spec: GroupSpec) -> str | None:
        if spec.gpus and self._gpu_faults and not self._capacity.count(spec):
            return [*self._gpu_faults.values()][-1]
        return causes[-1] if len(causes := self._start_errors[spec]) >= MAX_ATTEMPTS else None

    def _make_room(self, spec: GroupSpec) -> bool:
        """Start a group, dismissing idle ones if necessary. Return False if it does not fit."""
        busy = [group.spec for group in self._active() if not group.waiting]
        if not self._capacity.fits([spec, *busy]):
            return False
        for group in self._active():
            if group.waiting and not self._capacity.fits([spec, *(g.spec for g in self._active())]):
                self._dismiss(group)
        self._start_group(spec)
        return True

    def _active(self, spec: GroupSpec | None = None) -> list[_Group]:
        return [group for group in self._groups.values() if not group.leaving and spec in (None, group.spec)]

    def _answer(self, group: _Group, request: Request | None) -> None:
        if group.waiting:
            group.waiting.set_result(request)
        group.waiting = None

    def _dismiss(self, group: _Group) -> None:
        self._answer(group, None)
        group.leaving = True

    def _start_group(self, spec: GroupSpec) -> None:
        number = next(self._numbers)
        self._groups[number] = _Group(spec, asyncio.create_task(self._run_group(number, spec)))

    async def _run_group(self, number: int, spec: GroupSpec) -> None:
        try:
            await self._launch(number, spec, list(self._gpu_faults) if spec.gpus else [])
        except Exception as error:
            logger.exception("worker group %d failed", number)
            if not ((group := self._groups[number]).has_started or group.has_gpu_fault):
                self._start_errors[spec].append(group.cause or last_line(error))
        self._requeue(self._groups.pop(number))
        self._dispatch()

    def _requeue(self, group: _Group) -> None:
        """Queue a dead group's stage again, or fail it after too many attempts."""
        job, progress, group.job, group.progress = group.job, group.progress, None, None
        if not job or self._closed:
            return
        if progress and 0 < progress.total < job.images_left:
            job.attempts, job.images_left = 0, progress.total
        job.attempts += 1
        if job.attempts < MAX_ATTEMPTS:
            self._queue.insert(0, job)
        else:
            guess = f"its worker died {MAX_ATTEMPTS} times, perhaps for lack of memory"
            self._fail(job, group.cause or guess)

    def _fail(self, job: _Job, cause: str) -> None:
        job.result.set_result(job.request.artifact(state="failed", cause=cause))
