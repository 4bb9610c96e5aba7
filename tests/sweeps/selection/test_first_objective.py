"""Summaries lead with the sweep's first objective."""

import numpy as np
import pytest
from bs4 import BeautifulSoup
from sklearn.metrics import balanced_accuracy_score

from ray_jobs import cli
from ray_jobs.cli.summary import print_results
from ray_jobs.cli.ui import _trials_view
from sweeps.engine.home import Home
from sweeps.results.intervals import Difference, class_weights
from sweeps.results.stored import StoredSweep
from sweeps.studies.hdcnn.report.search_result import search_results
from tests.samples import encode, write_parquet
from tests.sweeps.inline import mlflow_runs, run_inline, small


@pytest.fixture(scope="module")
def skewed(tmp_path_factory):
    """Noise, four fifths of it in one class: about 20% plain error, and 67% balanced."""
    folder, labels = tmp_path_factory.mktemp("skewed"), [0] * 160 + [1] * 20 + [2] * 20
    noise = np.random.default_rng(0).integers(256, size=(len(labels), 8, 8, 3), dtype=np.uint8)
    write_parquet(folder / "train.parquet", list(map(encode, noise)), labels, names=list("abc"))
    return {"data": {"source": str(folder)}, "base": {"epochs": 1, "batch_size": 16}}


def test_the_balanced_error_leads_the_terminal_the_report_mlflow_and_the_export(
    skewed, tmp_path, capsys, monkeypatch
):
    search = {"objectives": ["val_balanced_error"], "seeds": 2}
    sweep, home = small(**skewed, search=search, space={"gating.beta": [1, None]}), Home.open(tmp_path)
    results = run_inline(sweep, tmp_path, tracked=True, reported=True)
    row = results.recommended
    assert row["test_balanced_error"] > row["test_error"] + 20
    val, test, mean = (
        f"{row[name]:.2f}%"
        for name in ("val_balanced_error", "test_balanced_error", "test_balanced_error_mean")
    )

    print_results(results, sweep, home)
    printed = capsys.readouterr().out
    assert f"  validation balanced error {val}; over 2 seeds" in printed
    assert f"  test balanced error {test}; over 2 seeds {mean}" in printed
    page = BeautifulSoup(results.report.page, "html.parser")
    assert page.h2.text.endswith(f"with {test} test balanced error")
    assert "Change in test balanced error" in page.select_one(".verdict caption").text
    assert f"{row['test_error']:.2f}%" not in page.text
    assert (
        mlflow_runs(tmp_path)[0][0].data.metrics["recommended.test_balanced_error"]
        == row["test_balanced_error"]
    )
    assert "metrics.%60val_balanced_error%60" in _trials_view(home, "small")
    monkeypatch.setattr(cli, "interrupt_on_signals", list)
    assert cli.main(["export", "small", "--out", str(tmp_path / "model"), "--home", str(tmp_path)]) == 0
    assert capsys.readouterr().out.endswith(f": val_balanced_error {val}, test_balanced_error {test}\n")
    assert cli.main(["status", "--home", str(tmp_path)]) == 0
    assert f"{test} test balanced error" in capsys.readouterr().out

    [result] = search_results(StoredSweep.open(home, "small"))
    model, labels = result.hdcnn, result.outputs.labels(result.hdcnn.trial, "test")
    ours, base = (
        100 - 100 * balanced_accuracy_score(labels, m.predictions("test")) for m in (model, model.base)
    )
    assert (model.base.error("test"), model.against(model.base, "test").value) == pytest.approx(
        (base, ours - base)
    )


def test_an_fc_study_shows_balanced_accuracies(skewed, tmp_path):
    fields = {"space": {"model.head": [[], [4]]}, "search": {"objectives": ["val_balanced_error"]}}
    results = run_inline(small(**skewed, study="fc", **fields), tmp_path, reported=True)
    page = BeautifulSoup(results.report.page, "html.parser")
    assert page.select_one("span.best").text == f"{100 - results.best['val_balanced_error']:.2f}"
    assert page.h2.text.endswith(f"{results.recommended['test_balanced_error']:.2f}% test balanced error")


def test_a_base_nets_top_5_error_is_that_of_its_own_row_and_a_cost_can_lead(tmp_path):
    fields = {
        "base": {"iterations": 2},
        "controls": ["base"],
        "search": {"objectives": ["flops", "val_top5_error"]},
    }
    results = run_inline(small(**fields), tmp_path)
    [result] = search_results(StoredSweep.open(Home.open(tmp_path), "small"))
    model, row = result.hdcnn, results.recommended
    assert 0 < model.base.error("val") == row["val_top5_error"]
    assert model.against(model.base, "test").paired
    expected = (
        f"trial 1 (base net), with 1.53 MFLOPs per image and {row['test_top5_error']:.2f}% test top-5 error"
    )
    assert results.recommendation.headline == expected


def test_the_interval_of_a_balanced_difference_covers_the_truth():
    random, labels = np.random.default_rng(0), np.repeat([0, 1], [570, 30])
    first, second = np.array([0.02, 0.5])[labels], np.array([0.05, 0.3])[labels]
    draws = ((random.random(600) < first, random.random(600) < second) for _ in range(1000))
    found = [Difference.by_image(*wrong, class_weights(labels)) for wrong in draws]
    assert 0.93 <= np.mean([gap.low <= 8.5 <= gap.high for gap in found]) <= 0.98
