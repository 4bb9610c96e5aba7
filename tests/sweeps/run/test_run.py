"""Whole sweeps, with real stages and a real MLflow store."""

import json
import re
import shutil
from dataclasses import replace
from unittest.mock import patch

import pyarrow.parquet as pq
import pytest

from hdcnn_core.errors import InputError
from sweeps.engine.home import Home
from sweeps.results.stored import StoredSweep
from sweeps.results.table import Results
from sweeps.stages.base import BaseStage
from sweeps.stages.compress import CompressStage
from sweeps.tracking.tracker import Tracker
from tests.samples import class_folders, pictures, write_data_set, write_files, write_parquet
from tests.sweeps.inline import built, manifests, mlflow_runs, run_inline, searched, small, states

pytestmark = pytest.mark.slow

SPACE = {"hierarchy.K": [2, 3], "gating.beta": [1, None]}


def scores(results):
    return [
        {k: v for k, v in row.items() if k not in ("mlflow_run_id", "latency_ms", "base_latency_ms")}
        for row in results.trials
    ]


def test_an_interrupted_sweep_ends_as_an_undisturbed_one(tmp_path):
    whole = run_inline(small(space=SPACE), tmp_path / "whole")
    assert len(run_inline(small(space=SPACE), tmp_path / "cut", stop_after=2).trials) == 2
    resumed = run_inline(small(space=SPACE), tmp_path / "cut")
    assert scores(resumed) == scores(whole)
    assert "base" not in built(resumed)


def test_sweeps_share_stages_and_gammas_with_equal_groups_share_components(tmp_path):
    run_inline(small(), tmp_path)
    other = run_inline(small(name="other", space={"hierarchy.gamma": [0.01, 0.02]}), tmp_path)
    assert built(other) == {"hierarchy": 2}


def test_costs_follow_gating_and_compression(tmp_path):
    space = {"gating.beta": [0.01, None], "pq": [None, {"s": 4, "k": 4}], "score.views": [1, 10]}
    results = run_inline(small(space=space), tmp_path)
    row = {(r["gating.beta"], bool(r["pq"]), r["score.views"]): r for r in searched(results)}
    shared = 2 * 64 * 9 * (3 * 16 + 16 * 32)
    rear = 2 * 9 * (16 * 32 * 64 + 4 * 64 * 64)
    assert row[None, False, 1]["flops"] == shared + 3 * rear + 2 * 64 * 20
    assert row[None, False, 10]["flops"] == 5 * row[None, False, 1]["flops"]  # digits are not mirrored
    assert row[0.01, False, 1]["flops"] == pytest.approx(shared + 2 * rear, rel=0.01)
    assert [row[beta, False, 1]["components_run"] for beta in (0.01, None)] == [1, 2]
    matrices = [(64, 32 * 9), (64, 64 * 9)]
    saved = 2 * sum(4 * m * n - (4 * 4 * n + m * n // 4 + 4) for m, n in matrices)
    assert row[None, False, 1]["model_bytes"] - row[None, True, 1]["model_bytes"] == saved


def test_groups_of_one_class_train_nothing_and_equal_the_base_net(tmp_path):
    results = run_inline(small(hierarchy={"K": 10}, pq={"s": 2, "k": 4}), tmp_path)
    assert not {"fine", "compress"} & built(results).keys()
    best = results.best
    assert (best["val_error"], best["test_error"]) == (best["base_val_error"], best["base_test_error"])
    assert best["components_run"] == 0


def test_the_test_split_decides_nothing_and_is_scored_for_finalists_only(tmp_path):
    def run(name, shift):
        folder = write_data_set(tmp_path / name, train=60)
        encoded, labels = pictures(5, seed=1 + shift)
        write_parquet(folder / "test.parquet", encoded, [(label + shift) % 4 for label in labels])
        sweep = small(
            data={"source": str(folder)},
            base={"epochs": 6, "batch_size": 16},
            space=SPACE,
            search={"finalists": 2},
        )
        return run_inline(sweep, tmp_path / "home")

    right, wrong = run("right", 0), run("wrong", 1)
    assert right.best["test_error"] < 20 < 80 < wrong.best["test_error"]
    for one, other in zip(right.trials, wrong.trials, strict=True):
        assert [one[name] for name in ("val_error", "flops", "finalist", "recommended")] == [
            other[name] for name in ("val_error", "flops", "finalist", "recommended")
        ]
        assert (
            (one["test_error"] is not None)
            == one["finalist"]
            == (one["trial"] in right.ranking[:2] or one["recommended"])
        )


def test_constraints_choose_the_winner_and_the_front(tmp_path):
    space = {"pq": [None, {"s": 16, "k": 2}], "gating.beta": [1, None]}

    def run(limit):
        search = {"objectives": ["val_error", "flops"], "constraints": {"model_bytes": limit}}
        return run_inline(small(space=space, search=search), tmp_path, reported=True)

    assert run(1e9).best["pq"] is None
    limited = run(4e5)
    assert limited.best["pq"] == {"s": 16, "k": 2}
    assert [row["finalist"] for row in searched(limited)] == [
        row is limited.best for row in searched(limited)
    ]
    allowed = [(row["val_error"], row["flops"]) for row in limited.trials if row["pq"]]
    for row in limited.trials:
        mine = (row["val_error"], row["flops"])
        beaten = any(other != mine and other[0] <= mine[0] and other[1] <= mine[1] for other in allowed)
        assert row["pareto"] == (bool(row["pq"]) and not beaten)
    impossible = run(1)
    assert json.loads((impossible.folder / "summary.json").read_text())["best_trial"] is None


def test_a_K_is_refused_if_no_data_set_has_that_many_classes(tmp_path):
    results = run_inline(small(space={"data.classes": [3, 6], "hierarchy.K": [2, 5]}), tmp_path)
    assert [(r["data.classes"], r["hierarchy.K"]) for r in results.trials if r["state"] == "infeasible"] == [
        (3, 5)
    ]
    with pytest.raises(InputError, match=r"hierarchy\.K: 7 is above the 6 classes"):
        run_inline(small(space={"data.classes": [3, 6], "hierarchy.K": [2, 7]}), tmp_path)


def test_other_settings_are_kept_apart_and_come_back(tmp_path):
    first = run_inline(small(gating={"beta": 1}), tmp_path, tracked=True)
    changed = run_inline(small(gating={"beta": 1}, seed=1), tmp_path, tracked=True)
    assert [row["trial"] for row in searched(changed)] == [len(first.trials)]
    assert changed.mlflow_run_id != first.mlflow_run_id
    assert run_inline(small(gating={"beta": 1}), tmp_path, tracked=True).trials == first.trials
    earlier = len(first.trials) + len(changed.trials)
    widened = run_inline(small(space={"gating.beta": [1, 2]}), tmp_path, tracked=True)
    assert [(row["trial"], row["gating.beta"]) for row in searched(widened)] == [(0, 1), (earlier, 2)]
    assert widened.mlflow_run_id == first.mlflow_run_id
    assert list(map(len, mlflow_runs(tmp_path))) == [2, earlier + 1]


def test_moved_data_keeps_its_trials_and_changed_data_does_not(tmp_path):
    def run(folder):
        return run_inline(small(data={"source": str(folder)}), tmp_path / "home")

    first = run(write_data_set(tmp_path / "here", train=10))
    moved = run(shutil.move(tmp_path / "here", tmp_path / "there"))
    assert (moved.trials, built(moved), moved.problems) == (first.trials, {}, [])
    changed = run(write_data_set(tmp_path / "there", train=11))
    assert [row["trial"] for row in searched(changed)] == [len(first.trials)]
    assert built(changed)["base"] == 1


def test_a_failed_trial_has_its_cause_and_is_the_only_one_retried(tmp_path, monkeypatch):
    def out_of_memory(spec, inputs):
        raise MemoryError("no room")

    sweep = small(space={"pq": [None, {"s": 2, "k": 4}]})
    with monkeypatch.context() as patch:
        patch.setattr(CompressStage, "build", out_of_memory)
        first = run_inline(sweep, tmp_path, tracked=True)
    assert {row["cause"] for row in first.trials} == {None, "compress: MemoryError: no room"}
    second = run_inline(sweep, tmp_path, tracked=True)
    assert states(second) == {"complete": 2}
    assert built(second)["score"] == 1
    ids = [[row["mlflow_run_id"] for row in searched(results)] for results in (first, second)]
    assert ids[0] == ids[1]
    assert [run.info.status for run in mlflow_runs(tmp_path)[1]] == ["FINISHED"] * len(first.trials)


def test_a_tracking_outage_loses_nothing(tmp_path, monkeypatch):
    home = tmp_path / "a home, 100% é?#"
    (home / "mlflow.db").parent.mkdir()
    with monkeypatch.context() as patch:
        patch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
        patch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
        first = run_inline(small(space=SPACE), home, tracked=True)
    assert states(first) == {"complete": 4}
    assert "MLflow was not updated" in first.problems[0]
    second = run_inline(small(space=SPACE), home, tracked=True)
    assert (built(second), second.problems) == ({}, [])
    ids = pq.read_table(second.folder / "trials.parquet")["mlflow_run_id"].to_pylist()
    assert sorted(ids) == sorted(run.info.run_id for run in mlflow_runs(home)[1])
    assert [path.name for path in tmp_path.iterdir()] == [home.name]
    assert (home / "mlflow.db").exists()
    assert list((home / "mlartifacts").rglob("trials.parquet"))


def test_a_pruned_trial_that_was_half_logged_is_not_taken_for_logged(tmp_path):
    """Its status is also that which the next driver gives to any run that it finds left open."""
    run_inline(sweep := small(), tmp_path / "first", tracked=True)
    [trial] = StoredSweep.open(Home.open(tmp_path / "first"), "small").records.trials.values()
    trial.record.outcome.state, home = "pruned", Home.open(tmp_path / "second")
    cut_off = Tracker(home, sweep, [], [])
    with patch.object(cut_off, "_log", side_effect=KeyboardInterrupt), pytest.raises(KeyboardInterrupt):
        cut_off.log_trial(trial)
    Tracker(home, sweep, [], [trial])
    Tracker(home, sweep, [], [trial]).log_trial(trial)
    [run] = mlflow_runs(tmp_path / "second")[1]
    assert (run.info.status, run.data.metrics["val_error"]) == (
        "KILLED",
        trial.record.outcome.metrics["val_error"],
    )


def test_a_finalist_whose_stages_were_rebuilt_differently_is_validated_again(tmp_path, monkeypatch):
    [before] = run_inline(small(), tmp_path, stop_after=1).trials
    shutil.rmtree(tmp_path / "store" / "files")

    def unrepeatable(stage, context, build=BaseStage.build):
        return build(stage.model_copy(update={"training": replace(stage.training, iterations=1)}), context)

    monkeypatch.setattr(BaseStage, "build", unrepeatable)
    [after] = searched(run_inline(small(), tmp_path))
    assert before["base_val_error"] < 30 < min(after["base_val_error"], after["base_test_error"])


def test_a_moved_home_leaves_its_old_place_alone(tmp_path):
    first = run_inline(small(), tmp_path / "old")
    moved = run_inline(small(), shutil.move(tmp_path / "old", tmp_path / "new"))
    assert (moved.trials, moved.problems) == (first.trials, [])
    assert not (tmp_path / "old").exists()


def test_two_points_with_the_same_settings_are_each_tried_once(tmp_path):
    sweep = small(space={"gating": [{}, {"beta": None}]})
    for _ in range(2):
        assert [row["trial"] for row in searched(run_inline(sweep, tmp_path))] == [0, 1]


def test_a_folder_is_decoded_once_and_a_class_that_held_out_lacks_still_gets_a_group(tmp_path):
    files = class_folders(train=24)
    slides = {name: 0 if "dog" in name else int(re.search(r"\d+", name)[0]) // 16 for name in files}
    folder = write_files(tmp_path / "a", {n.replace(".png", f"-s{slides[n]}.png"): files[n] for n in files})
    data = {"source": str(folder), "group": r"-s\d+"}
    first = run_inline(small(data=data, hierarchy={"K": 2, "gamma": 2}), tmp_path / "home")
    [hierarchy] = manifests(tmp_path / "home", "hierarchy")
    assert states(first) == {"complete": 1}
    assert sorted(label for group in hierarchy.result["disjoint"] for label in group) == [0, 1, 2, 3]
    for again in (folder, shutil.copytree(folder, tmp_path / "copy")):
        sweep = small(data=data | {"source": str(again)}, hierarchy={"K": 2, "gamma": 2})
        results = run_inline(sweep, tmp_path / "home")
        assert (results.trials, built(results)) == (first.trials, {})


def test_the_table_names_the_runs_of_an_mlflow_that_comes_back_at_the_last_moment(tmp_path, monkeypatch):
    monkeypatch.setenv("MLFLOW_TRACKING_URI", "http://127.0.0.1:9")
    monkeypatch.setenv("MLFLOW_HTTP_REQUEST_MAX_RETRIES", "0")
    write = Results.write

    def write_and_end_the_outage(results, folder):
        write(results, folder)
        monkeypatch.delenv("MLFLOW_TRACKING_URI", raising=False)

    monkeypatch.setattr(Results, "write", write_and_end_the_outage)
    results = run_inline(small(space={"gating.beta": [1, None]}), tmp_path, tracked=True)
    [parent], children = mlflow_runs(tmp_path)
    assert (results.problems, results.mlflow_run_id) == ([], parent.info.run_id)
    for table in (results.folder / "trials.parquet", next(tmp_path.glob("mlartifacts/**/trials.parquet"))):
        assert set(pq.read_table(table)["mlflow_run_id"].to_pylist()) == {run.info.run_id for run in children}
