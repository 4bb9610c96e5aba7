import base64
import json
import os
import subprocess
import sys
import urllib.error
import urllib.request
from pathlib import Path

import psutil
import pytest

from hdcnn_core.deploy import predict
from sweeps.tracking.models import IDENTITY, MODEL_URI, log_model
from sweeps.tracking.store import artifact_root, open_client, tracking_uri
from tests.ray_jobs.process import eventually
from tests.servers import free_ports, listening
from tests.sweeps.deploy.digits import QUICK
from tests.sweeps.inline import mlflow_runs, run_inline, small

pytestmark = pytest.mark.slow


class Logged:
    """An experiment of its own, so that it holds only what a test logs."""

    def __init__(self, stored, name):
        self.stored, self.client = stored, open_client(stored.home)
        self.experiment = self.client.create_experiment(name, f"{artifact_root(stored.home)}/{name}")
        self.folder = stored.home.path / "mlartifacts" / name
        self.runs = {}

    def log(self, kind):
        if kind not in self.runs:
            self.runs[kind] = self.client.create_run(self.experiment).info.run_id
        [trial] = [trial for trial in self.stored.trials if trial.record.variant == kind]
        return log_model(self.client, self.runs[kind], self.stored, trial)

    def models(self):
        return self.client.search_logged_models([self.experiment])

    def files(self, pattern="*"):
        found = (path for path in self.folder.rglob(pattern) if path.is_file())
        return {path: (path.stat().st_ino, path.stat().st_mtime_ns) for path in found}


def test_a_model_is_logged_once_and_so_is_each_file_of_weights(swept, request):
    logged = Logged(swept.stored, request.node.name)
    uri, before = logged.log(None), logged.files()
    assert (logged.log(None), logged.files()) == (uri, before)
    [model], run = logged.models(), logged.client.get_run(logged.runs[None])
    assert [output.model_id for output in run.outputs.model_outputs] == [model.model_id]
    assert {metric.key: metric.value for metric in model.metrics}["test_error"] == swept.rows[None][
        "test_error"
    ]
    assert not [path for path in before if path.suffix in (".pkl", ".pyc")]

    logged.runs.clear()  # another trial's run, which comes to the same model
    assert (logged.log(None), logged.files()) == (uri, before)

    weights = logged.files("*.safetensors")
    assert len({uri, logged.log("sure"), logged.log("base")}) == 3  # another gate, and the base net alone
    assert len(logged.files("*.safetensors")) == 2 * len(weights) + 1
    assert set(logged.files("*.safetensors").values()) == set(weights.values())


def test_an_upload_that_was_cut_off_is_made_again(swept, request):
    logged = Logged(swept.stored, request.node.name)
    logged.log("base")
    [first] = logged.models()
    logged.client.delete_logged_model(first.model_id)
    logged.client.create_logged_model(logged.experiment, tags={IDENTITY: first.tags[IDENTITY]})
    uri = logged.log("base")
    assert [(model.model_uri, model.status) for model in logged.models()] == [(uri, "READY")]


def test_a_run_logs_its_finalists_and_no_other_trial(tmp_path):
    results = run_inline(
        small(**QUICK, space={"gating.beta": [1, 2, None]}, controls="base"), tmp_path, tracked=True
    )
    _, children = mlflow_runs(tmp_path)
    with_model = {run.info.run_id for run in children if MODEL_URI in run.data.tags}
    assert with_model == {row["mlflow_run_id"] for row in results.trials if row["finalist"]}
    assert (len(with_model), len(children)) == (2, 4)


def test_logging_needs_no_torch_and_touches_no_global_state(tmp_path):
    row = run_inline(small(**QUICK), tmp_path / "home", tracked=True).best
    script = f"""
import sys
from sweeps.engine.home import Home
from sweeps.results.stored import StoredSweep
from sweeps.tracking.models import log_model
from sweeps.tracking.store import open_client
stored = StoredSweep.open(Home.open("home"), "small")
client = open_client(stored.home)
for model in client.search_logged_models(["1"]):
    client.delete_logged_model(model.model_id)
print(log_model(client, {row["mlflow_run_id"]!r}, stored, stored.trials[0]))
[model] = client.search_logged_models(["1"])
assert "test_error" in [metric.key for metric in model.metrics]
assert len(client.get_metric_history(model.source_run_id, "test_error")) == 1
import mlflow
assert "torch" not in sys.modules and not mlflow.active_run() and not mlflow.is_tracking_uri_set()
"""
    done = subprocess.run([sys.executable, "-c", script], cwd=tmp_path, capture_output=True, text=True)
    assert (done.stdout[:10], done.stderr) == ("models:/m-", "")


@pytest.fixture
def served(swept, tmp_path, monkeypatch):
    """The address of `mlflow models serve` for a registered finalist."""
    monkeypatch.setenv("MLFLOW_TRACKING_URI", tracking_uri(swept.stored.home))  # the registry reads it
    monkeypatch.setenv("PATH", str(Path(sys.executable).parent), prepend=os.pathsep)
    logged = Logged(swept.stored, "served")
    logged.client.create_registered_model("digits")
    logged.client.create_model_version("digits", logged.log(None))
    [port] = free_ports(1)
    command = [
        "mlflow",
        "models",
        "serve",
        "-m",
        "models:/digits/1",
        "--env-manager",
        "local",
        "-p",
        str(port),
    ]
    server = psutil.Popen(command, cwd=tmp_path)

    try:
        assert eventually(lambda: server.poll() is not None or listening(port), 180, pause=0.2)
        yield f"http://127.0.0.1:{port}/invocations"
    finally:
        for process in (processes := [*server.children(recursive=True), server]):
            process.terminate()
        psutil.wait_procs(processes, timeout=10)


def test_a_registered_finalist_answers_through_mlflow_models_serve(swept, exported, served):
    def ask(*files, form="dataframe_records"):
        body = {form: [{"image": base64.b64encode(file).decode()} for file in files]}
        request = urllib.request.Request(
            served, json.dumps(body).encode(), {"Content-Type": "application/json"}
        )
        with urllib.request.build_opener(urllib.request.ProxyHandler({})).open(request, timeout=60) as answer:
            return json.load(answer)["predictions"]

    expected = list(predict(exported, swept.test_images))
    assert ask(*(Path(path).read_bytes() for path, _, _ in expected)) == [
        {"label": label, "probability": pytest.approx(probability, abs=1e-4)}
        for _, label, probability in expected
    ]
    [alone] = ask(Path(expected[0].path).read_bytes(), form="instances")
    assert alone["label"] == expected[0].label
    with pytest.raises(urllib.error.HTTPError, match="400") as refusal:
        ask(Path(expected[0].path).read_bytes(), b"no image")
    assert "row 1 holds no readable image" in refusal.value.read().decode()
