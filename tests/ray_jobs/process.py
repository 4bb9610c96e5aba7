"""Runs `hdsweep` as a user with a bare environment would, and watches what its processes do."""

import contextlib
import json
import os
import shutil
import subprocess
import sys
import time
from collections import Counter
from pathlib import Path
from typing import ClassVar

import psutil
import pyarrow.parquet as pq

from tests.ray_jobs.fork_server import descendants

ONE_CORE = {"RAY_OVERRIDE_RESOURCES": '{"CPU": 1}'}
"""Variables for a local Ray with one core. Small nets gain little from a second."""


def eventually(condition, seconds, meanwhile=lambda: None, pause=0.05):
    """The condition's first true value, or its last false one."""
    deadline = time.monotonic() + seconds
    while not (found := condition()) and time.monotonic() < deadline:
        meanwhile()
        time.sleep(pause)
    return found


def is_alive(process):
    try:
        return process.is_running() and process.status() != psutil.STATUS_ZOMBIE
    except psutil.NoSuchProcess:
        return False


def bare_environment(folder, path=()):
    """Nothing is inherited that could switch off for the product what it must switch off itself."""
    (folder / "guard").mkdir(parents=True, exist_ok=True)
    shutil.copy(Path(__file__).with_name("guard.py"), folder / "guard" / "sitecustomize.py")
    return {
        "PATH": os.pathsep.join([str(Path(sys.executable).parent), os.environ["PATH"]]),
        "HOME": str(folder),
        "PYTHONPATH": os.pathsep.join(map(str, [folder / "guard", *path])),
        "CALLS_LOG": str(folder / "calls"),
        "HDSWEEP_HOME": str(folder / "home"),
    }


class Command:
    """Give it the variables of the `forks` fixture, unless the test is about how its processes start."""

    started: ClassVar = []

    def __init__(self, folder, *arguments, path=(), program=("-m", "ray_jobs"), cwd=None, **variables):
        self.folder, environment = folder, bare_environment(folder, path) | variables
        self.processes = self.titles = self.with_torch = self.addresses = None
        self._streams = [folder / f"{name}-{time.monotonic_ns()}" for name in ("out", "err")]
        with self._streams[0].open("w") as out, self._streams[1].open("w") as err:
            streams = {"stdin": subprocess.DEVNULL, "stdout": out, "stderr": err}
            command = [sys.executable, *program, *arguments]
            self.process = psutil.Popen(
                command, cwd=cwd or folder, env=environment, process_group=0, **streams
            )
        self.started.append(self.process)

    @property
    def out(self):
        return self._streams[0].read_text()

    @property
    def err(self):
        return self._streams[1].read_text()

    @property
    def calls(self):
        return set((self.folder / "calls").read_text().splitlines())

    def watched(self, sockets=False):
        """Fill `processes` and `titles` while waiting. `sockets`, which is slow, adds the other two sets."""
        self.processes, self.titles = set(), set()
        if sockets:
            self.addresses, self.with_torch = set(), set()
        return self

    def until(self, condition, seconds=240):
        if not (found := eventually(condition, seconds, self._watch, pause=0.1)):
            with contextlib.suppress(psutil.NoSuchProcess):
                self.process.kill()
            raise TimeoutError(self.out + self.err)
        return found

    def wait(self):
        self.until(lambda: self.process.poll() is not None)
        return self.process.returncode

    def survivors(self):
        _, alive = psutil.wait_procs(self.processes, timeout=0)
        return list(filter(is_alive, alive))

    def _watch(self):
        if self.processes is None:
            return
        family = []
        with contextlib.suppress(psutil.Error):
            family = [self.process, *descendants(self.process)]
        self.processes.update(family)
        for process in family:
            with contextlib.suppress(psutil.Error, OSError):
                self.titles.add(title := " ".join(process.cmdline()))
                if (
                    self.with_torch is not None
                    and b"libtorch" in Path(f"/proc/{process.pid}/maps").read_bytes()
                ):
                    self.with_torch.add(title)
        for connection in () if self.addresses is None else sockets(family):
            if connection.status == psutil.CONN_LISTEN:
                self.addresses.add(connection.laddr.ip)
            elif connection.raddr:
                self.addresses.add(connection.raddr.ip)
        time.sleep(0.2)


def sockets(processes):
    """On Linux each query reads the whole socket table, so one serves all. On macOS that one needs root."""
    if psutil.LINUX:
        pids = {process.pid for process in processes}
        yield from (connection for connection in psutil.net_connections() if connection.pid in pids)
        return
    for process in processes:
        with contextlib.suppress(psutil.Error):
            yield from process.net_connections()


def stored(folder, name):
    """A sweep's table, its summary, and how many of each stage its latest run built."""
    sweep = folder / "home" / "sweeps" / name
    summary = json.loads((sweep / "summary.json").read_text())
    built = {stage: count["built"] for stage, count in summary["stages"].items() if count["built"]}
    return pq.read_table(sweep / "trials.parquet").to_pylist(), summary, built


def searched(rows):
    """The rows of the search. A recommended base net has one more, and a few images decide whether it is."""
    return [row for row in rows if not row["variant"]]


def states(folder, name):
    return Counter(row["state"] for row in searched(stored(folder, name)[0]))
