"""A user's study gives the results of its present code and fields, or says what is wrong."""

import os
import sys
from pathlib import Path

import pytest

from hdcnn_core.errors import InputError
from hdcnn_core.user_code import import_unchanged
from sweeps.commands.export import stage_tensors
from sweeps.commands.status import status
from sweeps.config.sweep_file import load_sweep
from sweeps.engine.home import Home
from sweeps.plan import remarks
from tests.samples import write_files
from tests.sweeps.inline import InlineRunner, dry_run, open_run, run_inline

HOME = Path("home")
STUDY = """
import time
from typing import Literal
import torch
from pydantic import model_validator
from sweeps.api import *

class SGD(FrozenModel):
    kind: Literal["sgd"] = "sgd"

class Adam(FrozenModel):
    kind: Literal["adam"] = "adam"

class Train(Stage):
    name = "train"
    optimizer: SGD | Adam

    def build(self, context):
        return StageOutput(result={"value": 2 * len(self.optimizer.kind)})

class Mine(Study):
    stages = (Train,)
    metrics = (Metric("val_loss"),)

    class Params(FrozenModel):
        optimizer: SGD | Adam = SGD()
        a: int = 0
        b: int = 9

        @model_validator(mode="after")
        def ordered(self):
            if self.a > self.b:
                raise ValueError("a must not exceed b")
            return self

    def trial(self, trial):
        return {"val_loss": trial.run(Train(optimizer=trial.params.optimizer)).result["value"]}

    def test(self, trial):
        return {"test_loss": 99}

class Other(Mine):
    pass
"""
OUTPUT = 'StageOutput(result={"value": 2 * len(self.optimizer.kind)})'


@pytest.fixture(autouse=True)
def study(project):
    Path("own.py").write_text(STUDY)


def sweep(**fields):
    return load_sweep({"name": "own", "study": "own:Mine", "data": {"per_class": 10}} | fields)


def losses(**fields):
    return [row["val_loss"] for row in run_inline(sweep(**fields), HOME).trials]


def test_models_that_differ_only_in_their_class_are_different_stages():
    assert sorted(losses(space={"params.optimizer": [{"kind": "sgd"}, {"kind": "adam"}]})) == [6, 8]


def test_an_edit_in_a_folder_without_an_init_file_reaches_a_long_lived_process(project, edit, monkeypatch):
    in_folder = STUDY.replace("2 * len", "net.FACTOR * len").replace("import time", "from folder import net")
    write_files(project, {"folder/study.py": in_folder, "folder/net.py": "FACTOR = 2"})
    assert losses(study="folder.study:Mine") == [6]
    edit("folder/net.py", "2", "30")
    assert losses(study="folder.study:Mine") == [90]
    for name in ("folder", "folder.study", "folder.net"):
        del sys.modules[name]


def test_an_undone_edit_is_noticed_though_another_study_loaded_the_module_meanwhile(edit):
    sweep()
    edit("own.py", "2 * len", "200 * len")
    sweep(study="own:Other")
    edit("own.py", "200 * len", "2 * len")
    assert losses() == [6]


def test_an_edit_of_the_same_length_in_the_same_second_is_noticed(edit, monkeypatch):
    monkeypatch.setattr(sys, "dont_write_bytecode", False)
    sweep()
    before = Path("own.py").stat()
    edit("own.py", "2 * len", "3 * len")
    os.utime("own.py", ns=(before.st_atime_ns, before.st_mtime_ns))
    assert losses() == [9]


def test_an_edit_before_the_finalists_costs_no_trial(edit):
    run_inline(sweep(), HOME, stop_after=1)
    import_unchanged.cache_clear()  # as in a new driver
    run = open_run(sweep(), HOME)
    edit("own.py", "2 * len", "3 * len")
    run.finalizer.run(InlineRunner(run.store), at_once=1)
    assert [(row["val_loss"], row["test_loss"]) for row in run.close(0).trials] == [(6, 99)]


def test_a_trial_that_never_repeats_its_metrics_ends(edit):
    edit("own.py", '{"val_loss": trial', '{"now": time.time(), "val_loss": trial')
    assert len(dry_run(sweep(space={"params.a": [0, 1]}), Home.open(HOME)).trials) == 2
    assert run_inline(sweep(space={"params.a": [0, 1]}), HOME).recommended["test_loss"] == 99


def test_a_point_that_breaks_a_rule_across_fields_is_infeasible():
    space = {"params.a": [1, 3], "params.b": [5, 2]}
    for _ in range(2):
        rows = run_inline(sweep(space=space), HOME).trials
        causes = {
            (row["params.a"], row["params.b"]): row["cause"] for row in rows if row["state"] != "complete"
        }
        assert (len(rows), causes) == (4, {(3, 2): "study: params: a must not exceed b"})
    with pytest.raises(InputError, match="a must not exceed b"):
        sweep(params={"a": 10})


def test_a_test_cannot_replace_a_validation_metric(edit):
    edit("own.py", '{"test_loss": 99}', '{"val_loss": 99}')
    results = run_inline(sweep(), HOME)
    assert (results.best["val_loss"], "call it test_loss" in results.problems[0]) == (6, True)


def test_tied_weights_fractional_progress_and_a_checkpoints_own_curves_are_kept(edit):
    body = """(
            context.progress(2.5, 2.5)
            or context.checkpoints.save({"curves": [7], "seconds": 8})
            or StageOutput(
                dict.fromkeys("ab", torch.ones(2)), {"value": context.checkpoints.load()["curves"][0]})
        )"""
    edit("own.py", OUTPUT, body)
    assert losses() == losses() == [7]
    [tensors] = stage_tensors("own", "train", home=HOME)
    assert {name: tensor.tolist() for name, tensor in tensors.items()} == {"a": [1, 1], "b": [1, 1]}


@pytest.mark.parametrize(
    ("old", "new", "cause"),
    [
        (OUTPUT, 'StageOutput(curves={"accuracy": 0.5})', "curves.accuracy"),
        (OUTPUT, "{}", "return a StageOutput"),
        ('{"val_loss": trial', '{"state": 1, "val_loss": trial', "'state' cannot be a column"),
        ('{"val_loss": trial', '{"test_loss": 1, "val_loss": trial', "only its test method may"),
    ],
)
def test_a_wrong_return_value_fails_its_trial_and_stores_nothing_unreadable(edit, old, new, cause):
    edit("own.py", old, new)
    for _ in range(2):
        [row] = run_inline(sweep(), HOME).trials
        assert (row["state"], cause in row["cause"]) == ("failed", True), row["cause"]


def test_a_wrong_estimate_is_a_warning_of_the_plan(edit):
    edit("own.py", "    def build", "    def estimate(self, context):\n        return 1.5\n\n    def build")
    assert "return an Estimate" in next(remarks.warnings(dry_run(sweep(), Home.open(HOME))))


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ("(Train,)", "(Train)", "a tuple of Stage classes"),
        ('(Metric("val_loss"),)', '("val_loss",)', "a tuple of Metric objects"),
        ('Metric("val_loss")', 'Metric("val_loss", format=".2%")', "format must be a function"),
        ('Metric("val_loss"),', 'Metric("val_loss"), Metric("seed")', "'seed', which cannot be a column"),
        ("class Params(FrozenModel)", "class Params", "subclass of FrozenModel"),
        ('name = "train"', 'name, runs_on = "train", "gpu"', "one, all or any"),
        ("class Mine", "import dataclasses\n@dataclasses.dataclass\nclass Mine", "cannot be hashed"),
        ("    def test", "    def __init__(self, size): pass\n    def test", "name an instance"),
    ],
)
def test_a_wrong_declaration_is_refused(edit, old, new, message):
    edit("own.py", old, new)
    with pytest.raises(InputError, match=message):
        sweep()


def test_a_study_in_a_notebook_or_in_another_folder_gets_the_remedy(project, tmp_path, monkeypatch):
    with pytest.raises(InputError, match="file of its own"):
        sweep(study="__main__:Mine")
    run_inline(sweep(), HOME, folders=[str(project)])
    monkeypatch.chdir(tmp_path)
    sys.path.remove(str(project))
    with pytest.raises(InputError, match=f"was run in {project}"):
        status("own", home=project / HOME)
