"""Frozen layers run once per image, whichever trial, sweep or version of the data asks."""

import shutil

import pytest
import torch
from safetensors.torch import load_file

from hdcnn_core.deploy import predict
from hdcnn_core.errors import InputError
from sweeps.commands.export import export
from sweeps.commands.gc import collector
from sweeps.engine import context
from sweeps.engine.home import Home
from sweeps.stages import features
from tests.sweeps.frozen.conftest import with_random_weights, write_digits
from tests.sweeps.inline import built, dry_run, manifests, run_inline, searched

pytestmark = pytest.mark.slow

ADAMW = {"optimizer": "adamw", "epochs": 2, "batch_size": 16, "lr": 0.002}


def extracted(results):
    return results.stages["features"].images


def weights(home):
    [base] = manifests(home, "base")
    return load_file(home / "store" / "files" / base.digest)


def test_heads_seeds_folds_and_sweeps_share_one_pass(tmp_path, frozen):
    space = {"model.head": [[], [16]], "seed": [0, 1]}
    first = run_inline(frozen(base=ADAMW, space=space, search={"folds": 3}), tmp_path)
    assert extracted(first) == 120 + 40
    second = run_inline(frozen(name="other"), tmp_path)
    assert "features" not in built(second)
    assert second.recommended["test_error"] < 30
    assert max(base.size for base in manifests(tmp_path, "base")) < 20_000  # no copy of the backbone


def test_only_new_images_and_classes_go_through_the_backbone(tmp_path, frozen, photos):
    run_inline(frozen(), tmp_path / "home")
    write_digits(photos, 2, start=30)
    assert extracted(run_inline(frozen(), tmp_path / "home")) == 8
    write_digits(write_digits(photos, 12, [7]), 3, [7], "test", 100)
    grown = run_inline(frozen(), tmp_path / "home")
    assert extracted(grown) == 15
    fresh = run_inline(frozen(), tmp_path / "fresh")
    for metric in ("val_error", "test_error"):
        assert grown.recommended[metric] == fresh.recommended[metric]


def test_other_weights_sizes_and_cuts_do_not_share_features(tmp_path, frozen):
    run_inline(frozen(), tmp_path)
    assert extracted(run_inline(frozen({"size": 64}), tmp_path)) == 160
    assert extracted(run_inline(frozen({"frozen": -1}, base=ADAMW, augment={"copies": 1}), tmp_path)) == 160


@pytest.mark.parametrize("limit", [(context, "RESIDENT_CPU_BYTES"), (features, "MAX_BYTES")])
def test_streamed_or_recomputed_features_train_the_same_net(tmp_path, frozen, monkeypatch, limit):
    sweep = frozen(
        {"frozen": -1}, base=ADAMW, augment={"flip": True, "copies": 3, "scale": 1.3, "color": 0.2}
    )
    cached = run_inline(sweep, tmp_path / "cached")
    assert extracted(cached) == 3 * 120 + 40
    monkeypatch.setattr(*limit, 100)
    other = run_inline(sweep, tmp_path / "other")
    assert extracted(other) == (0 if limit[0] is features else extracted(cached))
    torch.testing.assert_close(weights(tmp_path / "other"), weights(tmp_path / "cached"), atol=2e-3, rtol=0)


@pytest.mark.parametrize(
    "fields",
    [
        {"score": {"views": 2}, "search": "default"},
        {"score": {"views": 10}, "base": ADAMW, "augment": {"copies": None}, "model": {"head": [8]}},
        {
            "model": {"frozen": -2},
            "base": ADAMW | {"warm_start": True},
            "search": {"refit": True, "folds": 1},
        },
        {"model": {"frozen": False}, "base": ADAMW | {"warm_start": True}},
        {"hierarchy": {"K": 2}, "fine": ADAMW, "search": {"folds": 2}},
        {
            "model": {"frozen": -1},
            **{"base": ADAMW, "fine": ADAMW, "finetune": ADAMW},
            **{"hierarchy": {"K": 2}, "compression": {"int8": True}},
        },
    ],
)
def test_the_export_predicts_what_was_tested(tmp_path, frozen, photos, fields):
    sweep, home = frozen(**fields), tmp_path / "home"
    planned = {key.partition("-")[0] for key in dry_run(sweep, Home.open(home)).missing}
    results = run_inline(sweep, home, reported=True)
    assert not results.problems
    assert planned == built(results).keys()
    [row] = searched(results)
    export("small", out=tmp_path / "model", trial=row["trial"], home=home)
    shutil.rmtree(home)
    answers = list(predict(tmp_path / "model", [photos / "test"]))
    wrong = sum(answer.label != answer.path.split("/")[-2] for answer in answers)
    assert 100 * wrong / len(answers) == row["test_error"]


def test_a_warm_start_begins_at_the_closed_form_head(tmp_path, frozen):
    closed = run_inline(frozen(), tmp_path).recommended
    still = ADAMW | {"lr": 1e-9, "warm_start": True}
    warm = run_inline(frozen({"frozen": -1}, base=still, augment={"copies": 1}), tmp_path).recommended
    assert (warm["val_error"], warm["test_error"]) == (closed["val_error"], closed["test_error"])
    assert (warm["flops"], warm["params"]) == (closed["flops"], closed["params"])


def test_a_damaged_shard_is_computed_again(tmp_path, frozen):
    before = run_inline(frozen(), tmp_path).recommended
    for stage in manifests(tmp_path, "features"):
        (tmp_path / "store" / "files" / stage.parts["0"].digest).write_bytes(b"cut short")
    after = run_inline(frozen(), tmp_path)
    assert extracted(after) >= 120
    assert after.recommended["test_error"] == before["test_error"]


def test_gc_keeps_features_while_a_sweep_needs_them(tmp_path, frozen, monkeypatch):
    monkeypatch.setattr(collector, "ADOPTION_SECONDS", 0)
    run_inline(frozen(), tmp_path)
    collector.gc(home=tmp_path, free=True, hours=0)
    assert not built(run_inline(frozen(), tmp_path))
    shutil.rmtree(tmp_path / "sweeps" / "small")
    collector.gc(home=tmp_path, free=True, hours=0)
    assert not [path for path in (tmp_path / "store").rglob("*") if path.is_file()]


@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": {"backbone": "tiny", "pretrained": None}}, "model.frozen: needs pretrained weights"),
        ({"model": {"head": [8]}}, "lda fits a linear head"),
        ({"model": {"frozen": 1}}, "lda fits a linear head"),
        ({"ensemble": 2}, "every member the same head"),
        ({"score": {"views": "dense"}}, "dense views cannot go with"),
    ],
)
def test_settings_that_cannot_work_are_refused(frozen, fields, message):
    with pytest.raises(InputError, match=message):
        frozen(**fields)


def test_the_fc_study_searches_heads_and_compares_backbones_on_cached_features(tmp_path, frozen, pretrained):
    models = [pretrained, with_random_weights("timm/test_vit", tmp_path)]
    search = {"folds": 1, "max_width": 16, "max_depth": 2}
    sweep = frozen(study="fc", base=ADAMW, search=search, space={"model": models})
    results = run_inline(sweep, tmp_path, reported=True)
    assert (sweep.sampler, extracted(results), results.problems) == ("greedy", 2 * 160, [])
    assert len(searched(results)) >= 2 * 4
    assert {row["backbone_layers"] for row in searched(results)} == {25, 31}  # all of them, though frozen
    assert results.report.verdicts[0]["verdict"] != results.report.verdicts[1]["verdict"] == "not tested"
