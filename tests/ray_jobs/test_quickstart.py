import re
import shutil

import psutil
import pytest

from sweeps.engine.home import Home
from sweeps.engine.store import Artifact
from sweeps.tracking.store import open_client
from sweeps.version import source_version
from tests.ray_jobs.process import searched, stored

pytestmark = pytest.mark.slow

LOOPBACK = {"127.0.0.1", "::1", "::ffff:127.0.0.1"}
KNOBS = ("hierarchy.K", "hierarchy.gamma", "pq", "gating.beta")


def test_it_tries_every_point_and_finds_a_good_model(quickstart):
    rows, summary, _ = stored(quickstart.folder, "quickstart")
    assert [(row["trial"], row["state"]) for row in searched(rows)] == [(n, "complete") for n in range(24)]
    assert len({tuple(row[knob] for knob in KNOBS) for row in searched(rows)}) == 24
    best, recommended = rows[summary["best_trial"]], rows[summary["recommended_trial"]]
    assert best["val_error"] == min(row["val_error"] for row in searched(rows)) < 3
    assert recommended["val_error"] <= best["val_error"] + 2
    assert recommended["flops"] <= best["flops"]
    tested = {row["trial"] for row in rows if row["test_error"] is not None}
    assert tested == {best["trial"], recommended["trial"]}


def test_each_distinct_stage_is_built_once_on_ray_train_workers(quickstart):
    rows, summary, built = stored(quickstart.folder, "quickstart")
    manifests = (quickstart.folder / "home" / "store" / "manifests").iterdir()
    artifacts = [Artifact.model_validate_json(path.read_text()) for path in manifests]
    groups = {tuple(group) for artifact in artifacts for group in artifact.result.get("groups", ())}
    assert sum(built.values()) == len(artifacts)
    assert (built["base"], built["hierarchy"], summary["stages"]["base"]["reused"]) == (1, 4, len(rows) - 1)
    assert built["fine"] == built["compress"] == sum(len(group) > 1 for group in groups)
    titles = " ".join(quickstart.titles)
    assert "RayTrainWorker" in titles
    assert "TrialDriver" in titles or "ResourceTrainable" in titles


@pytest.mark.skipif(not psutil.LINUX, reason="reads /proc")
def test_of_rays_processes_only_the_train_workers_load_torch(quickstart):
    def actors(titles):
        return {found[1] for title in titles if (found := re.match(r"ray::(\w+)", title))} - {"IDLE"}

    assert {"CoordinatorActor", "TrainController"} <= actors(quickstart.titles)
    assert actors(quickstart.with_torch) == {"RayTrainWorker"}


def test_it_stays_on_loopback_and_leaves_no_process(quickstart):
    assert quickstart.calls == {"local"}
    assert quickstart.addresses
    assert quickstart.addresses <= LOOPBACK
    assert quickstart.until(lambda: not quickstart.survivors(), seconds=20)


def test_the_terminal_has_progress_and_results_and_the_log_has_rays_chatter(quickstart):
    _, summary, _ = stored(quickstart.folder, "quickstart")
    folder = quickstart.folder / "home" / "sweeps" / "quickstart"
    assert re.search(r"trials \d+/24, .* left", quickstart.err)
    assert f"Recommended: trial {summary['recommended_trial']} (" in quickstart.out
    assert str(folder) in quickstart.out
    assert "Started a local Ray instance" in (folder / "ray.log").read_text()
    assert not re.search("INFO|WARN|Warning|pid=", quickstart.out + quickstart.err)


def test_mlflow_has_a_parent_and_a_child_a_trial(quickstart):
    rows, summary, _ = stored(quickstart.folder, "quickstart")
    client = open_client(Home.open(quickstart.folder / "home"))
    parent = client.get_run(summary["mlflow_run_id"])
    statuses = [run.info.status for run in client.search_runs([parent.info.experiment_id])]
    assert statuses == ["FINISHED"] * (1 + len(rows))
    assert {file.path for file in client.list_artifacts(parent.info.run_id)} == {
        "report.html",
        "summary.json",
        "trials.parquet",
    }
    assert len(client.search_runs([parent.info.experiment_id], "metrics.`swept.gating.beta` > 2")) == 8
    for row in searched(rows):
        run = client.get_run(row["mlflow_run_id"]).data
        assert run.tags["mlflow.parentRunId"] == parent.info.run_id
        assert (run.params["hierarchy.K"], run.params["pq"]) == (str(row["hierarchy.K"]), row["pq"] or "null")
        for metric in ("val_error", "base_val_error", "flops", "model_bytes", "components_run", "test_error"):
            assert run.metrics.get(metric) == row[metric]
        assert (run.metrics["swept.hierarchy.K"], bool(run.tags["hardware"])) == (row["hierarchy.K"], True)
        assert (run.tags["source.version"], "hdsweep.model" in run.tags) == (
            source_version(),
            row["finalist"],
        )
        [used] = client.get_run(row["mlflow_run_id"]).inputs.dataset_inputs
        assert (used.dataset.name, used.dataset.digest) == ("digits", run.tags["data.digest"][:32])
        for curve, epochs in [("base.train_loss", 12), ("base.val_error", 12), ("fine.train_loss", 4)]:
            history = client.get_metric_history(row["mlflow_run_id"], curve)
            assert sorted(metric.step for metric in history) == list(range(1, epochs + 1))


@pytest.fixture
def extend(quickstart, hdsweep, tmp_path):
    """Runs the quickstart again, with overrides, on a copy of its home."""
    shutil.copytree(quickstart.folder / "home", tmp_path / "home")

    def extend(*overrides):
        command = hdsweep("run", "quickstart", *overrides).watched()
        assert command.wait() == 0, command.err
        rows, _, built = stored(tmp_path, "quickstart")
        return command, searched(rows), built

    return extend


def test_running_it_again_builds_nothing_and_starts_no_ray(extend):
    command, rows, built = extend()
    assert (len(rows), built) == (24, {})
    assert not any("raylet" in title for title in command.titles)


def test_another_beta_trains_nothing(extend):
    _, rows, built = extend("space.gating.beta=[1, 2, 4, null]")
    assert len(rows) == 32
    assert built.keys() - {"test", "timing"} == {"score"}


def test_another_K_trains_only_its_components(extend, tmp_path):
    def manifests(stage):
        paths = (tmp_path / "home" / "store" / "manifests").glob(f"{stage}-*")
        return [Artifact.model_validate_json(path.read_text()) for path in paths]

    before = {tuple(artifact.spec["classes"]) for artifact in manifests("fine")}
    _, rows, built = extend("space.hierarchy.K=[2, 3, 4]")
    groups = {
        tuple(g) for a in manifests("hierarchy") if a.spec["K"] == 4 for g in a.result["groups"] if len(g) > 1
    }
    assert (len(rows), built["hierarchy"]) == (36, 2)
    assert built["fine"] == len(groups - before) > 0
    assert "base" not in built
