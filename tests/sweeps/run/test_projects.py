"""Projects that share a home, and a sweep's name, each keep their own model."""

import json
import shlex
import shutil

import pytest

from hdcnn_core.errors import InputError
from ray_jobs import cli
from sweeps.commands.export import export
from sweeps.commands.status import status
from sweeps.config.sweep_file import load_sweep
from sweeps.engine.home import JOB_FOLDER
from sweeps.results.definitions import project_folders
from tests.samples import pictures, write_files, write_parquet
from tests.sweeps.inline import run_inline

SWEEP = "data: {source: data}\nmodel: {backbone: tiny}\nhierarchy: null\nbase: {iterations: 2}\n"
TREES, PARTS = ("ash", "birch", "cedar"), ("bolt", "nut")


def make(folder, classes):
    write_parquet(folder / "data" / "train.parquet", *pictures(5, classes=len(classes)), names=list(classes))
    return write_files(folder, {"data.yaml": SWEEP})


@pytest.fixture
def at(tmp_path, monkeypatch):
    """Runs the sweep, or exports its classes, from a folder."""

    def do(folder, verb="export", file="data.yaml", **options):
        monkeypatch.chdir(folder)
        if verb == "run":
            return run_inline(
                sweep := load_sweep(file), tmp_path / "home", folders=project_folders(file, sweep)
            )
        return export("data", tmp_path / "model", home=tmp_path / "home", **options).classes

    return do


def test_each_project_exports_its_own_model(tmp_path, at, monkeypatch):
    trees, parts = make(tmp_path / "trees", TREES), make(tmp_path / "parts", PARTS)
    first = at(trees, "run")
    with pytest.raises(InputError, match="the sweep file in this folder has not been run"):
        at(parts)
    command = at(parts, "run").export_command
    assert (at(trees), at(trees / "data"), at(parts), at(trees)) == (TREES, TREES, PARTS, TREES)
    assert status("data", home=tmp_path / "home").recommended["trial"] == first.recommended["trial"]

    with pytest.raises(
        InputError, match=rf"(?s)several projects.*--project {parts} .*'bolt'.*--project {trees}"
    ):
        at(tmp_path)
    assert (at(tmp_path, project="trees"), at(trees, project=parts)) == (TREES, PARTS)
    monkeypatch.setattr(cli, "interrupt_on_signals", list)
    assert cli.main([*shlex.split(command)[1:], "--home", str(tmp_path / "home")]) == 0
    assert '"bolt"' in (trees / "model" / "model.json").read_text()


def test_a_project_that_has_moved_or_changed_its_data_needs_no_choice(tmp_path, at):
    at(make(tmp_path / "old", PARTS), "run")
    at(make(tmp_path / "old", TREES), "run")
    moved = shutil.move(tmp_path / "old", tmp_path / "new")
    assert at(moved) == TREES
    at(moved, "run")
    assert at(tmp_path) == TREES


def test_a_later_job_on_other_data_is_not_taken_for_this_projects(tmp_path, at):
    at(trees := make(tmp_path / "trees", TREES), "run")
    at(make(tmp_path / JOB_FOLDER / "one", TREES), "run")
    assert at(trees) == TREES
    command = at(make(tmp_path / JOB_FOLDER / "two", PARTS), "run").export_command
    with pytest.raises(InputError, match="several projects"):
        at(trees)
    assert (at(trees, project=command.split()[-1]), at(trees, project=".")) == (PARTS, TREES)


@pytest.mark.parametrize(
    ("first", "file", "second", "other_file"),
    [("trees", "../data.yaml", "parts", "../data.yaml"), ("a", "data.yaml", "a/b", "configs/data.yaml")],
    ids=["one file for both", "one inside the other"],
)
def test_relative_data_belongs_to_the_folder_that_it_was_run_from(
    tmp_path, at, first, file, second, other_file
):
    for folder, path, classes in ((first, file, TREES), (second, other_file, PARTS)):
        (make(tmp_path / folder, classes) / "data.yaml").unlink()
        at(write_files(tmp_path / folder, {path: SWEEP}), "run", path)
    assert (at(tmp_path / first), at(tmp_path / second)) == (TREES, PARTS)


def test_a_sweep_of_release_0_5_is_not_replaced_by_another_projects(tmp_path, at):
    at(trees := make(tmp_path / "trees", TREES), "run")
    kept = tmp_path / "home" / "sweeps" / "data"
    shutil.rmtree(kept / "projects")
    old = {
        k: v for k, v in json.loads((kept / "sweep.json").read_text()).items() if k not in ("folders", "run")
    }
    (kept / "sweep.json").write_text(json.dumps(old))
    at(parts := make(tmp_path / "parts", PARTS), "run")
    with pytest.raises(InputError, match=r"(?s)several projects.*'ash'") as refusal:
        at(trees)
    assert (at(parts), at(trees, project=str(refusal.value).splitlines()[-1].split()[1])) == (PARTS, TREES)
