"""Kills a running sweep at random moments, and compares its table with that of an undisturbed run.

A kill is SIGKILL, SIGTERM or SIGINT to the driver, after which the same command is given again; or
SIGKILL to a worker, after which nothing is done. When a sweep finishes, another begins in a new home.
"""

import argparse
import contextlib
import os
import random
import signal
import subprocess
import sys
import tempfile
import time
from collections import Counter
from pathlib import Path

import psutil
import pyarrow.parquet as pq

from sweeps.engine.home import Home
from sweeps.tracking.store import open_client

SWEEP = ["quickstart", "base.epochs=60", "fine.epochs=16", "model.dropout=0.1", "controls=[equal_compute]"]
MEASURED = ["latency_ms", "base_latency_ms", "peak_memory_bytes", "mlflow_run_id", "trial"]
"""Columns that differ between any two runs."""


class Run:
    def __init__(self, home, overrides):
        self.seen = set()
        command = [sys.executable, "-m", "ray_jobs", "run", *SWEEP, *overrides, "--home", home]
        environment = os.environ | {"HDSWEEP_CHECKPOINT_SECONDS": "0.5"}
        with Path(f"{home}.log").open("a") as log:
            self.driver = psutil.Popen(command, env=environment, stdout=log, stderr=subprocess.STDOUT)

    def lasts(self, seconds, until=lambda: False):
        deadline = time.monotonic() + seconds
        while self.driver.poll() is None and time.monotonic() < deadline and not until():
            with contextlib.suppress(psutil.Error):
                self.seen.update(self.driver.children(recursive=True))
            time.sleep(0.1)
        return self.driver.poll() is None

    def alive(self, title=""):
        for process in self.seen:
            with contextlib.suppress(psutil.Error):
                if process.is_running() and (line := " ".join(process.cmdline())) and line.startswith(title):
                    yield process

    def workers(self):
        return list(self.alive("ray::RayTrainWorker"))

    def end(self):
        """The seconds until its last process has gone."""
        started = time.monotonic()
        assert not self.lasts(120), "the driver hangs"
        while left := list(self.alive()):
            assert time.monotonic() - started < 120, f"left behind: {[p.cmdline() for p in left]}"
            time.sleep(0.1)
        return time.monotonic() - started


def table(home):
    rows = pq.read_table(home / "sweeps/quickstart/trials.parquet")
    client = open_client(Home.open(home))
    runs = client.search_runs([client.get_experiment_by_name("quickstart").experiment_id])
    assert [run.info.status for run in runs] == ["FINISHED"] * (len(rows) + 1), "MLflow differs"
    assert set(rows["mlflow_run_id"].to_pylist()) < {run.info.run_id for run in runs}, "MLflow differs"
    files = sorted(path.name for path in home.glob("store/files/[!.]*"))
    return sorted(map(str, rows.drop_columns(MEASURED).to_pylist())), files


def stages(home):
    return {path.name: path.stat().st_mtime_ns for path in home.glob("store/manifests/[!.]*")}


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("overrides", nargs="*", metavar="KEY=VALUE")
    parser.add_argument("--kills", type=int, default=50)
    parser.add_argument(
        "--within", type=float, default=12, help="seconds from a start, or a worker's, to a kill"
    )
    parser.add_argument("--seed", type=int, default=0)
    options, folder = parser.parse_args(), Path(tempfile.mkdtemp(prefix="soak-"))
    dice, kills, slowest, sweeps = random.Random(options.seed), Counter(), 0, 0
    started = time.monotonic()
    calm = Run(folder / "calm", options.overrides)
    calm.lasts(3600)
    length, expected = time.monotonic() - started, table(folder / "calm")
    print(f"undisturbed, in {folder}: {len(expected[0])} trials in {length:.0f} s", flush=True)

    while kills.total() < options.kills:
        home, finished = folder / f"sweep-{(sweeps := sweeps + 1)}", {}
        run = Run(home, options.overrides)
        while True:
            if dice.random() < 0.7:  # or nearly every kill would fall while Ray starts
                run.lasts(600, until=run.workers)
            if not run.lasts(dice.uniform(0, options.within) if kills.total() < options.kills else 3600):
                break
            finished = stages(home) | finished
            cut_off = len(list(home.glob("sweeps/*/checkpoints/[!.]*")))
            if (workers := run.workers()) and dice.random() < 0.5:
                workers[0].kill()
                kills["a worker"] += 1
            else:
                run.driver.send_signal(number := dice.choice([signal.SIGKILL, signal.SIGTERM, signal.SIGINT]))
                kills[number.name] += 1
                slowest = max(slowest, run.end())
                run = Run(home, options.overrides)
            print(f"  kill {kills.total()}: {len(finished)} stages stored, {cut_off} cut off", flush=True)
        run.end()
        assert run.driver.returncode == 0, f"exit code {run.driver.returncode}; see {home}.log"
        assert finished.items() <= stages(home).items(), "a finished stage was redone"
        assert table(home) == expected, f"the results in {home} differ"
        print(f"sweep {sweeps} has the undisturbed table and files", flush=True)
    print(f"{kills.total()} kills {dict(kills)} over {sweeps} sweeps, in {time.monotonic() - started:.0f} s")
    print(f"the last process was gone at most {slowest:.1f} s after a driver's signal")


if __name__ == "__main__":
    main()
