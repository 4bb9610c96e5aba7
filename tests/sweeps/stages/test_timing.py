"""Finalists are timed in turn, in one stage."""

import itertools
from types import SimpleNamespace

import pytest

from hdcnn_core.inference import costs
from sweeps.stages.timing import TimingStage
from tests.sweeps.inline import built, manifests, run_inline, small

FLAT = {"hierarchy": None, "base": {"iterations": 2}, "search": {"finalists": 9}}


def test_a_machine_that_slows_down_slows_all_finalists_alike(tmp_path, monkeypatch):
    """Each reading of this clock comes later than the one before, by a step that keeps growing."""
    clock = itertools.accumulate(itertools.count(1))
    monkeypatch.setattr(costs, "time", SimpleNamespace(perf_counter=lambda: next(clock)))
    run_inline(small(**FLAT, space={"seed": [0]}), tmp_path)
    results = run_inline(small(**FLAT, space={"seed": [0, 1, 2], "data.per_class": [40, 41]}), tmp_path)
    latencies = [row["latency_ms"] for row in results.trials]
    assert len(latencies) == 6
    assert max(latencies) < 1.4 * min(latencies)
    assert built(results)["timing"] == 1


def test_a_base_net_has_one_latency_wherever_it_is_shown(tmp_path):
    results = run_inline(small(controls=["base", "int8"], finetune={"iterations": 1}), tmp_path)
    [base] = (row for row in results.trials if row["variant"] == "base")
    assert {row["base_latency_ms"] for row in results.trials} == {base["latency_ms"]}
    [timing] = manifests(tmp_path, "timing")
    assert len(timing.spec["models"]) == 3


def test_a_failed_timing_costs_no_test_error_and_is_tried_again(tmp_path):
    with pytest.MonkeyPatch.context() as patch:
        patch.setattr(TimingStage, "build", lambda spec, inputs: 1 / 0)
        failed = run_inline(small(**FLAT), tmp_path)
    assert failed.problems == ["finalist 0 was not timed: timing: ZeroDivisionError: division by zero"]
    assert (failed.recommended["test_error"] is None, failed.recommended["latency_ms"]) == (False, None)
    again = run_inline(small(**FLAT), tmp_path)
    assert (built(again), again.problems, again.recommended["latency_ms"] > 0) == ({"timing": 1}, [], True)
