"""Runs work in a process of its own, where it finds no memory that other work has freed."""

import multiprocessing
import os
import subprocess
import sys
import tempfile
import time
from concurrent.futures import ProcessPoolExecutor
from contextlib import suppress
from typing import NamedTuple
from unittest.mock import patch

import psutil


class Usage(NamedTuple):
    seconds: float
    peak_bytes: int
    """Over all of its processes, Ray's too, with shared pages counted once."""


def in_a_new_process(function, *arguments, environment=()):
    spawn = multiprocessing.get_context("spawn")
    with patch.dict(os.environ, environment), ProcessPoolExecutor(1, spawn) as process:
        return process.submit(function, *arguments).result()


def hdsweep(*words, folder=None, weighed=False, watch=None):
    """Run the command, and exit if it fails. `watch` is called with its process ten times a second.

    Weighing takes some of the CPU, so it is done only where it is asked for.
    """
    command, peak = [sys.executable, "-m", "ray_jobs", *map(str, words)], 0
    with tempfile.TemporaryFile("w+") as output:
        started = time.perf_counter()
        run = psutil.Popen(command, cwd=folder, stdout=subprocess.DEVNULL, stderr=output)
        while watch and run.poll() is None:
            watch(run)
            time.sleep(0.1)
        while weighed:
            with suppress(psutil.Error):
                peak = max(peak, sum(p.memory_full_info().pss for p in [run, *run.children(recursive=True)]))
            with suppress(psutil.TimeoutExpired):
                run.wait(1)
                break
        if run.wait():
            output.seek(0)
            sys.exit(f"{' '.join(command)} failed:\n{output.read()}")
        return Usage(time.perf_counter() - started, peak)
