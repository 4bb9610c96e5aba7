import numpy as np
import pytest

from sweeps.report.compute import compute_costs
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.report.charts import effects
from sweeps.studies.hdcnn.report.verdict import verdict
from tests.sweeps.inline import manifests, run_inline, small
from tests.sweeps.report.conftest import opened, result_of

pytestmark = pytest.mark.slow


@pytest.fixture
def stored(finished):
    return opened(finished)


def with_errors(stored, monkeypatch, hdcnn, base, flat, more_seeds=()):
    """The sweep's result, had these been the test errors. Of further seeds, the HD-CNN's are given."""
    monkeypatch.setattr(Candidate, "predictions", lambda model, split: None)
    trials = [trial.model_copy(deep=True) for trial in stored.trials if flat or not trial.record.control]
    for record in (trial.record for trial in trials if trial.record.final):
        record.final.metrics |= {"test_error": flat if record.control else hdcnn, "base_test_error": base}
        for n, error in enumerate(more_seeds, 1):
            record.repeats[n] = record.final.model_copy(deep=True)
            record.repeats[n].metrics["test_error"] = flat if record.control else error
    return result_of(stored, trials)


@pytest.mark.parametrize(
    ("errors", "headline"),
    [
        ((5, 40, 40), "HD-CNN helps"),
        ((5, 40, 6), "a flat net does as well"),
        ((5, 40, None), "was compared with no other flat net"),
        ((39, 40, 40), "does not measurably help"),
        ((40, 80, 5), "does not help here: a flat net is more accurate"),
    ],
)
def test_the_verdict_follows_the_test_errors_and_the_picks_do_not(stored, monkeypatch, errors, headline):
    result = with_errors(stored, monkeypatch, *errors)
    assert headline in verdict(result).headline
    assert [highlight.number for highlight in result.highlights] == [
        highlight.number for highlight in result_of(stored).highlights
    ]


@pytest.mark.parametrize(("further", "tone"), [((6, 4), "good"), ((45, 30), "bad")])
def test_a_gain_counts_only_if_further_seeds_bear_it_out(stored, monkeypatch, further, tone):
    monkeypatch.setitem(vars(stored.sweep.search), "seeds", 3)
    assert verdict(with_errors(stored, monkeypatch, 5, 40, 40, further)).tone == tone


def test_a_control_that_was_matched_to_a_cheaper_trial_does_not_pass_for_equal(stored, monkeypatch):
    result = with_errors(stored, monkeypatch, 5, 40, 40)
    [control] = [model for model in result.models.values() if model.name == "equal-compute net"]
    # as a fine-tuned variant's may be
    result.hdcnn.trial.record.outcome.metrics["train_flops"] = 2 * control.metric("train_flops")
    found = verdict(result)
    assert found.tone == "mixed"
    assert "only 50% of its training" in found.detail


def test_the_picks_are_the_cheapest_that_are_within_noise(stored):
    result = result_of(stored)
    role = {name: model for model, names in result.highlights.items() for name in names}
    best, searched = role["most accurate"], [m for m in result.models.values() if not m.trial.record.control]
    assert best.error("val") == min(model.error("val") for model in searched)
    near = [model for model in searched if model.against(best, "val").low <= 0]
    for name, cost in (("fastest", "flops"), ("smallest", "model_bytes")):
        assert role[name] in near
        assert role[name].metric(cost) <= 1.02 * min(model.metric(cost) for model in near)


def test_the_base_net_of_a_fine_tuned_average_is_paired_and_priced_as_the_base_control(home):
    fields = {"finetune": {"iterations": 3, "lr": 0.02}, "ensemble": 2, "score": {"views": 2}}
    run_inline(small(name="tuned", controls=["base"], **fields), home)
    result = result_of(opened(home, "tuned"))
    model, control = result.models.values()
    for split in ("val", "test"):
        assert np.array_equal(model.base.predictions(split), control.predictions(split))
        assert model.against(model.base, split).paired
    assert [model.base.metric(c) == control.metric(c) for c in ("flops", "model_bytes")] == [True, True]
    assert [baseline.name for baseline in result.baselines(model)] == ["base net"]


def test_on_a_grid_the_lines_hold_the_other_fields_at_the_best_trials(stored):
    result = result_of(stored)
    charts, best = {chart.title: chart for chart in effects(result)}, result.hdcnn.trial.point
    assert {"Error against K, for each γ", "Error against β", "Error against compression"} < set(charts)
    same = [
        t for t in stored.records.trials.values() if t.point | {"gating.beta": 0} == best | {"gating.beta": 0}
    ]
    run = {t.point["gating.beta"]: t.record.outcome.metrics["components_run"] for t in same}
    drawn = charts["Components run against β"].series[-1].marks
    assert [mark[:2] for mark in drawn] == [("1", run[1]), ("ungated", run[None])]


def test_a_shared_stage_is_spent_once_and_would_have_been_by_every_trial(stored):
    _, stages = compute_costs(stored)
    data = stored.trials[0].record.data_digest
    [confusion] = [m for m in manifests(stored.home.path, "confusion") if m.inputs["data"] == data]
    assert stages["confusion"].seconds == confusion.seconds
    assert stages["confusion"].unshared_seconds == pytest.approx(16 * confusion.seconds)
