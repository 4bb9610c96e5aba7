"""Cross-validation, and the refit of a finalist."""

import numpy as np
import pytest
from hypothesis import given
from hypothesis import strategies as st
from safetensors.numpy import load_file

from hdcnn_core.data.folds import assign_folds, held_out_of
from hdcnn_core.errors import InfeasibleError
from tests.sweeps.inline import built, manifests, run_inline, searched, small


def arrays(home, file):
    return load_file(home / "store" / "files" / file.digest)


@given(st.integers(0, 2**32), st.integers(2, 5), st.booleans())
def test_folds_split_no_group_and_no_duplicates(seed, folds, grouped):
    rng = np.random.default_rng(seed)
    image = rng.integers(300, size=200)
    labels, groups = image % 4, rng.integers(2000, size=200) // 3 if grouped else None
    found = assign_folds([int(n).to_bytes(16) for n in image], labels, groups, folds)
    assert set(found) == set(range(folds))
    for together in (image, *[groups] * grouped):
        assert all(len(set(found[together == value])) == 1 for value in set(together))
    if not grouped:
        _, first = np.unique(image, return_index=True)
        assert all(np.ptp(np.bincount(found[first][labels[first] == c])) <= 1 for c in range(4))


def test_too_few_groups_are_named():
    with pytest.raises(InfeasibleError, match="3 is above the 2 groups"):
        assign_folds([bytes([n]) for n in range(1, 9)], np.arange(8) % 2, np.arange(8) // 4, 3)


def test_a_class_keeps_its_only_image_for_fitting():
    labels = np.repeat([0, 1, 2], [1, 2, 30])
    assert np.bincount(labels[held_out_of(labels)]).tolist() == [0, 1, 3]


@pytest.mark.slow
def test_every_image_outside_the_test_split_is_scored_once_by_a_net_that_never_saw_it(tmp_path, frozen):
    [row] = run_inline(frozen(search={}), tmp_path).trials
    [data], [folds], [pool] = (manifests(tmp_path, stage) for stage in ("data", "folds", "pool"))
    data, pooled = arrays(tmp_path, data), arrays(tmp_path, folds)["validation"]
    assert sorted(pooled) == sorted(set(range(160)) - set(data["test"]))
    for splits in (arrays(tmp_path, part) for part in folds.parts.values()):
        assert sorted(np.concatenate(list(splits.values()))) == sorted(pooled)
    guesses = arrays(tmp_path, pool.parts["guesses"])["model"]
    assert row["val_error"] == pytest.approx(100 * (guesses != data["labels"][pooled]).mean())
    by_fold = [score.result["errors"]["val_error"] for score in manifests(tmp_path, "score")]
    assert (len(by_fold), row["val_error"]) == (3, pytest.approx(np.mean(by_fold)))


@pytest.mark.slow
def test_folds_keep_a_sources_groups_together(tmp_path, frozen, photos):
    run_inline(frozen(data={"source": str(photos), "group": r"(\d)\.png"}, search={"folds": 3}), tmp_path)
    [folds] = manifests(tmp_path, "folds")
    groups = load_file(tmp_path / "store" / "files" / folds.inputs["groups"])["groups"]
    assert len(set(groups)) == 10
    for splits in (arrays(tmp_path, part) for part in folds.parts.values()):
        assert set(groups[splits["validation"]]).isdisjoint(groups[splits["fit"]])


@pytest.mark.slow
def test_a_refit_trains_every_stage_on_all_images_and_keeps_the_groups(tmp_path):
    plain = run_inline(small(), tmp_path)
    refitted = run_inline(small(search={"refit": True}), tmp_path, reported=True)
    assert searched(refitted)[0]["val_error"] == searched(plain)[0]["val_error"]
    assert built(refitted).keys() == {"refit", "base", "fine", "test", "timing"}
    [data], [base] = (
        manifests(tmp_path, "data"),
        [b for b in manifests(tmp_path, "base") if "splits" in b.inputs],
    )
    images = sum(data.result["splits"].values()) - data.result["splits"]["test"]
    assert (base.images, refitted.problems) == (3 * 32 * -(-images // 32), [])


@pytest.mark.slow
def test_an_ensemble_of_hdcnns_is_cross_validated_and_reported(tmp_path):
    results = run_inline(small(ensemble=2, search={"folds": 2}, controls=["base"]), tmp_path, reported=True)
    [row], [base] = searched(results), [row for row in results.trials if row["variant"] == "base"]
    assert (row["base_val_error"], results.problems) == (base["val_error"], [])
    assert "Most common mistakes" in results.report.page
