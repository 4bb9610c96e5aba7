"""Every built-in sweep, cut down to narrow nets, a few steps and stand-in images."""

import pytest

from sweeps.config.sweep_file import BUILT_IN, load_sweep
from tests.samples import pictures, write_parquet
from tests.sweeps.inline import run_inline

pytestmark = pytest.mark.slow

CLASSES = 6
STEPS = [f"{stage}.{field}" for stage in ("base", "fine") for field in ("iterations=2", "batch_size=4")]
FINETUNE = ["finetune.iterations=2", "finetune.batch_size=4"]
NIN = ["model.width=0.34", "data.size=8"]  # 65 rows, for the paper's 64 centres
IMAGENET_NIN = ["model.width=0.05", "data.size=48", "hierarchy.K=2"]
VGG = [
    "model.width=0.016",
    "data.size=16",
    "hierarchy.K=2",
    "pq.layers={fc6: {s: 14, k: 8}, fc7: {s: 4, k: 8}}",
]

# The overrides, and the rows that the sweep must give.
REDUCED = {
    "cifar100-best": (["model.width=0.1", "hierarchy.K=2"], 4),
    "cifar100-nin": ([*NIN, "hierarchy.K=2"], 3),
    "hdcnn-table1": ([*NIN, *FINETUNE, "hierarchy.K=2"], 7),
    "hdcnn-table2": ([*NIN, *FINETUNE, "hierarchy.K=2"], 6),
    "hdcnn-table2-imagenet-nin": (
        [
            *IMAGENET_NIN,
            "pq.layers={conv4: {s: 3, k: 8}, cccp7: {s: 2, k: 8}}",
        ],
        5,
    ),
    "hdcnn-table2-vgg16": (VGG, 2),
    "hdcnn-table3": (IMAGENET_NIN, 5),
    "hdcnn-table4": (VGG, 4),
    "hdcnn-figure2": ([*NIN, *FINETUNE, "hierarchy.K=[2, 3]"], 8),
    "hdcnn-figure4": (IMAGENET_NIN, 8),
}
FC = ["model.width=0.02", "base.iterations=2", "base.batch_size=4", "search.max_width=6", "search.seeds=1"]
# The overrides, and the searches that the sweep must have.
REDUCED_FC = {
    "fc-table3": ([], 3),
    "fc-table4": ([], 3),
    "fc-hinge": ([], 3),
    "fc-tiny-imagenet-100": (["data.classes=3"], 3),
    "fc-deeper-wider": (["space.data=[{classes: 4, per_class: 6}, {classes: 6, per_class: 4}]"], 4),
}


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    folder = tmp_path_factory.mktemp("built-in")
    write_parquet(folder / "train.parquet", *pictures(6, classes=CLASSES), names=list("abcdef"))
    return folder


def test_none_is_left_out():
    assert {*REDUCED, *REDUCED_FC, "quickstart", "quickstart-fc"} == BUILT_IN.keys()


@pytest.mark.parametrize("name", REDUCED)
def test_it_gives_all_its_rows_and_tests_its_finalists(folder, name):
    overrides, rows = REDUCED[name]
    sweep = load_sweep(name, [f"data.source={folder / 'train.parquet'}", *STEPS, *overrides])
    results = run_inline(sweep, folder / "home")
    assert ([row["cause"] for row in results.trials], results.problems) == ([None] * rows, [])
    tested = [row["variant"] for row in results.trials if row["test_top5_error"] is not None]
    assert set(tested) == {None, *sweep.variants, *sweep.controls}


@pytest.mark.parametrize("name", REDUCED_FC)
def test_an_fc_study_tests_the_best_head_of_each_pair(folder, name):
    overrides, searches = REDUCED_FC[name]
    sweep = load_sweep(
        name, [f"data.source={folder / 'train.parquet'}", *FC, "search.max_depth=1", *overrides]
    )
    results = run_inline(sweep, folder / "home", reported=True)
    assert (results.states.keys(), results.problems) == ({"complete"}, [])
    tested = [row["variant"] for row in results.trials if row["test_error"] is not None]
    assert tested == [None] * searches + [*sweep.variants] * searches
    assert results.report.verdicts[0]["comparisons"]
