"""The manual's own loss, augmentation and metric, in the HD-CNN study."""

import sys
from pathlib import Path

import pytest

from hdcnn_core.deploy import load
from hdcnn_core.errors import InputError
from sweeps.commands.export import export
from sweeps.config.sweep_file import load_sweep
from sweeps.engine.home import Home
from sweeps.plan.misses import misses
from tests.sweeps.inline import built, dry_run, manifests, run_inline, searched, small

pytestmark = pytest.mark.usefixtures("project")
HOME = Path("home")
SHORT = ["data.per_class=30", "base={iterations: 6, batch_size: 32}"]


def run(*overrides):
    return run_inline(load_sweep("mine.yaml", [*SHORT, *overrides]), HOME)


def test_each_function_changes_the_net_and_the_export_needs_neither():
    results = run()
    assert results.states == {"complete": 4}
    assert len({base.digest for base in manifests(HOME, "base")}) == 4
    [both] = (row for row in results.trials if row["augment.custom"] and row["base.loss"] == "mine:focal")
    Path("mine.py").unlink()
    del sys.modules["mine"]
    export("mine", "model", trial=both["trial"], home=HOME)
    assert len(load("model").description.classes) == 10


def test_they_enter_keys_by_their_code_and_only_of_the_trials_that_use_them(edit):
    before = {row["trial"] for row in run("augment.custom=null").trials}
    edit("mine.py", "def focal(logits, labels):", "def focal(logits, labels):  # Lin et al.")
    assert built(run("augment.custom=null")) == {}
    edit("mine.py", "** 2", "** 3")
    del sys.modules["mine"]  # a run's workers are new processes
    planned = dry_run(load_sweep("mine.yaml", [*SHORT, "augment.custom=null"]), Home.open(HOME))
    [miss] = misses(planned.missing.values(), planned.store)
    assert [change.field for change in miss.changes] == ["its source"]
    results = run("augment.custom=null")
    assert built(results)["base"] == 1
    assert [row["base.loss"] for row in results.trials if row["trial"] in before] == ["cross_entropy"]


@pytest.mark.parametrize(
    ("override", "message"),
    [
        (
            "base.loss=focal",
            "base.loss: 'focal' is not allowed; give cross_entropy, hinge, or module:function",
        ),
        ("base.loss=mien:focal", "base.loss: no module mien"),
        ("augment.custom=mine:nose", "augment.custom: mine:nose cannot be imported"),
    ],
)
def test_a_wrong_name_is_refused_before_any_stage(override, message):
    with pytest.raises(InputError, match=message):
        run(override)
    assert not list(HOME.glob("store/manifests/*"))


def test_a_new_metric_is_one_row_reuses_the_nets_and_can_be_maximised():
    fields = {"space": {"base.lr": [1e-4, 0.016], "ensemble": [1, 2]}, "hierarchy": None}
    plain = run_inline(small(**fields), HOME)
    search = {"objectives": "val_true_probability"}
    results = run_inline(small(**fields, name="more", study="confident:Confident", search=search), HOME)
    assert not built(results).keys() & {"base", "outputs"}
    rows = searched(results)
    assert sorted(row["val_error"] for row in rows) == sorted(row["val_error"] for row in searched(plain))
    values = [row["val_true_probability"] for row in rows]
    assert 0 < min(values) < 0.3 < max(values) == results.recommended["val_true_probability"] <= 1
    assert results.recommended["test_true_probability"] > 0.3
    assert "validation true probability" in results.recommendation.headline
