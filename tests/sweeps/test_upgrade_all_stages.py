"""A home of release 0.5.0, whose three sweeps use every stage between them, opens with the same results.

Beside the home, the archive holds the sweep files, a user's backbone, ten images, and the predictions that
0.5.0's export of each complete trial made for them.
"""

import json
import shutil
import sys
from pathlib import Path

import pyarrow.parquet as pq
import pytest
import torch

from hdcnn_core.deploy import predict
from sweeps.commands.export import export
from sweeps.config.sweep import Sweep
from tests.sweeps.inline import built, run_inline

pytestmark = pytest.mark.slow

ARCHIVE = Path(__file__).with_name("all_stages") / "0.5.0.tar.xz"

# What 0.6.0 changed on purpose, as its changelog says. None of it trains anything.
TIMED_AGAIN = {"latency_ms", "base_latency_ms", "peak_memory_bytes", "timed_on"}
"""Peak memory is measured with the latency, and depends on the number of threads."""
ZCA_COSTS = {"flops": 2 * (6 * 6 * 3) ** 2, "model_bytes": 47_232}
BASE_ROW = {"flops", "outputs", "score", "test", "timing"}
"""The stages of the row that a base net gains if it is as good as its HD-CNN."""
BUILT = {"stages": {"timing"}, "heads": set(), "own": BASE_ROW}


@pytest.fixture(params=["stages", "heads", "own"])
def name(request, tmp_path, monkeypatch):
    """Unpack the archive into the current folder, and return the name of one of its sweeps."""
    shutil.unpack_archive(ARCHIVE, tmp_path, filter="data")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    monkeypatch.setattr(torch.backends.cudnn, "allow_tf32", False)
    return request.param


def assert_same_predictions(name, home):
    for trial, expected in json.loads(Path("answers.json").read_text())[name].items():
        export(name, trial, trial=int(trial), home=home)
        found = predict(trial, "images", precision="float32", trust_code=True)
        assert [[label, pytest.approx(p, abs=1e-4)] for _, label, p in found] == expected, trial


def test_it_trains_nothing_and_gives_the_same_table_and_predictions(name, tmp_path):
    home, table = tmp_path / "home", f"home/sweeps/{name}/trials.parquet"
    before = pq.read_table(table).drop_columns("mlflow_run_id").to_pylist()
    results = run_inline(
        Sweep.parse(json.loads(Path("sweeps.json").read_text())[name]), home, tracked=True, reported=True
    )
    assert (set(built(results)), results.problems) == (BUILT[name], [])
    after = pq.read_table(table).to_pylist()
    assert [row["variant"] for row in after[len(before) :]] == (["base"] if name == "own" else [])
    for old, new in zip(before, after, strict=False):
        if name == "stages":
            old |= {column: old[column] + cost for column, cost in ZCA_COSTS.items()}
        assert {column for column in old if old[column] != new[column]} <= TIMED_AGAIN
    assert_same_predictions(name, home)


def test_it_exports_the_same_models_without_being_run_again(name, tmp_path):
    assert_same_predictions(name, tmp_path / "home")


def test_a_new_sweep_with_the_same_settings_trains_nothing(name, tmp_path):
    """A finished trial is read from its record, so only a new sweep has to compute the stages' keys."""
    fields = json.loads(Path("sweeps.json").read_text())[name]
    fields["base"] = {"held_out": False, "calibrate": False} | fields["base"]  # the defaults of 0.5.0
    results = run_inline(Sweep.parse(fields | {"name": "twin"}), tmp_path / "home")
    scored = set() if name == "heads" else {*BASE_ROW, "average"}
    assert set(built(results)) <= {"data", "timing", *scored}
    assert (results.states["complete"] > 0, results.problems) == (True, [])
