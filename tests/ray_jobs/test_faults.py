"""What goes wrong on one machine. `test_cluster.py` has the faults of a cluster."""

import os
import re
import shutil
import signal
import subprocess
import sys
from pathlib import Path

import pytest

from tests.ray_jobs.process import ONE_CORE, Command, searched, states, stored
from tests.samples import write_files
from tests.sweeps.inline import manifests, mlflow_runs

pytestmark = pytest.mark.slow

SMALL = ["quickstart", "data.per_class=40", "base={epochs: 3, batch_size: 32}", "fine.epochs=1", "pq=null"]
SCRIPT = Path(sys.executable).with_name("hdsweep")
FRAGILE = """
import os, signal, sys
import torch
from torch import nn

def net(num_classes):
    return nn.Sequential(Check(), nn.Flatten(), nn.Linear(192, 32), nn.ReLU(), nn.Linear(32, num_classes))

class Check(nn.Identity):
    def forward(self, x):
        if self.training and os.environ.get("FRAGILE"):
            if len(x) == 33:
                torch.empty(2**60, dtype=torch.uint8)
            if len(x) == 34:
                os.kill(os.getpid(), signal.SIGKILL)
        return x
"""


def assert_tracked_once(folder, name):
    parents, children = mlflow_runs(folder / "home", name)
    assert sorted(run.info.run_id for run in children) == sorted(
        r["mlflow_run_id"] for r in stored(folder, name)[0]
    )
    assert [run.info.status for run in parents + children] == ["FINISHED"] * (1 + len(children))


def test_a_driver_that_is_signalled_leaves_no_process_and_the_same_command_finishes(hdsweep, forks, tmp_path):
    sweep = tmp_path / "home" / "sweeps" / "quickstart"

    def stages():
        return {path.name: path.stat().st_mtime_ns for path in tmp_path.glob("home/store/manifests/[!.]*")}

    moments = {
        signal.SIGINT: lambda: any("raylet" in title for title in command.titles),
        signal.SIGTERM: lambda: any(name.startswith("base") for name in stages()),
        signal.SIGKILL: lambda: list(sweep.glob("trials/*.json")),
    }
    finished = {}
    for number, moment in moments.items():
        # The installed script is never forked. After SIGKILL, Ray's own processes must end by themselves.
        variables = ONE_CORE | ({} if number == signal.SIGKILL else forks)
        command = Command(tmp_path, "run", *SMALL, program=[SCRIPT], **variables).watched()
        command.until(moment)
        # A terminal and `timeout` signal the whole group, and the system's killer the one process.
        (os.kill if number == signal.SIGKILL else os.killpg)(command.process.pid, number)
        assert command.wait() == (-number if number == signal.SIGKILL else 128 + number), command.err
        assert command.until(lambda: not command.survivors(), seconds=40)  # noqa: B023
        finished = stages() | finished
    last = hdsweep("run", *SMALL)
    assert last.wait() == 0, last.err
    rows, _, built = stored(tmp_path, "quickstart")
    rows = searched(rows)
    assert len({(row["hierarchy.K"], row["hierarchy.gamma"], row["gating.beta"]) for row in rows}) == 12
    assert [row["state"] for row in rows] == ["complete"] * 12
    assert finished.items() <= stages().items()
    assert sum(built.values()) == len(stages()) - len(finished)
    assert_tracked_once(tmp_path, "quickstart")


def test_a_trial_without_memory_fails_alone_and_is_the_only_one_tried_again(hdsweep, tmp_path):
    write_files(tmp_path, {"fragile.py": FRAGILE})
    arguments = ["run", *SMALL, "model.backbone=fragile:net", "space={base.batch_size: [32, 33, 34]}"]
    arguments += ["hierarchy=null"]
    first = hdsweep(*arguments, FRAGILE="1")
    assert first.wait() == 3, first.err
    causes = {row["base.batch_size"]: row["cause"] for row in stored(tmp_path, "quickstart")[0]}
    assert causes[32] is None
    assert re.match("base: RuntimeError: .*allocate memory", causes[33])
    assert causes[34] == "base: its worker died 3 times, perhaps for lack of memory"
    status = hdsweep("status", "quickstart")
    assert (status.wait(), causes[34] in status.out) == (0, True)

    second = hdsweep(*arguments)
    assert second.wait() == 0, second.err
    assert stored(tmp_path, "quickstart")[2]["base"] == 2
    assert_tracked_once(tmp_path, "quickstart")


def test_two_sweeps_that_start_together_on_a_new_home_both_finish(hdsweep, tmp_path):
    commands = [hdsweep("run", *SMALL, f"name={name}") for name in "ab"]
    commands[0].until(lambda: (tmp_path / "home/sweeps/a/progress.json").exists())
    status = hdsweep("status", "a")
    assert (status.wait(), "running" in status.out) == (0, True), status.out + status.err
    assert [command.wait() for command in commands] == [0, 0], commands[0].err + commands[1].err
    for name in "ab":
        assert states(tmp_path, name) == {"complete": 12}
        assert_tracked_once(tmp_path, name)
    assert len(manifests(tmp_path / "home", "base")) == 1


def test_a_full_disk_is_named_and_the_sweep_goes_on_once_there_is_room(hdsweep, tmp_path):
    unshare = [shutil.which("unshare") or "", "--map-root-user", "--mount"]
    (tmp_path / "home" / "store").mkdir(parents=True)
    mount = "mount -t tmpfs -o size=700k none home/store"
    if not unshare[0] or subprocess.run([*unshare, "sh", "-c", mount], cwd=tmp_path).returncode:
        pytest.skip("needs a mount namespace, for a small disk")
    script = f'{mount} && python -m ray_jobs "$@"; code=$?; cp -r home/store kept; exit $code'
    launch = ("-c", "import os, sys; os.execv(sys.argv[1], sys.argv[1:])", *unshare, "sh", "-c", script, "sh")
    full = Command(tmp_path, "run", *SMALL, program=launch, **ONE_CORE)
    assert full.wait() in (1, 3), full.err
    assert re.search("cannot write .*home/store/.*: No space left on device", full.out + full.err)
    assert not list(tmp_path.glob("kept/*/.*"))
    (tmp_path / "kept").replace(tmp_path / "home" / "store")

    again = hdsweep("run", *SMALL)
    assert again.wait() == 0, again.err
    built = stored(tmp_path, "quickstart")[2]
    assert (states(tmp_path, "quickstart"), "base" in built) == ({"complete": 12}, False)
    assert_tracked_once(tmp_path, "quickstart")
