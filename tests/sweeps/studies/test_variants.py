"""Variants and controls."""

import pytest
from safetensors.torch import load_file

from sweeps.stages.compress import CompressStage
from tests.sweeps.inline import built, manifests, mlflow_runs, run_inline, small

pytestmark = pytest.mark.slow

CONTROLS = ["base", "double_width", "ensemble", "equal_compute", "int8"]
SPACE = {"hierarchy.K": [2, 3]}


def named(results):
    return {row["variant"]: row for row in results.trials if row["variant"]}


def test_each_control_is_what_it_says_and_is_tested_and_timed(tmp_path):
    sweep = small(space=SPACE, controls=CONTROLS, finetune={"iterations": 3}, pq={"s": 4, "k": 4})
    results = run_inline(sweep, tmp_path, tracked=True)
    best, rows = results.best, named(results)
    base = rows["base"]
    assert (base["val_error"], base["hierarchy.K"], base["components_run"]) == (
        best["base_val_error"],
        None,
        0,
    )
    assert rows["double_width"]["params"] == pytest.approx(4 * base["params"], rel=0.03)
    for cost in ("params", "flops", "train_flops"):
        assert rows["ensemble"][cost] == 2 * base[cost]
    assert rows["equal_compute"]["flops"] == base["flops"]
    assert rows["equal_compute"]["train_flops"] == pytest.approx(best["train_flops"], rel=0.02)
    assert sum(net.spec["held_out"] for net in manifests(tmp_path, "base")) == 1
    int8 = rows["int8"]
    assert (int8["hierarchy.K"], int8["train_flops"]) == (best["hierarchy.K"], best["train_flops"])
    components = (int8["model_bytes"] - base["model_bytes"]) / (int8["params"] - base["params"])
    assert components == pytest.approx(1.1, abs=0.1)
    for row in [best, *rows.values()]:
        assert row["test_error"] is not None
        assert row["latency_ms"] > 0
        assert "CPU" in row["timed_on"]
        assert row["peak_memory_bytes"] > row["model_bytes"]

    again = run_inline(sweep, tmp_path, tracked=True)
    assert (again.trials, built(again)) == (results.trials, {})
    assert sorted(run.data.tags.get("variant", "") for run in mlflow_runs(tmp_path)[1]) == ["", "", *CONTROLS]


def test_training_operations_add_up(tmp_path):
    sweep = small(
        hierarchy={"K": 1}, base={"iterations": 5, "batch_size": 8}, fine={"iterations": 3, "batch_size": 4}
    )
    shared, rear = 2 * 64 * 9 * (3 * 16 + 16 * 32), 2 * 9 * (16 * 32 * 64 + 4 * 64 * 64) + 2 * 64 * 10
    expected = 40 * 3 * (shared + rear) + 12 * (shared + 3 * rear)
    assert run_inline(sweep, tmp_path).best["train_flops"] == expected


def test_an_average_is_of_probabilities_of_nets_with_different_seeds(tmp_path):
    best = run_inline(small(ensemble=3), tmp_path).best
    assert sorted(net.spec["seed"] for net in manifests(tmp_path, "base")) == [0, 1, 2]
    files = tmp_path / "store" / "files"
    scores = [score for score in manifests(tmp_path, "score") if score.spec["keep"]]
    data = load_file(files / scores[0].inputs["data"])
    total = sum(load_file(files / score.digest)["probabilities"] for score in scores)
    wrong = total.argmax(1) != data["labels"][data["validation"]]
    assert best["val_error"] == pytest.approx(100 * wrong.float().mean())


def test_a_variant_can_win_and_a_control_cannot(tmp_path):
    fields = {"base": {"iterations": 2}, "fine": {"iterations": 1}, "search": {"objectives": ["flops"]}}
    variants = {"gated": {"gating.beta": 0.1}, "impossible": {"model.shared": 9}}
    results = run_inline(small(space=SPACE, variants=variants, controls=["base", "int8"], **fields), tmp_path)
    rows = named(results)
    assert results.best is rows["gated"]
    assert rows["base"]["flops"] < rows["gated"]["flops"] < rows["int8"]["flops"]
    assert not rows["base"]["pareto"]
    assert (rows["impossible"]["state"], rows["impossible"]["finalist"]) == ("infeasible", False)
    searched = [row for row in results.trials if not row["variant"]]
    assert [row["test_error"] is not None for row in searched].count(True) == 1


def test_a_variant_may_meet_a_constraint_that_the_search_does_not(tmp_path):
    fields = {
        "variants": {"small": {"pq": {"s": 4, "k": 4}}},
        "search": {"constraints": {"model_bytes": 5e5}},
    }
    assert run_inline(small(**fields), tmp_path).best["variant"] == "small"


def test_they_follow_the_best_point_when_it_changes(tmp_path):
    def run(*values):
        fields = {
            "variants": {"flip": {"score.views": 2}},
            "controls": ["int8"],
            "search": {"objectives": ["params"]},
        }
        return run_inline(small(space={"model.shared": list(values)}, **fields), tmp_path)

    first = run(1)
    assert [named(run(1, 2))[name]["model.shared"] for name in ("flip", "int8")] == [2, 2]
    assert run(1).trials == first.trials


def test_a_failed_control_is_tried_once_a_run(tmp_path, monkeypatch):
    with monkeypatch.context() as patch:
        patch.setattr(CompressStage, "build", lambda spec, inputs: 1 / 0)
        failed = named(run_inline(small(controls=["int8"]), tmp_path, tracked=True))["int8"]
    repaired = named(run_inline(small(controls=["int8"]), tmp_path, tracked=True))["int8"]
    assert (failed["state"], repaired["state"]) == ("failed", "complete")
    assert (failed["trial"], failed["mlflow_run_id"]) == (repaired["trial"], repaired["mlflow_run_id"])
