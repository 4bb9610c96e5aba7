"""`ray job submit` on a head and two nodes, with the home on S3 and the team's server on PostgreSQL."""

import io
import json
import re
import shlex
import shutil
from pathlib import Path

import psutil
import pyarrow.parquet as pq
import pytest
from pyarrow import fs

from hdcnn_core.data import open_source
from hdcnn_core.deploy import load
from hdcnn_core.device import Compute
from sweeps.config.sweep_file import load_sweep
from sweeps.engine.home import Home
from sweeps.engine.store import Artifact
from tests.nets import threads
from tests.ray_jobs.fork_server import descendants
from tests.ray_jobs.nodes import ROOT, cluster
from tests.ray_jobs.process import eventually, searched
from tests.samples import OWN_BACKBONE, prepare, write_files
from tests.servers import postgres, team_server
from tests.sweeps.extending import examples
from tests.sweeps.inline import manifests, mlflow_runs, run_inline

pytestmark = pytest.mark.slow

SWEEP = """
model: {backbone: "mine.nets:Net"}
data: {per_class: 40}
base: {epochs: 2, batch_size: 32}
fine: {epochs: 1}
space: {gating.beta: [1, null]}
resources: {base: {workers: 2}}
"""
SLOW_NET = """
import os, time
from torch import nn

def net(num_classes):
    body = (nn.Sequential(nn.Conv2d(n, 16, 3), nn.BatchNorm2d(16), nn.ReLU()) for n in (3, 16, 16))
    return nn.Sequential(Pause(), *body, nn.Flatten(), nn.Dropout(0.1), nn.Linear(64, num_classes))

class Pause(nn.Identity):
    def forward(self, x):
        if self.training and os.path.exists(os.environ["PAUSE_FILE"]):
            time.sleep(0.3)
        return x
"""
"""It trains slowly while a file exists, which leaves time for faults and takes no CPU."""
LONG = """
model: {backbone: "pausing:net"}
data: {per_class: 40}
base: {iterations: 400, batch_size: 32}
fine: {epochs: 1}
space: {hierarchy.K: [2, 3], gating.beta: [1, null]}
"""
CIFAR = """
data: {source: SOURCE, classes: 6, per_class: 150}
model: {backbone: tiny}
base: {epochs: 4, batch_size: 32}
fine: {epochs: 1}
hierarchy: {K: 2}
"""
[SUBMIT] = re.findall(r"^ray job submit .*", (ROOT / "docs" / "clusters.md").read_text(), re.MULTILINE)
HOME = "s3://cluster/home"


@pytest.fixture(scope="module")
def tracking(tmp_path_factory):
    with (
        postgres() as database,
        team_server(tmp_path_factory.mktemp("mlflow"), database, auth=True) as server,
    ):
        yield server


@pytest.fixture(scope="module")
def nodes(tmp_path_factory, s3, tracking, forks):
    folder = tmp_path_factory.mktemp("ray")
    variables = (
        s3 | tracking.variables | {"HDSWEEP_CHECKPOINT_SECONDS": "0.5", "PAUSE_FILE": str(folder / "pause")}
    )
    with pytest.MonkeyPatch.context() as patch, cluster(folder, **variables, **forks) as nodes:
        for name, value in variables.items():
            patch.setenv(name, value)
        patch.setenv("XDG_CACHE_HOME", str(nodes.folder / "onlooker"))
        options = {"endpoint_override": s3["AWS_ENDPOINT_URL"], "region": s3["AWS_REGION"]}
        fs.S3FileSystem(**options, allow_bucket_creation=True).create_dir("cluster")
        nodes.raylets = [nodes.add(), nodes.add()]
        yield nodes
        assert set((nodes.folder / "calls").read_text().splitlines()) == {"local"}


@pytest.fixture(scope="module")
def checkout(tmp_path_factory):
    """With a virtual environment and 6 GB of results, which git does not ignore."""
    folder = tmp_path_factory.mktemp("checkout")
    for package in ("hdcnn_core", "sweeps", "ray_jobs"):
        shutil.copytree(ROOT / package, folder / package)
    shutil.copy(ROOT / ".rayignore", folder)
    write_files(folder, OWN_BACKBONE | {"animals.yaml": SWEEP, "long.yaml": LONG, "pausing.py": SLOW_NET})
    large = [".venv/lib/torch.py", f"results/store/files/{'0' * 64}", "results/mlflow.db", "photos/a/1.jpg"]
    for name in [*large, "results/sweeps/a/checkpoints/base-1-0", "model/weights.safetensors"]:
        with write_files(folder, {name: b""}).joinpath(name).open("wb") as file:
            file.truncate(2**30)
    return folder


def submit(nodes, checkout, *arguments, sweep="animals.yaml", home=HOME, **variables):
    """The line of the manual."""
    line = SUBMIT.replace("animals.yaml", sweep).replace("s3://BUCKET/home", home)
    return nodes.ray(*shlex.split(line)[1:], *arguments, cwd=checkout, PYTHONUNBUFFERED="1", **variables)


def table(name):
    return pq.read_table(io.BytesIO(Home.open(HOME).sweep_folder(name).read("trials.parquet"))).to_pylist()


def pinned(name):
    pins = Home.open(HOME).store(name).pins
    return [pins.load(file, Artifact) for file in pins.names()]


def test_the_manuals_line_runs_a_sweep_with_a_base_net_on_two_nodes(nodes, checkout, tracking):
    job = submit(nodes, checkout)
    assert job.wait() == 0, job.out + job.err
    assert "Recommended: trial" in job.out
    assert [row["state"] for row in searched(table("animals"))] == ["complete"] * 2
    assert [a.key[:4] for a in pinned("animals") if a.hardware.startswith("2 × ")] == ["base"]
    [parent], children = mlflow_runs(HOME, "animals")
    assert [run.info.status for run in (parent, *children)] == ["FINISHED"] * (1 + len(table("animals")))
    kept = Home.open(HOME).sweep_folder("animals")
    left = kept.system.get_file_info(fs.FileSelector(kept.path, recursive=True))
    assert [file.path for file in left if file.is_file and "/scratch/" in file.path] == []
    seen = [job.out, job.err, str(parent), str(children)]
    seen += [kept.read(name).decode() for name in ("ray.log", "sweep.json", "summary.json", "report.html")]
    for secret in (tracking.variables["MLFLOW_TRACKING_PASSWORD"], nodes.variables["AWS_SECRET_ACCESS_KEY"]):
        assert secret not in "".join(seen)


def test_the_manuals_line_runs_on_cifar_100_and_its_recommended_model_is_exported(
    nodes, checkout, real_data, tmp_path
):
    source = real_data / "cifar100"
    write_files(checkout, {"cifar.yaml": CIFAR.replace("SOURCE", json.dumps(str(source)))})
    job = submit(nodes, checkout, sweep="cifar.yaml")
    assert job.wait() == 0, job.out + job.err
    row = table("cifar")[int(re.search(r"Recommended: trial (\d+)", job.out)[1])]
    assert row["test_error"] < 70  # guessing gives 83%

    export = nodes.hdsweep("export", "cifar", "--home", HOME, "--out", tmp_path / "model")
    assert export.wait() == 0, export.err
    data = prepare(open_source(str(source), cache=None), range(6), per_class=150)
    answers = load(tmp_path / "model").probabilities(data["images"][data["test"]]).numpy().argmax(axis=1)
    assert 100 * (answers != data["labels"][data["test"]]).mean() == pytest.approx(row["test_error"], abs=0.5)


def test_the_manuals_line_runs_a_users_own_study(nodes, checkout):
    write_files(checkout, {name: examples.FILES[name] for name in ("ridge.py", "ridge.yaml")})
    job = submit(nodes, checkout, sweep="ridge.yaml")
    assert job.wait() == 0, job.out + job.err
    rows = table("ridge")
    assert [row["state"] for row in rows] == ["complete"] * 6
    assert [row["test_accuracy"] > 0.9 for row in rows if row["recommended"]] == [True]
    assert sum(stage.key.startswith("features-") for stage in pinned("ridge")) == 5
    assert len(mlflow_runs(HOME, "ridge")[1]) == 6
    assert b"Validation accuracy" in Home.open(HOME).sweep_folder("ridge").read("report.html")


def test_every_file_of_the_packages_is_uploaded(checkout):
    from ray._private.runtime_env.packaging import get_excludes_from_ignore_files

    [ignores] = get_excludes_from_ignore_files(checkout, include_gitignore=False)
    files = (
        path for package in ("hdcnn_core", "sweeps", "ray_jobs") for path in (checkout / package).rglob("*")
    )
    assert {path.suffix for path in files if ignores(path)} <= {".pyc", ".typed"}


def test_the_cluster_wants_its_token(nodes, checkout):
    job = submit(nodes, checkout, RAY_AUTH_TOKEN="another")
    assert job.wait() != 0
    assert re.search("(?i)authentication|forbidden", job.out + job.err)


def test_a_home_in_the_jobs_folder_is_refused_and_the_job_fails(nodes, checkout):
    job = submit(nodes, checkout, home="results")
    assert job.wait() == 1
    assert re.search("hdsweep: --home: .* would vanish", job.out)


@pytest.mark.parametrize(
    ("override", "variables", "message"),
    [
        ("resources.fine.workers=3", {}, "resources.fine: there is no room for 3 workers"),
        ("seed=0", {"MLFLOW_TRACKING_PASSWORD": "mistaken"}, "MLFLOW_TRACKING_URI: .* does not answer"),
        ("seed=0", {"MLFLOW_TRACKING_URI": "http://me:mistaken@127.0.0.1:9"}, "http://127.0.0.1:9 does not"),
    ],
)
def test_what_the_sweep_needs_is_checked_before_its_first_trial(nodes, override, variables, message):
    command = nodes.hdsweep("run", "quickstart", override, "--home", HOME, **variables)
    assert command.wait() == 2, command.err
    assert re.search(message, command.err)
    assert "mistaken" not in command.err + Home.open(HOME).sweep_folder("quickstart").read("ray.log").decode()


def test_a_node_that_cannot_see_the_home_is_named(nodes):
    blind = nodes.add(AWS_SECRET_ACCESS_KEY="another")
    command = nodes.hdsweep("run", "quickstart", "--home", HOME)
    assert command.wait() == 2, command.err
    nodes.kill(blind)
    assert len(re.findall(r"hdsweep: node 127.0.0.1 \(\w+\) cannot work", command.err)) == 1


def test_a_stopped_job_a_dead_node_and_a_tracking_outage_change_no_bit(nodes, checkout, tracking, tmp_path):
    home = Home.open(HOME)
    store = home.store("long")

    def checkpoint():
        return [store.checkpoints.read(name)[-32:] for name in store.checkpoints.names()]

    (pause := Path(nodes.variables["PAUSE_FILE"])).touch()
    job = submit(nodes, checkout, sweep="long.yaml")
    job.until(lambda: home.sweep_folder("long").size("sweep.json"))
    rival = nodes.hdsweep("run", "long.yaml", "--home", HOME, cwd=checkout, XDG_CACHE_HOME=str(tmp_path))
    assert (rival.wait(), "already running" in rival.err) == (2, True), rival.err
    job.until(checkpoint)
    assert nodes.ray("job", "stop", re.search(r"raysubmit_\w+", job.out)[0]).wait() == 0
    job.wait()
    [parent], _ = mlflow_runs(HOME, "long")
    assert parent.info.status == "KILLED"
    assert eventually(lambda: not working(nodes), 60)

    stopped_at = checkpoint()
    job = submit(nodes, checkout, sweep="long.yaml")
    job.until(lambda: checkpoint() != stopped_at)
    tracking.stop()
    assert not any(name.startswith("base") for name in store.pins.names())
    [raylet] = working(nodes)
    nodes.kill(raylet)
    pause.unlink()
    job.until(lambda: (home.sweep_folder("long") / "trials").names())
    tracking.start()
    assert job.wait() == 0 or submit(nodes, checkout, sweep="long.yaml").wait() == 0, job.out

    with pytest.MonkeyPatch.context() as patch, threads(1):
        patch.delenv("MLFLOW_TRACKING_URI")
        patch.chdir(checkout)
        patch.syspath_prepend(checkout)
        calm = run_inline(load_sweep(checkout / "long.yaml"), tmp_path / "calm", compute=Compute.best())
    assert {(a.key, a.digest) for a in pinned("long")} == {
        (a.key, a.digest) for a in manifests(tmp_path / "calm", "*")
    }
    assert [row["val_error"] for row in table("long")] == [row["val_error"] for row in calm.trials]
    parents, children = mlflow_runs(HOME, "long")
    assert [run.info.status for run in parents + children] == ["FINISHED"] * (1 + len(calm.trials))
    assert {run.info.run_id for run in children} == {row["mlflow_run_id"] for row in table("long")}


def working(nodes):
    """The raylets that have a Train worker."""

    def works(process):
        try:
            return process.cmdline()[0].startswith("ray::RayTrainWorker")
        except psutil.Error, IndexError:
            return False

    return [raylet for raylet in nodes.raylets if any(map(works, descendants(psutil.Process(raylet))))]
