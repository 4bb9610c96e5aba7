"""The commands around a run: init, list, plan, status and gc."""

import json
import re
import shlex
import shutil
import subprocess
import sys
import time
from argparse import Namespace
from dataclasses import replace

import pytest

from ray_jobs.cli import COMMANDS
from ray_jobs.cli.commands import gc, status
from ray_jobs.cli.plan_text import print_plan
from sweeps.commands.status import status as status_of
from sweeps.config.sweep_file import BUILT_IN
from sweeps.engine.home import Home
from sweeps.plan.misses import Change, Miss
from sweeps.plan.paces import Workers
from sweeps.plan.planner import make_plan
from sweeps.run.progress import PROGRESS, Progress, Running
from tests.ray_jobs.process import Command, searched
from tests.sweeps.inline import run_inline, small

pytestmark = pytest.mark.slow

SPACE = {"pq": [None, {"s": 2, "k": 256}], "gating.beta": [1, 2]}
HELP = """
import contextlib, sys
from ray_jobs.cli import COMMANDS, main
for command in COMMANDS:
    with contextlib.suppress(SystemExit):
        main([command, "--help"])
print(sorted({"torch", "ray", "mlflow", "optuna", "numpy", "pyarrow", "pydantic", "rich"} & set(sys.modules)))
"""


@pytest.fixture(scope="module")
def homes(tmp_path_factory):
    """One sweep, stopped and then finished."""
    stopped, finished = (tmp_path_factory.mktemp(name) for name in ("stopped", "finished"))
    run_inline(small(space=SPACE), finished, stop_after=1, tracked=True, reported=True)
    shutil.copytree(finished, stopped, dirs_exist_ok=True)
    run_inline(small(space=SPACE), finished, tracked=True, reported=True)
    return stopped, finished


@pytest.fixture
def said(capsys):
    def say(command, home, **given):
        assert command.main(Namespace(home=home, project=None, **given)) == 0
        return capsys.readouterr().out

    return say


def test_help_imports_nothing_slow():
    out = subprocess.run([sys.executable, "-c", HELP], capture_output=True, text=True, check=True).stdout
    assert out.count("usage: hdsweep") == len(COMMANDS)
    assert out.splitlines()[-1] == "[]"


def test_list(tmp_path):
    listed, schema = Command(tmp_path, "list"), Command(tmp_path, "list", "--schema")
    assert (listed.wait(), schema.wait()) == (0, 0)
    assert all(re.search(rf"^ *{name} +\w", listed.out, re.MULTILINE) for name in BUILT_IN)
    assert all(name in listed.out for name in ("compact", "fashion-mnist"))
    assert "hierarchy.K" in json.loads(schema.out)["properties"]["space"]["properties"]


def test_init_names_a_plan_that_works_and_stores_nothing(hdsweep, tmp_path):
    init = hdsweep("init", "digits", "--out", "my digits.yaml")
    assert init.wait() == 0, init.err
    words = shlex.split(init.out.splitlines()[1])
    assert words == ["hdsweep", "plan", "my digits.yaml"]
    plan = hdsweep(*words[1:], "search.budget=1s", "--json", HF_HUB_OFFLINE="1")
    assert plan.wait() == 0, plan.err
    found = json.loads(plan.out)
    assert [(trial["point"]["model.backbone"], trial["state"]) for trial in found["trials"]] == [
        ("tiny", "to run")
    ]
    assert (found["stages"]["base"]["build"], found["warnings"]) == (3 + 1, [])  # the folds and the refit
    assert found["hardware"]
    assert [path.name for path in (tmp_path / "home").rglob("*")] == ["sweep.schema.json"]


def test_a_plan_is_put_in_words(homes, capsys):
    print_plan(plan := make_plan(small(space=SPACE), Home.open(homes[1]), Workers(1, 1, "cpu")))
    out = capsys.readouterr().out
    done = status_of("small", home=homes[1]).states["complete"]
    assert all(words in out for words in (f"{done} done", "2 infeasible", "Nothing is left to do."))
    assert re.search(r"base +0 +1", out)
    print_plan(
        make_plan(small(gating={"beta": 3}, pq={"s": 2, "k": 256}), Home.open(homes[1]), Workers(1, 1, "cpu"))
    )
    assert "Warning: 1 trial(s) cannot be built: compress: pq.k" in capsys.readouterr().out
    miss = Miss("fine", [Change("fine.epochs", 3, 2)])
    print_plan(replace(plan, seconds=90, bytes=2000, misses=[miss]))
    out = capsys.readouterr().out
    assert "About 1 min 30 s, and 2.0 kB of disk" in out
    assert "a stored fine stage differs in fine.epochs (3, not 2)" in out


def test_status_of_a_finished_sweep(homes, said):
    out = said(status, homes[1], name="small", json=False)
    assert "2 infeasible in compress: pq.k: 256 is above" in out
    found = json.loads(said(status, homes[1], name="small", json=True))
    assert len(searched(found["trials"])) == 4
    assert out.startswith(f"small: finished; {len(found['trials'])} trials (")
    summary = json.loads((homes[1] / "sweeps" / "small" / "summary.json").read_text())
    assert (found["best"]["trial"], found["states"]) == (summary["best_trial"], summary["trials"])
    assert f"Recommended: trial {summary['recommended_trial']} (" in out
    assert found["failures"][0]["trials"] == [row["trial"] for row in found["trials"] if row["cause"]]


def test_status_tells_a_running_sweep_from_one_that_was_killed(homes, said, tmp_path):
    home = Home.open(shutil.copytree(homes[0], tmp_path / "home"))
    stages = [Running("fine-1-a", 25, 100, 10)]
    progress = Progress(started=time.time(), finished=1, wanted=4, running=stages, seconds_left=90)
    home.sweep_folder("small").save(PROGRESS, progress)
    with home.lock("small"):
        out = said(status, home.path, name="small", json=False)
    assert all(
        words in out for words in ("small: running", "3 trials, about 1 min 30 s", "fine: 25%, 30 s left")
    )
    home.sweep_folder("small").save(PROGRESS, progress.model_copy(update={"at": 0}))
    assert said(status, home.path, name="small", json=False).startswith("small: unfinished; 1 trials")


def test_the_list_of_sweeps_outlives_one_that_cannot_be_read(homes, said, tmp_path):
    home = Home.open(shutil.copytree(homes[1], tmp_path / "home"))
    home.sweep_folder("broken").write("sweep.json", b"{")
    home.sweep_folder("old").write("summary.json", b'{"trials": {"complete": 3}}')
    home.sweep_folder("[red]\x1b").write("ray.log", b"")
    (home.root / "sweeps").write("README", b"")
    found = json.loads(said(status, home.path, name=None, json=True))
    assert {one["name"]: one["state"] for one in found} == {
        **dict.fromkeys(("broken", "old", "[red]\x1b"), "unknown"),
        "small": "finished",
    }
    out = said(status, home.path, name=None, json=False)
    assert "[red]\\x1b" in out
    assert re.search(r"old +unknown +3 trials \(3 complete\)", out)


def test_status_of_no_such_sweep_is_bad_input(homes, tmp_path):
    command = Command(tmp_path, "status", "smal", "--home", str(homes[1]))
    assert command.wait() == 2
    assert "did you mean small?" in command.err


def test_gc_frees_only_when_told(said, tmp_path):
    store = Home.open(tmp_path).store()
    file = store.write(bytes(2000))
    assert "2.0 kB more is spared" in said(gc, tmp_path, yes=True, hours=None)
    assert "2.0 kB can be freed; add --yes" in said(gc, tmp_path, yes=False, hours=0)
    assert store.size(file.digest)
    assert "Freed 2.0 kB." in said(gc, tmp_path, yes=True, hours=0)
    assert not store.size(file.digest)
