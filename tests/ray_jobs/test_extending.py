"""docs/extending.md on a local Ray. `test_cluster.py` submits its study as a job."""

import json
import shlex

import pytest

from tests.samples import write_files
from tests.sweeps.extending.examples import FILES, READ_TENSORS, RUN
from tests.sweeps.inline import manifests, mlflow_runs

pytestmark = pytest.mark.slow

FROM_PYTHON = """
from ray_jobs.api import plan, run
import mine

sweep = {
    "name": "mine",
    "study": "confident:Confident",
    "data": {"per_class": 30},
    "model": {"backbone": "tiny"},
    "hierarchy": None,
    "base": {"iterations": 6, "loss": mine.focal},
    "augment": {"custom": mine.noise},
    "search": {"objectives": "val_true_probability"},
}
results = run(sweep)
print(results.study.best_value == results.to_pandas().val_true_probability.max() > 0, plan(sweep).seconds)
"""


def test_the_manuals_study_runs_on_tune_and_train_with_mlflow_and_a_report(hdsweep, tmp_path):
    write_files(tmp_path, FILES)
    command, home = hdsweep(*shlex.split(RUN)[1:]).watched(), tmp_path / "home"
    assert command.wait() == 0, command.err
    summary = json.loads((home / "sweeps/ridge/summary.json").read_text())
    assert {stage: n["built"] for stage, n in summary["stages"].items() if n["built"]} == {
        "data": 1,
        "features": 5,
        "ridge": 6,
        "accuracy": 7,
    }
    assert any("RayTrainWorker" in title for title in command.titles)
    assert f"Recommended: trial {summary['recommended_trial']}" in command.out
    assert "hdsweep export" not in command.out
    assert "Validation accuracy" in (home / "sweeps/ridge/report.html").read_text("utf-8")
    assert len(mlflow_runs(home, "ridge")[1]) == 6
    script = hdsweep(program=("-c", READ_TENSORS + "print(model['weights'].shape[1])"))
    assert (script.wait(), script.out) == (0, "10\n"), script.err


def test_a_dict_with_the_manuals_loss_augmentation_and_metric_runs_from_python(hdsweep, tmp_path):
    write_files(tmp_path, FILES)
    script = hdsweep(program=("-c", FROM_PYTHON))
    assert (script.wait(), script.out) == (0, "True 0\n"), script.err
    assert manifests(tmp_path / "home", "base")[0].code.keys() == {"mine:focal", "mine:noise"}
