"""A home that an earlier release wrote opens whole. Each archive is such a home, without MLflow's files."""

import json
import shutil
from pathlib import Path

import pyarrow.parquet as pq
import pytest

from sweeps.config import recipes
from sweeps.studies.hdcnn.timing import TIMED
from tests.sweeps.inline import built, run_inline, small

pytestmark = pytest.mark.slow

HOMES = Path(__file__).with_name("homes")
ARCHIVES = sorted(HOMES.iterdir())
SPACE = {"pq": [None, {"s": 2, "k": 8}], "fine": [{"iterations": 3}]}
FIELDS = {"space": SPACE, "fine": {}, "hierarchy": {"K": 2, "gamma": 2}}


@pytest.fixture(params=ARCHIVES, ids=lambda path: path.name)
def home(request, tmp_path):
    shutil.unpack_archive(request.param, tmp_path, filter="data")
    return tmp_path


def tables(home):
    """Run its sweep. Return the results, and the rows of the table before and after."""
    table = home / "sweeps" / "small" / "trials.parquet"
    before = pq.read_table(table).drop_columns("mlflow_run_id").to_pylist()
    results = run_inline(small(**FIELDS), home, tracked=True, reported=True)
    after = pq.read_table(table).to_pylist()
    for old, new in zip(before, after, strict=False):
        assert json.loads(old.pop("fine")).items() <= json.loads(new["fine"]).items()
    return results, before, after


@pytest.mark.parametrize("home", ARCHIVES[3:], indirect=True, ids=lambda path: path.name)
def test_its_sweep_has_the_same_results_and_builds_nothing(home):
    results, before, after = tables(home)
    assert (built(results), results.problems, results.recommended) == ({}, [], results.best)
    for old, new in zip(before, after, strict=True):
        assert old.items() <= new.items()


@pytest.mark.parametrize("home", ARCHIVES[:3], indirect=True, ids=lambda path: path.name)
def test_a_sweep_whose_base_net_is_as_good_keeps_its_results_and_gains_a_row_for_it(home):
    results, before, (*after, base) = tables(home)
    # Release 0.1 keyed `compress` in another way, and timing a finalist takes its compressed components.
    assert built(results).keys() - {"compress"} == {"outputs", "score", "test", "timing"}
    assert (base["variant"], base["recommended"], results.problems) == ("base", True, [])
    assert base["val_error"] == before[0]["base_val_error"]
    for old, new in zip(before, after, strict=True):
        assert {name for name in old if old[name] != new[name]} <= {*TIMED, "timed_on"}
    assert built(run_inline(small(**FIELDS), home)) == {}


def test_its_sweep_can_be_extended_from_its_stored_weights(home):
    fields = FIELDS | {
        "space": SPACE | {"gating.confidence": [None, 0.01]},
        "controls": ["int8", "equal_compute"],
    }
    [before] = set(pq.read_table(home / "sweeps/small/trials.parquet")["base_val_error"].to_pylist())
    results = run_inline(small(**fields), home)
    assert results.states == {"complete": 6}
    assert (built(results)["base"], "fine" in built(results)) == (1, False)  # the one is equal_compute's
    assert {row["base_val_error"] for row in results.trials if row["variant"] != "equal_compute"} == {before}


def test_a_sweep_keeps_the_recipe_that_it_began_with_and_a_new_one_gets_todays(tmp_path, monkeypatch):
    first = run_inline(small(), tmp_path)
    monkeypatch.setitem(recipes.RECIPES, "fast", {"any": {"base": {"lr": 0.001}}})
    assert run_inline(small(), tmp_path).trials == first.trials
    assert built(run_inline(small(name="new"), tmp_path))["base"] == 1
