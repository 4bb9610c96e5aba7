"""MLflow's files and database, when a home is moved or copied and when a sweep is deleted."""

import shutil
import sqlite3
import uuid
from argparse import Namespace
from contextlib import closing
from pathlib import Path
from urllib.parse import urlparse
from urllib.request import url2pathname

import pytest
from pyarrow import fs

from hdcnn_core.deploy import load
from hdcnn_core.errors import InputError
from ray_jobs.cli.commands import gc as command
from sweeps.commands.gc import collector
from sweeps.commands.gc.collector import gc
from sweeps.dotted import fingerprint
from sweeps.engine.home import Home
from sweeps.tracking.models import MODEL_URI
from sweeps.tracking.relocation import HOME
from sweeps.tracking.store import check_tracking, home_artifacts, home_database, open_client
from sweeps.tracking.tracker import SWEEP
from tests.sweeps.deploy.digits import QUICK
from tests.sweeps.deploy.test_export import contents
from tests.sweeps.inline import mlflow_runs, run_inline, small

pytestmark = pytest.mark.slow

FIELDS = QUICK | {"controls": ["base"]}


@pytest.fixture(autouse=True)
def no_wait(monkeypatch):
    monkeypatch.setattr(collector, "ADOPTION_SECONDS", 0)


@pytest.fixture(scope="module")
def original(tmp_path_factory):
    """A home with two finished sweeps."""
    home = tmp_path_factory.mktemp("original") / "first home é"
    for name in ("small", "small2"):
        run_inline(small(**FIELDS, name=name), home, tracked=True, reported=True)
    return home


@pytest.fixture
def home(original, tmp_path):
    """A copy of it, in which the finalists share weights as they did. The original must not change."""
    before, linked = contents(original), {}

    def copy(source, target):
        first = linked.setdefault(Path(source).stat().st_ino, target)
        return shutil.copy2(source, target) if first == target else Path(target).hardlink_to(first)

    yield shutil.copytree(original, tmp_path / "100% new_home", copy_function=copy)
    assert contents(original) == before


def client_of(home):
    return open_client(Home.open(home))


def models_of(home, name="small"):
    client = client_of(home)
    return client.search_logged_models([client.get_experiment_by_name(name).experiment_id])


def on_disk(uri):
    return Path(url2pathname(urlparse(uri).path))


def register(home, model, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", home_database(Home.open(home)))  # the registry reads it
        client_of(home).create_registered_model("digits")
        client_of(home).create_model_version("digits", model.model_uri)


def query(home, statement):
    with closing(sqlite3.connect(home / "mlflow.db")) as database:
        return database.execute(statement).fetchall()


def disk_bytes(folder):
    return sum({p.stat().st_ino: p.stat().st_size for p in folder.rglob("*") if p.is_file()}.values())


@pytest.mark.parametrize("named", [False, True], ids=["by default", "named in the variable"])
def test_a_copied_and_then_moved_home_logs_and_loads_in_its_new_place(home, monkeypatch, named):
    register(home, models_of(home)[0], monkeypatch)
    moved = shutil.move(home, home.with_name("moved"))
    if named:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{moved}/mlflow.db")
    results = run_inline(small(**FIELDS, variants={"two": {"seed": 2}}), moved, tracked=True)
    [parent], children = mlflow_runs(moved)
    assert (results.problems, len(children), home.exists()) == ([], len(results.trials), False)
    table = on_disk(parent.info.artifact_uri) / "trials.parquet"
    assert table.read_bytes() == (results.folder / "trials.parquet").read_bytes()
    uris = [model.artifact_location for model in models_of(moved)]
    uris.append(client_of(moved).get_model_version_download_uri("digits", "1"))
    assert len(uris) == len(results.trials) + 1 >= 4
    assert all(on_disk(uri).is_relative_to(moved) and load(on_disk(uri) / "model") for uri in uris)


def test_a_home_that_logs_to_anothers_database_keeps_its_files_and_runs(home, tmp_path, monkeypatch):
    client_of(home)
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", home_database(Home.open(home)))
        run_inline(small(**FIELDS, name="guest"), tmp_path / "guest", tracked=True, reported=True)
        run_inline(small(**FIELDS), tmp_path / "guest", tracked=True, reported=True)
    before = contents(tmp_path / "guest" / "mlartifacts")
    shutil.rmtree(home / "sweeps")
    [note] = gc(home=home, free=True, hours=0).notes
    assert note.startswith("small: 3 MLflow run(s) are not this home's")
    assert contents(tmp_path / "guest" / "mlartifacts") == before
    for name in ("guest", "small"):
        parents, children = mlflow_runs(home, name)
        guests = [run for run in children if run.data.tags[HOME] == fingerprint(str(tmp_path / "guest"))]
        assert len(guests) == 2
        assert any(list(on_disk(run.info.artifact_uri).glob("report.html")) for run in parents)
        for run in guests:
            model = client_of(home).get_logged_model(run.outputs.model_outputs[0].model_id)
            assert load(on_disk(model.artifact_location) / "model")


@pytest.mark.parametrize("deleted_in_mlflow", [False, True])
def test_gc_frees_a_deleted_sweeps_reports_and_models_and_keeps_its_runs(home, capsys, deleted_in_mlflow):
    if deleted_in_mlflow:
        client_of(home).delete_experiment(client_of(home).get_experiment_by_name("small").experiment_id)
    folder, live = home / "mlartifacts" / "small", contents(home / "mlartifacts" / "small2")
    size = disk_bytes(folder / "models") + sum(path.stat().st_size for path in folder.rglob("report.html"))
    assert not gc(home=home, hours=0).entries
    shutil.rmtree(home / "sweeps" / "small")
    assert [entry.size for entry in gc(home=home, free=True).spared] == [size]
    command.main(Namespace(home=home, hours=0, yes=False))
    assert "models of deleted sweeps (1)" in capsys.readouterr().out

    freed = gc(home=home, free=True, hours=0)
    assert (freed.bytes, freed.notes) == (size, [])
    assert {path.name for path in contents(folder)} == {"trials.parquet", "summary.json"}
    assert contents(home / "mlartifacts" / "small2") == live
    assert (query(home, "SELECT count(*) FROM runs"), models_of(home)) == ([(6,)], [])
    assert not gc(home=home, hours=0).entries

    assert run_inline(small(**FIELDS), home, tracked=True, reported=True).problems == []
    assert list(map(len, mlflow_runs(home))) == [2, 4]
    assert [bool(load(on_disk(model.artifact_location) / "model")) for model in models_of(home)] == [True] * 2


def test_gc_keeps_a_registered_model_and_names_it(home, monkeypatch):
    register(home, kept := next(model for model in models_of(home) if model.name == "trial-1"), monkeypatch)
    shutil.rmtree(home / "sweeps" / "small")
    before = disk_bytes(home / "mlartifacts")
    freed = gc(home=home, free=True, hours=0)
    assert freed.bytes == before - disk_bytes(home / "mlartifacts")
    assert freed.notes == ["small: models:/digits/1 is registered; delete that version in MLflow to free it"]
    assert load(on_disk(client_of(home).get_model_version_download_uri("digits", "1")) / "model")
    assert [model.model_id for model in models_of(home)] == [kept.model_id]
    assert [run.info.run_id for run in mlflow_runs(home)[1] if MODEL_URI in run.data.tags] == [
        kept.source_run_id
    ]
    assert not list(home.glob("mlartifacts/small/**/report.html"))
    assert not gc(home=home, hours=0).entries

    client_of(home).delete_model_version("digits", "1")
    assert not gc(home=home, free=True, hours=0).notes
    assert not list(home.glob("mlartifacts/small/models/*"))


def test_gc_names_what_it_cannot_check_or_reach(home, tmp_path, monkeypatch):
    shutil.rmtree(home / "sweeps" / "small")
    shutil.move(home / "mlflow.db", tmp_path / "team.db")
    before = contents(home / "mlartifacts")
    monkeypatch.setenv("MLFLOW_TRACKING_URI", f"sqlite:///{tmp_path}/team.db")
    client = client_of(home)
    experiment = client.create_experiment("served", "mlflow-artifacts:/7")
    client.create_run(experiment, tags={HOME: fingerprint(str(home)), SWEEP: "a parent"})
    elsewhere, unlisted = gc(home=home, free=True, hours=0).notes
    assert elsewhere.startswith("served: its reports and models are in mlflow-artifacts:/7, outside")
    assert unlisted.startswith(f"{home}/mlartifacts/small: no MLflow database in use lists it")

    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://me:secret@127.0.0.1:9")
    note, _ = gc(home=home, hours=0).notes
    assert ("http://127.0.0.1:9 does not answer" in note, "secret" in note) == (True, False)
    assert contents(home / "mlartifacts") == before


def test_gc_frees_mlflows_files_on_s3(s3, monkeypatch, tmp_path):
    variables = {"XDG_CACHE_HOME": str(tmp_path), "MLFLOW_TRACKING_URI": f"sqlite:///{tmp_path}/team.db"}
    for name, value in (s3 | variables).items():
        monkeypatch.setenv(name, value)
    system = fs.S3FileSystem(allow_bucket_creation=True, endpoint_override=s3["AWS_ENDPOINT_URL"])
    system.create_dir(bucket := uuid.uuid4().hex)
    home = Home.open(location := f"s3://{bucket}/home")
    client, runs = open_client(home), {}
    (tmp_path / "report.html").write_text("images")
    for name in ("kept", "dropped"):
        experiment = client.create_experiment(name, f"{home_artifacts(home)}/{name}")
        runs[name] = client.create_run(experiment, tags={HOME: fingerprint(str(home))}).info.run_id
        client.log_artifact(runs[name], str(tmp_path / "report.html"))
    home.sweep_folder("kept").write("sweep.json", b"{}")
    assert gc(home=location, free=True, hours=0).bytes == len("images")
    left = system.get_file_info(fs.FileSelector(f"{bucket}/home/mlartifacts", recursive=True))
    assert [runs["kept"] in info.path for info in left if info.is_file] == [True]


def test_a_home_whose_database_cannot_be_opened_is_blamed_and_not_the_variable(tmp_path):
    (tmp_path / "mlflow.db").write_text("not a database" * 100)
    with pytest.raises(InputError, match=r"^--home: .*mlflow\.db cannot be opened") as refusal:
        check_tracking(Home.open(tmp_path))
    assert "MLFLOW_TRACKING_URI" not in str(refusal.value)
