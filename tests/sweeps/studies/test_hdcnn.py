"""The parts of the method, as a sweep file sets them."""

import weakref

import pyarrow.parquet as pq
import pytest

from hdcnn_core.data.cifar100 import SUPERCLASSES
from hdcnn_core.errors import InputError
from sweeps.engine.home import Home
from sweeps.sources.data import open_subsets
from sweeps.stages import timing
from sweeps.stages.shared import net_loader
from tests.sweeps.inline import built, manifests, run_inline, searched, small

FINETUNE = {"iterations": 4, "batch_size": 32, "lr": 0.005}
HALVES = {"low": [0, 1, 2, 3, 4], "high": [5, 6, 7, 8, 9]}

pytestmark = pytest.mark.slow


def by(results, *names):
    return {tuple(row[name] for name in names): row for row in searched(results)}


def test_fine_tuning_shares_the_components_and_is_compared_with_the_untouched_base_net(tmp_path):
    space = {"finetune": [None, FINETUNE | {"lambda": 0}, FINETUNE], "pq": [None, {"s": 2, "k": 8}]}
    results = run_inline(small(space=space, search={"finalists": 6}, controls=["base"]), tmp_path)
    assert [built(results)[stage] for stage in ("base", "fine", "finetune", "compress")] == [1, 2, 2, 6]
    [flat] = [row for row in results.trials if row["control"]]
    bases = {(row["base_val_error"], row["base_test_error"]) for row in results.trials}
    assert bases == {(flat["val_error"], flat["test_error"])}
    parts = [part.digest for tuned in manifests(tmp_path, "finetune") for part in tuned.parts.values()]
    assert len(set(parts)) == 6


def test_one_base_net_serves_every_cut_and_a_later_cut_costs_less(tmp_path):
    results = run_inline(small(space={"model.shared": [0, 1, None, 2, 3, 4]}, finetune=FINETUNE), tmp_path)
    rows = by(results, "model.shared")
    assert (built(results)["base"], built(results)["fine"]) == (1, 2 * 5)
    assert rows[4,]["state"] == "infeasible"
    for cost in ("params", "flops", "model_bytes", "train_flops"):
        assert rows[0,][cost] > rows[1,][cost] == rows[None,][cost] > rows[2,][cost] > rows[3,][cost]
    assert max(row["val_error"] or 0 for row in rows.values()) < 30


def test_confidence_skips_components_and_trains_nothing(tmp_path):
    results = run_inline(small(space={"gating.confidence": [0.01, 0.9, None]}), tmp_path)
    always, often, never = (by(results, "gating.confidence")[value,] for value in (0.01, 0.9, None))
    assert always["components_run"] == 0 < often["components_run"] < never["components_run"] == 2
    assert always["val_error"] == always["base_val_error"]
    assert built(results)["outputs"] == 1 + (results.recommended["variant"] == "base")


def test_dense_testing_costs_its_pixels_and_shares_a_column_with_counts(tmp_path):
    results = run_inline(small(space={"score.views": [1, "dense"]}, score={"scales": [1, 2]}), tmp_path)
    rows = by(results, "score.views")
    assert rows["dense",]["flops"] == pytest.approx((1 + 4) * rows[1,]["flops"], rel=0.01)
    assert pq.read_table(results.folder / "trials.parquet")["score.views"].to_pylist()[:2] in (
        ["1", "dense"],
        ["dense", "1"],
    )


def test_the_papers_recipe_learns_the_hierarchy_from_a_net_that_has_not_seen_its_images(tmp_path):
    run_inline(small(recipe="paper", finetune=None, base={"epochs": 2, "batch_size": 10}), tmp_path)
    nets = {net.images: net.digest for net in manifests(tmp_path, "base")}
    assert [stage.inputs["base"] for stage in manifests(tmp_path, "confusion")] == [nets[2 * 280]]
    assert {stage.inputs["base"] for stage in manifests(tmp_path, "fine")} == {nets[2 * 320]}


def test_given_groups_replace_the_learned_ones_in_any_subset_and_may_still_grow(tmp_path):
    data = {"source": "digits", "per_class": 40, "classes": ["1", "3", "8", "9"]}
    hierarchy = {"groups": HALVES | {"none": [0, 7]}, "K": 99}
    assert "confusion" not in built(run_inline(small(data=data, hierarchy=hierarchy), tmp_path))
    assert {tuple(stage.spec["classes"]) for stage in manifests(tmp_path, "fine")} == {(0, 1), (2, 3)}
    run_inline(small(data=data, hierarchy=hierarchy | {"gamma": 1e6, "max_size": 3}), tmp_path)
    assert sorted(len(stage.spec["classes"]) for stage in manifests(tmp_path, "fine")) == [2, 2, 3, 3]


@pytest.mark.parametrize(
    ("groups", "message"),
    [
        (HALVES | {"odd": ["one"]}, "no class is called 'one'"),
        ([HALVES["low"]], "the class '5' and 4 more are in no group"),
        ("cifar100", "the class '0' and 9 more are in no group"),
    ],
)
def test_groups_that_do_not_fit_the_data_are_refused_before_training(tmp_path, groups, message):
    with pytest.raises(InputError, match=message):
        open_subsets(small(variants={"given": {"hierarchy.groups": groups}}), Home.open(tmp_path))


def test_the_superclasses_are_those_of_the_real_cifar_100(tmp_path, real_data):
    [subset] = open_subsets(
        small(data={"source": str(real_data / "cifar100")}, hierarchy={"groups": "cifar100"}),
        Home.open(tmp_path),
    )
    assert sorted(name for group in SUPERCLASSES for name in group) == sorted(subset.names)
    assert list(map(len, SUPERCLASSES)) == [5] * 20


def test_scoring_holds_one_component_at_a_time(tmp_path, monkeypatch):
    alive, counts, load = weakref.WeakSet(), [], net_loader.load_component

    def counted(*arguments):
        alive.add(component := load(*arguments))
        counts.append(sum(not held.classifier.bias.is_meta for held in alive))
        return component

    monkeypatch.setattr(net_loader, "load_component", counted)
    monkeypatch.setattr(timing, "RESIDENT_BYTES", 0)
    groups = [[n, n + 1] for n in range(0, 10, 2)]
    results = run_inline(
        small(hierarchy={"groups": groups}, space={"pq": [None, {"s": 2, "k": 8}]}), tmp_path
    )
    assert results.best["peak_memory_bytes"] > 0
    assert len(counts) > 15
    assert max(counts) == 1
