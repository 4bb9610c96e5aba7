"""Every sweep has one recommended model, and all of the product names that one."""

import json

import numpy as np
from bs4 import BeautifulSoup
from hypothesis import given
from hypothesis import strategies as st

from hdcnn_core.deploy import load
from ray_jobs.cli.summary import print_results
from sweeps.commands.export import export
from sweeps.commands.status import status
from sweeps.config.search_settings import SearchSettings
from sweeps.config.settings import Settings
from sweeps.engine.home import Home
from sweeps.engine.outcome import Outcome
from sweeps.engine.store import Artifact
from sweeps.results.records import Record, Trial
from sweeps.results.stored import StoredSweep
from sweeps.results.stored_outputs import StoredOutputs
from sweeps.run.trial_job import TrialJob
from sweeps.sources.prepared import Sources
from sweeps.studies.hdcnn.candidates import Candidate
from sweeps.studies.hdcnn.choice import choose
from tests.sweeps.deploy.test_export import stored_test_split
from tests.sweeps.inline import InlineRunner, built, mlflow_runs, run_inline, small

SPOILED = {"fine": {"iterations": 2, "lr": 2, "warm_classifier": False}, "space": {"gating.beta": [1, None]}}
"""Its components undo what the base net knows."""
RESCUED = {
    "base": {"iterations": 2, "lr": 1e-4},
    "fine": {"epochs": 6, "batch_size": 32},
    "hierarchy": {"K": 1},
}
"""Its base net knows nothing, and its one component learns it all."""


def exported_error(home, out):
    described = export("small", out, home=home)
    pixels, labels = stored_test_split(home)
    wrong = load(out, precision="float32").probabilities(pixels).argmax(dim=1) != labels
    return described, 100 * int(wrong.sum()) / len(labels)


def test_a_base_net_that_beats_every_hd_cnn_is_named_everywhere_and_exported(tmp_path, capsys):
    results = run_inline(sweep := small(**SPOILED), home := tmp_path / "home", tracked=True, reported=True)
    row, summary = results.recommended, json.loads((results.folder / "summary.json").read_text())
    assert (row["trial"], row["variant"], row["components_run"]) == (2, "base", 0)
    assert row["val_error"] == results.best["base_val_error"] < results.best["val_error"] - 20
    assert summary["recommended_trial"] == 2
    assert summary["best_trial"] == results.ranking[0] != 2
    assert built(results)["base"] == 1

    described, error = exported_error(home, tmp_path / "model")
    assert (described.origin["trial"], described.members[0].fine, error) == (2, {}, row["test_error"])
    print_results(results, sweep, Home.open(home))
    assert "Recommended: trial 2 (base net)\n" in capsys.readouterr().out
    headline = f"trial 2 (base net), with {error:.2f}% test error"
    assert BeautifulSoup(results.report.page, "html.parser").h2.text == f"Recommended: {headline}"
    [parent], children = mlflow_runs(home)
    assert (parent.data.tags["recommended_trial"], parent.data.tags["recommended"]) == ("2", headline)
    assert parent.data.metrics["recommended.test_error"] == error
    [run] = (run for run in children if run.info.run_id == parent.data.tags["recommended_run_id"])
    assert (run.data.tags["variant"], "hdsweep.model" in run.data.tags) == ("base", True)
    assert status("small", home=home).recommended["trial"] == 2

    again = run_inline(sweep, home, tracked=True, reported=True)
    assert (again.trials, built(again)) == (results.trials, {})


def test_an_hd_cnn_that_earns_its_cost_is_recommended_until_a_cheaper_control_is_as_good(tmp_path):
    results = run_inline(small(**RESCUED), tmp_path)
    assert [(row["variant"], row["recommended"]) for row in results.trials] == [(None, True)]
    flat = {"hierarchy": None, "base.epochs": 4, "base.lr": 0.016, "base.batch_size": 32}
    results = run_inline(small(**RESCUED, variants={"flat": flat}, controls=["base"]), tmp_path)
    assert results.recommended["variant"] == "flat"


def test_a_base_net_is_recommended_where_only_it_meets_the_constraints(tmp_path):
    results = run_inline(small(**RESCUED, search={"constraints": {"model_bytes": 3e5}}), tmp_path / "home")
    assert (results.best, results.recommended["variant"]) == (None, "base")
    described, error = exported_error(tmp_path / "home", tmp_path / "model")
    assert error == results.recommended["test_error"]
    assert sum((tmp_path / "model" / name).stat().st_size for name in described.files) < 3e5


def test_a_flat_trial_that_is_recommended_is_tested_though_it_is_not_the_best(tmp_path):
    sweep = small(space={"hierarchy": [{"K": 2}, None], "base.held_out": [False]})
    run_inline(sweep, tmp_path, stop_after=2)
    stored = StoredSweep.open(Home.open(tmp_path), "small")
    flat, hdcnn = sorted(stored.trials, key=lambda trial: bool(trial.settings.hierarchy))
    hdcnn.record.outcome.metrics["val_error"] = flat.record.outcome.metrics["val_error"] - 1
    hdcnn.record.final = TrialJob(hdcnn.settings, stored.sources.of(hdcnn.settings)).test(
        InlineRunner(stored.store)
    )
    stored.records.save(hdcnn)
    results = run_inline(sweep, tmp_path)
    assert results.best["hierarchy"]
    assert results.recommended["hierarchy"] is None
    assert results.recommended["test_error"] is not None
    assert "within noise" in results.recommendation.reason


def test_several_searches_on_one_base_net_give_it_one_row(tmp_path):
    results = run_inline(small(**SPOILED, search={"per": ["gating.beta"]}), tmp_path, tracked=True)
    assert [row["recommended"] for row in results.trials] == [False, False, True]
    assert len(list((results.folder / "trials").iterdir())) == len(mlflow_runs(tmp_path)[1]) == 3


def test_a_base_net_that_has_no_row_as_in_a_sweep_of_0_5_is_exported_all_the_same(tmp_path):
    results = run_inline(small(**SPOILED), home := tmp_path / "home")
    (results.folder / "trials" / "00002.json").unlink()
    described, error = exported_error(home, tmp_path / "model")
    assert (described.origin["base_net_of"], described.members[0].fine) == (results.best["trial"], {})
    assert error == described.origin["metrics"]["test_error"] == results.recommended["test_error"]


ROW = st.tuples(st.booleans(), st.booleans(), *[st.integers(1, 60)] * 3)


@given(st.lists(ROW, min_size=1, max_size=6), st.integers(1, 60), st.sampled_from(["val_error", "flops"]))
def test_the_choice_meets_the_limits_and_no_flat_net_beats_it_all_round(tmp_path_factory, rows, most, first):
    data = Artifact(key="data-1-0", spec={}, inputs={}, result={"splits": {"validation": 200}})
    outputs = StoredOutputs(
        Home.open(tmp_path_factory.mktemp("empty")).store(), Sources({Settings().data: data}, {})
    )

    def model(number, flat, control, error, flops, size):
        settings = Settings(hierarchy=None) if flat else Settings()
        metrics = {"val_error": error, "base_val_error": 99, "flops": flops, "model_bytes": size}
        outcome = Outcome(metrics=metrics, stages=[f"base-1-{number}", f"score-1-{number}"])
        named = {"variant": "double_width", "control": True} if control else {}
        record = Record(
            trial=number, settings=settings, data_digest="", started=0, finished=0, outcome=outcome, **named
        )
        return Candidate(Trial(point={}, settings=settings, record=record), outputs)

    def figures(model):
        return np.array([model.metric(name) for name in ("val_error", "flops", "model_bytes")])

    models = [model(number, *row) for number, row in enumerate(rows)]
    search = SearchSettings(objectives=[first], constraints={"model_bytes": most})
    allowed, choice = [m for m in models if m.metric("model_bytes") <= most], choose(models, search)
    assert (choice.model in allowed) if allowed else choice is None
    for rival in allowed:
        ours, theirs = figures(choice.model), figures(rival)
        assert not (rival.is_flat and (theirs <= ours).all() and (theirs < ours).any())
        assert rival.metric(first) >= (choice.instead_of or choice.model).metric(first)
    if choice and choice.instead_of:
        assert choice.model.is_flat
        assert choice.model.against(choice.instead_of, "val").low <= 0
        assert (
            choice.model.error("val") - choice.instead_of.error("val") <= 5
        )  # a standard error of 200 images
