"""The manual's own study, without Ray. `tests/ray_jobs/test_extending.py` runs it on Ray."""

import shutil
from collections import Counter
from pathlib import Path

import pytest
import torch
from sklearn.linear_model import Ridge

from hdcnn_core.errors import InputError
from sweeps.commands.export import export, stage_tensors
from sweeps.commands.gc.collector import gc
from sweeps.commands.status import status
from sweeps.config.sweep_file import load_sweep
from sweeps.engine.home import Home
from sweeps.engine.store import stage_of
from sweeps.plan.paces import Workers
from sweeps.plan.planner import make_plan
from tests.sweeps.extending.examples import RIDGE
from tests.sweeps.inline import built, dry_run, mlflow_runs, run_inline

pytestmark = pytest.mark.usefixtures("project")
HOME = Path("home")
ALL_STAGES = {"data": 1, "features": 5, "ridge": 6, "accuracy": 7}


def run(*overrides, **options):
    return run_inline(load_sweep("ridge.yaml", ["data.per_class=30", *overrides]), HOME, **options)


def test_the_example_has_under_80_lines():
    assert len(RIDGE.splitlines()) < 80


def test_trials_share_stages_and_the_most_accurate_is_tested_and_recommended():
    results = run()
    assert (built(results), results.states, results.problems) == (ALL_STAGES, {"complete": 6}, [])
    accuracies = [row["val_accuracy"] for row in results.trials]
    assert min(accuracies) < max(accuracies) == results.recommended["val_accuracy"] > 0.8
    assert [row for row in results.trials if row["test_accuracy"] is not None] == [results.recommended]
    assert results.recommendation.headline.endswith(
        f"{results.recommended['test_accuracy']:.1%} test accuracy"
    )
    assert "val_error" not in results.to_pandas()


def test_its_stored_weights_are_those_of_scikit_learns_ridge():
    best = run().recommended
    [model], (train, _) = (stage_tensors("ridge", stage, home=HOME) for stage in ("ridge", "features"))
    targets = torch.nn.functional.one_hot(train["y"])
    expected = Ridge(best["params.alpha"], fit_intercept=False).fit(train["x"].double(), targets).coef_.T
    assert model["weights"].numpy() == pytest.approx(expected, abs=1e-4)
    with pytest.raises(InputError, match="did you mean ridge"):
        stage_tensors("ridge", "rige", home=HOME)
    with pytest.raises(InputError, match="stage_tensors"):
        export("ridge", "model", home=HOME)


def test_it_resumes_and_is_extended_from_what_is_stored():
    first = run(stop_after=2)
    assert (status("ridge", home=HOME).state, status("ridge", home=HOME).left) == ("unfinished", 4)
    assert Counter(built(first)) + Counter(built(run())) == ALL_STAGES
    gc(home=HOME)
    assert (built(run()), status("ridge", home=HOME).state) == ({}, "finished")
    assert built(run("space.params.alpha=[0.1, 10, 1000, 1e6]")) == {"ridge": 2, "accuracy": 2}
    shutil.rmtree(HOME / "store" / "files")
    assert built(run())["features"] == 4


def test_a_comment_rebuilds_nothing_and_an_edit_rebuilds_its_stages_until_it_is_undone(edit):
    before = run().trials
    edit("ridge.py", "class Ridge(Stage):", 'class Ridge(Stage):  # a comment\n    """And a docstring."""')
    assert built(run()) == {}
    edit("ridge.py", "right.double().mean().item()", "0.25")
    assert [row["val_accuracy"] for row in run().trials] == [0.25] * 6
    edit("ridge.py", "0.25", "right.double().mean().item()")
    assert (built(again := run()), again.trials) == ({}, before)


def test_a_stage_in_a_module_of_its_own_outlives_an_edit_of_the_study(edit):
    stages, study = RIDGE.split("class RidgeStudy")
    Path("ridge_stages.py").write_text(stages)
    Path("ridge.py").write_text(f"from ridge_stages import *\nclass RidgeStudy{study}")
    best = run().best["val_accuracy"]
    edit("ridge.py", '"val_accuracy": self', '"val_accuracy": 100 * self')
    assert (built(results := run()), results.best["val_accuracy"]) == ({}, 100 * best)


@pytest.mark.parametrize("sampler", ["random", "tpe", "nsga2"])
def test_samplers_seeds_variants_and_a_lower_bound_work(sampler):
    results = run(
        "space.params.alpha={low: 0.01, high: 1e6, log: true}",
        f"search={{sampler: {sampler}, trials: 5, seeds: 2, constraints: {{val_accuracy: 0.7}}}}",
        "variants={wide: {params.filters: 32}}",
    )
    assert results.states == {"complete": 6}
    assert all(row["within_constraints"] == (row["val_accuracy"] >= 0.7) for row in results.trials)
    best = results.best
    assert (best["seeds"], best["test_accuracy_low"] <= best["test_accuracy_mean"]) == (2, True)


OWN_SAMPLER = """
from sweeps.api import Sampler, Suggestion

class Descent(Sampler):
    "Divides alpha by 100 for as long as that brings a gain."
    in_rounds, waiting = True, False

    @property
    def remaining(self):
        scores = [trial.record.outcome.metrics["val_accuracy"] for trial in self.trials.values()]
        return int(not self.waiting and len(scores) < 3 and sorted(set(scores)) == scores)

    def ask(self):
        if self.remaining:
            self.waiting = True
            return Suggestion({"params.alpha": [1000.0, 10.0, 0.1][len(self.trials)]})

    def tell(self, point, outcome):
        self.waiting = False

RidgeStudy.samplers = {"descent": Descent}
"""
SLOW_STAGE = """
        state = context.checkpoints.load() or {"step": 0}
        if state["step"] < 2:
            context.checkpoints.save({"step": state["step"] + 1})
            raise OSError(f"cut off at {state['step']}")
"""


def test_a_study_can_bring_its_own_sampler():
    Path("ridge.py").write_text(RIDGE + OWN_SAMPLER)
    results = run("search.sampler=descent", "params.filters=16")
    assert [row["params.alpha"] for row in results.trials] == [1000, 10, 0.1]


def test_a_stage_resumes_from_its_own_checkpoint(edit):
    edit(
        "ridge.py",
        '\n        train = context.tensors("train")',
        SLOW_STAGE + '        train = context.tensors("train")',
    )
    causes = [run("space={}").trials[0]["cause"] for _ in range(3)]
    assert causes == ["ridge: OSError: cut off at 0", "ridge: OSError: cut off at 1", None]
    assert not list(HOME.glob("sweeps/ridge/checkpoints/*"))


def test_a_plan_counts_its_stages_and_takes_their_time_from_stored_ones():
    def planned(*overrides):
        sweep = load_sweep("ridge.yaml", ["data.per_class=30", *overrides])
        return make_plan(sweep, Home.open(HOME), Workers(1, 1, "cpu"))

    first = planned()
    assert {stage: count.build for stage, count in first.stages.items()} == ALL_STAGES
    assert (first.seconds, "accuracy, features, ridge" in first.warnings[0]) == (None, True)
    run()
    assert planned().seconds == 0
    more = planned("space.params.filters=[2, 16, 32]")
    assert (more.stages["ridge"].build, more.seconds > 0, more.warnings) == (3, True, [])


def test_a_stages_own_estimate_goes_into_the_plan(edit):
    estimate = (
        "    def estimate(self, context):\n        return Estimate(seconds=context.data.count('fit'))\n"
    )
    edit("ridge.py", "    alpha: float\n", f"    alpha: float\n{estimate}")
    edit("ridge.py", "import FrozenModel", "import Estimate, FrozenModel")
    missing = dry_run(load_sweep("ridge.yaml"), Home.open(HOME)).missing
    [data] = (stage.artifact for key, stage in missing.items() if stage_of(key) == "data")
    seconds = [stage.estimate.seconds for key, stage in missing.items() if stage_of(key) == "ridge"]
    assert seconds == [data.result["splits"]["fit"]] * 6


@pytest.mark.slow
def test_mlflow_gets_its_parameters_and_metrics_and_nothing_of_the_built_in_studies():
    results = run(tracked=True, reported=True)
    [parent], children = mlflow_runs(HOME, "ridge")
    assert results.problems == []
    assert parent.data.metrics["recommended.test_accuracy"] == results.recommended["test_accuracy"]
    logged = {(float(c.data.params["params.alpha"]), c.data.metrics["val_accuracy"]) for c in children}
    assert logged == {(row["params.alpha"], row["val_accuracy"]) for row in results.trials}
    assert {name.partition(".")[0] for name in children[0].data.params} == {
        "study",
        "recipe",
        "seed",
        "data",
        "params",
    }


@pytest.mark.parametrize(
    ("old", "new", "state", "cause"),
    [
        ("gram = x.T", "gram = y.T", "failed", "ridge: NameError"),
        ('.result["accuracy"]', '.result["acc"]', "failed", "study: KeyError: 'acc' (ridge.py, line"),
        ('{"val_accuracy": self', '{"accuracy": self', "failed", "returned no val_accuracy"),
        ("right.double().mean().item()", "float('nan')", "diverged", "accuracy: a result is NaN"),
        ("(Features, Ridge, Accuracy)", "(Features, Ridge)", "failed", "add Accuracy to the study's stages"),
        ('StageOutput({"weights": ', 'StageOutput(result={"weights": ', "failed", "'model' has no tensors"),
    ],
)
def test_a_mistake_in_the_code_ends_its_trials_with_the_cause(edit, old, new, state, cause):
    edit("ridge.py", old, new)
    [row] = run("space={}").trials
    assert (row["state"], cause in row["cause"]) == (state, True), row["cause"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        ("study=rigde:RidgeStudy", "study: no module rigde"),
        ("study=ridge:Rigde", "study: ridge:Rigde cannot be imported"),
        ("study=ridge:Ridge", "is no Study"),
        ("study=hdcn", "did you mean hdcnn"),
        ("params.alhpa=1", "params.alhpa: no such field; did you mean params.alpha"),
        ("space.params.filters=[2, many]", "space.params.filters: 'many' is not allowed"),
        ("hierarchy.K=3", "hierarchy: this study has no use for it"),
        ("space.base.lr=[1, 2]", "space.base.lr: no such field"),
        ("controls=[base]", "controls: this study has no use for it"),
        ("search.objectives=val_error", "it must be 'val_accuracy'"),
        ("search.objectives=test_accuracy", "it must be 'val_accuracy'"),
        ("search.early_stopping=true", "none of this study's stages can stop early"),
        ("resources.rigde.cpus=1", "did you mean resources.ridge"),
    ],
)
def test_a_mistake_in_the_sweep_file_is_refused_by_name(override, message):
    with pytest.raises(InputError, match=message):
        load_sweep("ridge.yaml", [override])


@pytest.mark.parametrize(
    ("old", "new", "message"),
    [
        ('name = "ridge"', 'name = "ridge-2"', "lower-case letters"),
        ('name = "ridge"', 'name = "data"', "other than data"),
        ('name = "ridge"', 'name = "features"', "2 stages named features"),
        ('Metric("val_accuracy"', 'Metric("accuracy"', "has no validation metric"),
        ("maximize=True),", 'maximize=True), Metric("test_accuracy"),', "must not guide a search"),
    ],
)
def test_a_study_that_cannot_work_is_refused(edit, old, new, message):
    edit("ridge.py", old, new)
    with pytest.raises(InputError, match=message):
        load_sweep("ridge.yaml")
