"""A sweep given as a dict, and its results as a DataFrame and as an Optuna study."""

from pathlib import Path

import numpy as np
import optuna
import pandas as pd
import pytest
from optuna.trial import TrialState

from hdcnn_core.errors import InputError
from sweeps.config.sweep_file import load_sweep
from tests.sweeps.inline import SMALL, run_inline, searched, small


@pytest.fixture(scope="module")
def results(tmp_path_factory):
    space = {
        "gating.beta": {"low": 0.5, "high": 8, "log": True},
        "hierarchy.K": {"low": 2, "high": 3},
        "pq": [None, {"s": 2, "k": 8}, {"s": 2, "k": 256}],
    }
    search = {
        "sampler": "random",
        "trials": 8,
        "objectives": ["val_error", "flops"],
        "constraints": {"params": 1e9},
    }
    return run_inline(small(space=space, search=search, controls="base"), tmp_path_factory.mktemp("home"))


def test_a_dict_of_python_values_gives_the_sweep_that_its_file_does(tmp_path):
    (tmp_path / "a.yaml").write_text(
        "data: {source: photos/a}\nspace: {hierarchy.K: [2, 3, 4], base.lr: [0.1, 1.0], seed: [1, 2]}\n"
        "base: {loss: 'numpy:ndarray'}"
    )
    space = {"hierarchy.K": range(2, 5), "base.lr": np.logspace(-1, 0, 2), "seed": (np.int64(1), 2)}
    content = {
        "name": "a",
        "data": {"source": Path("photos/a")},
        "space": space,
        "base": {"loss": np.ndarray},
    }
    assert load_sweep(content, ["fine.epochs=3"]) == load_sweep(tmp_path / "a.yaml", ["fine.epochs=3"])
    assert "fine" not in content


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ({"data": {"source": "digits"}}, "name: is missing"),
        (SMALL | {"base": {"loss": lambda logits, labels: 0}}, "define it at the top of a module"),
        (SMALL | {"seed": object()}, "a sweep holds only numbers"),
        (SMALL | {"base": {"lr": float("nan")}}, "base.lr: nan is not allowed"),
        (SMALL | {"hierarchy.K": 3}, "dotted names are for space"),
        (SMALL | {"params": {"lr": 1}}, "params: this study has no use for it"),
    ],
)
def test_a_wrong_dict_is_refused(content, message):
    with pytest.raises(InputError, match=message):
        load_sweep(content)


def test_the_data_frame_is_the_stored_table(results):
    pd.testing.assert_frame_equal(results.to_pandas(), pd.read_parquet(results.folder / "trials.parquet"))
    assert results.to_pandas()["trial"].tolist() == [row["trial"] for row in results.trials]


def test_the_optuna_study_has_the_searchs_trials_with_their_real_values(results):
    rows, study = searched(results), results.study
    assert {row["state"] for row in rows} == {"complete", "infeasible"}
    for row, trial in zip(rows, study.trials, strict=True):
        assert (trial.user_attrs["trial"], trial.params["gating.beta"]) == (row["trial"], row["gating.beta"])
        assert trial.state == (TrialState.COMPLETE if row["state"] == "complete" else TrialState.FAIL)
        assert trial.values == ([row["val_error"], row["flops"]] if row["state"] == "complete" else None)
    assert {t.user_attrs["trial"] for t in study.best_trials} == {
        row["trial"] for row in rows if row["pareto"]
    }


@pytest.mark.filterwarnings("ignore:PedAnova")
def test_optuna_plots_it(results):
    complete = sum(row["state"] == "complete" for row in searched(results))
    front = optuna.visualization.plot_pareto_front(results.study)
    assert (sum(len(trace.x or ()) for trace in front.data), front.layout.xaxis.title.text) == (
        complete,
        "val_error",
    )
    options = {"target": lambda trial: trial.values[0], "target_name": "val_error"}
    axes = optuna.visualization.plot_parallel_coordinate(results.study, **options).to_json()
    assert all(name in axes for name in ("val_error", "gating.beta", "hierarchy.K", "pq"))
    for plot in ("slice", "optimization_history", "param_importances", "contour"):
        assert getattr(optuna.visualization, f"plot_{plot}")(results.study, **options).data


def test_heads_and_pruned_trials_reach_the_study(tmp_path):
    sweep = small(study="fc", base={"iterations": 2}, search={"max_width": 16, "max_depth": 1})
    trials = run_inline(sweep, tmp_path).study.trials
    assert [trial.params["model.head"] for trial in trials] == ["[]", "[10]", "[16]"]
    assert sorted(trial.state for trial in trials) == [TrialState.COMPLETE] * 2 + [TrialState.PRUNED]
