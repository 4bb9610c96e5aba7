"""The page of a user's own study."""

import pytest
from bs4 import BeautifulSoup

from hdcnn_core.errors import InputError
from sweeps.config.sweep import Sweep
from sweeps.report import write_report
from tests.sweeps.inline import SMALL, mlflow_runs, run_inline, small
from tests.sweeps.report.conftest import texts
from tests.sweeps.report.own_study import HOSTILE

GRID = {"params.size": [2, 4, 8], "params.lr": [0.1, 1, -1], "params.remark": ["", HOSTILE]}


def run(home, study="Linear", stop_after=None, tracked=False, **fields):
    own = {"name": "own", "study": f"tests.sweeps.report.own_study:{study}", "data": SMALL["data"]}
    results = run_inline(Sweep.parse(own | fields), home, stop_after, tracked=tracked, reported=True)
    assert results.problems == []
    return results, BeautifulSoup((results.folder / "report.html").read_text("utf-8"), "html.parser")


@pytest.fixture(scope="module")
def grid(tmp_path_factory):
    return run(tmp_path_factory.mktemp("own"), space=GRID, search={"objectives": ["val_accuracy", "inputs"]})


def test_the_page_has_every_part_under_the_studys_own_names(grid):
    results, page = grid
    best = results.recommended
    assert texts(page, "h2") == [
        f"Recommended: trial {best['trial']}, with {best['test_accuracy']:.1%} test accuracy",
        *("Trade-offs", "What each setting does", "Training", "Every trial", "Compute"),
    ]
    assert texts(page, "figcaption") == [
        *(f"Accuracy against {x}" for x in (f"inputs {HOSTILE}", "size", "lr", "remark")),
        "fit: loss (nats)",
    ]
    assert texts(page, ".importance > tr > th") == ["size", "lr", "remark"]
    assert texts(page, "#compute > tr > th") == ["data", "fit", "accuracy"]
    assert f"6 infeasible in fit: negative {HOSTILE}" in texts(page, ".note")
    assert "hdsweep export" not in page.text


def test_the_highest_accuracy_comes_first_and_is_darkest(grid):
    results, page = grid
    rows = [texts(row, "td") for row in page.select("#trials tbody tr")]
    accuracies = sorted(
        (row["val_accuracy"] for row in results.trials if row["state"] == "complete"), reverse=True
    )
    assert [row[5] for row in rows] == [f"{value:.1%}" for value in accuracies] + [""] * 6
    lines = page.select("polyline")
    assert (len(lines), lines[-1]["class"], lines[-1]["data-trial"]) == (12, ["shade0"], rows[0][0])


def test_the_chart_shows_the_pareto_front_of_the_table(grid):
    results, page = grid
    drawn = {dot["data-tip"].split("\n")[0] for dot in page.figure.select(".blue.dots circle")}
    assert drawn == {f"trial {row['trial']}" for row in results.trials if row["pareto"]}


def test_hostile_text_stays_text(grid):
    _, page = grid
    assert (texts(page, "h1"), len(page("script"))) == (["own"], 1)
    assert f"Inputs {HOSTILE}" in texts(page, "#trials th")


@pytest.mark.parametrize(
    ("fields", "shown"),
    [
        ({}, "Recommended: trial 0"),
        ({"stop_after": 0}, "No trial has finished yet"),
        ({"study": "Untested", "space": {"params.size": [2, 4]}}, "validation accuracy"),
        ({"params": {"lr": -1}, "search": {"objectives": ["val_accuracy", "inputs"]}}, "No trial completed"),
        (
            {"space": {"params.size": [2, 4]}, "search": {"constraints": {"val_accuracy": 2}}},
            "None has val_accuracy ≥ 2",
        ),
        (
            {"space": {"params.lr": {"low": 0.01, "high": 9, "log": True}}, "search": {"trials": 14}},
            "Accuracy against lr",
        ),
        (
            {
                "space": {"data.classes": [3, 4], "params.size": [2, 4]},
                "variants": {"slow": {"params.lr": 0.1}},
                "search": {"seeds": 2, "per": "data.classes", "objectives": ["inputs", "val_accuracy"]},
            },
            "over 2 seeds",
        ),
    ],
)
def test_a_sweep_of_any_shape_has_a_page(tmp_path, fields, shown):
    results, page = run(tmp_path, **fields)
    assert shown in page.text
    assert len(page.select("#trials tbody tr")) == len(results.trials)


@pytest.mark.slow
def test_mlflow_gets_every_objective_and_curve_and_no_empty_metric(tmp_path):
    results, _ = run(tmp_path, "Untested", tracked=True, search={"objectives": ["val_accuracy", "inputs"]})
    [parent], [child] = mlflow_runs(tmp_path, "own")
    assert parent.data.metrics == {
        f"{role}.{name}": results.best[name]
        for role in ("best", "recommended")
        for name in ("val_accuracy", "inputs")
    }
    assert set(child.data.metrics) == {"val_accuracy", "inputs", "fit.loss _nats_"}


def test_the_command_writes_the_page_and_refuses_a_comparison(tmp_path):
    results, _ = run(home := tmp_path)
    run_inline(small(hierarchy=None, base={"epochs": 0.1}), home)
    assert write_report("own", home=home) == str(results.folder / "report.html")
    for names in (("own", "small"), ("small", "own")):
        with pytest.raises(InputError, match="built-in studies"):
            write_report(*names, home=home, out=home / "both.html")
