"""Times the tasks that matter most, in a process that is set up as a worker is, and infers the others."""

import pickle
import subprocess
import tempfile
import time
from collections import Counter
from collections.abc import Hashable, Iterator, Mapping
from dataclasses import dataclass, field
from pathlib import Path

import numpy as np
import torch

from hdcnn_core.device import Compute
from sweeps.child_python import python_command, python_environment
from sweeps.engine.context import WorkerCache
from sweeps.engine.estimate import MeasurementError, Task, Work
from sweeps.engine.home import Home
from sweeps.formats import last_line

SECONDS = 15
"""After this, no further task is begun."""
PER_FAMILY = 4
"""The most tasks that are timed in one family."""
NEGLIGIBLE = 0.005
"""The part of all the load below which a family's other tasks are not worth timing."""


@dataclass(frozen=True)
class Workers:
    count: int
    threads: int
    device: str
    environment: Mapping[str, str] = field(default_factory=dict)
    """Variables that they have unless the user has set them."""


@dataclass
class Paces:
    hardware: str
    timed: dict[Hashable, dict[float, float]] = field(default_factory=dict)
    """For each family, the seconds at each load."""
    failures: list[str] = field(default_factory=list)

    def seconds(self, task: Task) -> float:
        """Return a task's time, interpolated between timed loads, or in proportion to the nearest."""
        if not (timed := self.timed.get(task.family)):
            rates = [seconds / load for family in self.timed.values() for load, seconds in family.items()]
            return task.load * float(np.median(rates or 0))
        loads, seconds = zip(*sorted(timed.items()), strict=True)
        nearest = min(max(task.load, loads[0]), loads[-1])
        return float(np.interp(nearest, loads, seconds)) * task.load / nearest


def measure(work: Work, workers: Workers) -> Paces:
    """Time the work in a new process, since the allocator's and OpenMP's variables are read only at start."""
    if not (tasks := list(by_importance(work))):
        return Paces("")
    with tempfile.TemporaryDirectory(prefix="hdsweep-plan-") as scratch:
        (note := Path(scratch) / "note").write_bytes(pickle.dumps((tasks, workers.threads)))
        command = python_command(f"import {__name__} as paces; paces.serve({str(note)!r})")
        hidden = {"CUDA_VISIBLE_DEVICES": ""} if workers.device == "cpu" else {}
        environment = {**workers.environment, **python_environment(), **hidden}
        if (done := subprocess.run(command, env=environment, capture_output=True)).returncode:
            cause = last_line(done.stderr.decode(errors="replace"))
            return Paces("", failures=[cause or "its process was killed, probably for want of memory"])
        paces: Paces = pickle.loads(note.read_bytes())
    return paces


def serve(note: str) -> None:
    tasks, threads = pickle.loads(Path(note).read_bytes())
    torch.set_num_threads(threads)
    Path(note).write_bytes(pickle.dumps(time_tasks(tasks, Path(note).parent)))


def time_tasks(tasks: list[Task], scratch: Path) -> Paces:
    cache = WorkerCache(Home.open(scratch).store(), Compute.best())
    paces, started = Paces(cache.compute.describe()), time.perf_counter()
    for task in tasks:
        try:
            if timed := task.measure(cache):
                paces.timed.setdefault(task.family, {})[timed[0]] = timed[1]
        except MeasurementError as error:
            paces.failures.append(str(error))
        if time.perf_counter() - started > SECONDS:
            break
    return paces


def by_importance(work: Work) -> Iterator[Task]:
    """Yield each family's most costly task, and then those whose loads are farthest from the chosen ones."""
    tasks: dict[Hashable, dict[float, Task]] = {}
    totals: dict[Hashable, Counter[float]] = {}
    for task, times in work:
        tasks.setdefault(family := task.family, {})[load := task.load] = task
        totals.setdefault(family, Counter())[load] += round(load * times)
    everything, ranked = sum(total.total() for total in totals.values()), []
    for family, total in totals.items():
        chosen, matters = [total.most_common(1)[0][0]], total.total() > NEGLIGIBLE * everything
        while len(chosen) < PER_FAMILY and matters:
            gaps = {load: min(abs(np.log(load / other)) for other in chosen) for load in total}
            if max(gaps.values()) < 0.1:
                break
            chosen.append(max(gaps, key=gaps.__getitem__))
        # Loads of different families compare only roughly, so each that matters is timed before any twice.
        for n, load in enumerate(chosen):
            ranked.append(((matters and not n, total.total() / 10**n), tasks[family][load]))
    return (task for _, task in sorted(ranked, key=lambda pair: pair[0], reverse=True))
