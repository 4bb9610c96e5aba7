"""A finished sweep rebuilds what is damaged or out of date, and no more."""

import json
import shutil

import pytest

from hdcnn_core.errors import InputError
from sweeps.commands.export import export
from sweeps.commands.status import status
from sweeps.results import integrity
from sweeps.stages.compress import CompressStage
from sweeps.stages.final_test import FinalTestStage
from sweeps.stages.finetune import FinetuneStage
from sweeps.stages.shared.scoring import PREDICTIONS
from tests.sweeps.inline import built, manifests, run_inline, small

pytestmark = pytest.mark.slow

SWEEP = {"space": {"pq": [None, {"s": 2, "k": 8}]}, "search": {"objectives": ["val_error"]}}


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    home = tmp_path_factory.mktemp("finished")
    return home, run_inline(small(**SWEEP), home)


@pytest.fixture
def home(finished, tmp_path):
    return shutil.copytree(finished[0], tmp_path / "home", ignore=shutil.ignore_patterns("ml*"))


def errors(results):
    return [(row["trial"], row["val_error"], row["test_error"]) for row in results.trials]


def damage(home, stage, change=lambda content: content[:-1] + bytes([content[-1] ^ 1])):
    file = home / "store" / "files" / manifests(home, stage)[0].digest
    file.write_bytes(change(file.read_bytes()))


@pytest.mark.parametrize(("stage", "how"), [("base", ()), ("fine", ()), ("compress", (lambda _: b"",))])
def test_a_run_rebuilds_a_damaged_weight_file_and_every_trial_exports(finished, home, tmp_path, stage, how):
    damage(home, stage, *how)
    results = run_inline(small(**SWEEP), home)
    assert (built(results), errors(results)) == ({stage: 1}, errors(finished[1]))
    for row in results.trials:
        assert (
            export("small", tmp_path / "model", trial=row["trial"], home=home).origin["trial"] == row["trial"]
        )


def test_lost_answers_are_rebuilt_and_status_sees_lost_weights(finished, home):
    for score in manifests(home, "score"):
        (home / "store" / "files" / score.parts[PREDICTIONS].digest).unlink(missing_ok=True)
    results = run_inline(small(**SWEEP), home)
    assert ("score" in built(results), errors(results)) == (True, errors(finished[1]))
    damage(home, "base", lambda content: content[:100])
    assert status("small", home=home).state == "unfinished"


def test_damage_that_a_run_does_not_read_is_found_by_export_and_rebuilt_by_the_next(
    finished, home, tmp_path, monkeypatch
):
    monkeypatch.setattr(integrity, "CHECKED_BYTES", 0)
    sweep = small(**SWEEP | {"search": {"objectives": ["val_error"], "constraints": {"components_run": 0}}})
    [compressed] = (row["trial"] for row in finished[1].trials if row["pq"])
    damage(home, "compress")
    assert "compress" not in built(run_inline(sweep, home))
    with pytest.raises(InputError, match="run the sweep again to rebuild"):
        export("small", tmp_path / "model", trial=compressed, home=home)
    assert built(run_inline(sweep, home)) == {"compress": 1}
    assert export("small", tmp_path / "model", trial=compressed, home=home).origin["trial"] == compressed


@pytest.mark.parametrize(
    ("spec", "again"),
    [(FinetuneStage, set()), (CompressStage, {"compress"}), (FinalTestStage, {"test"})],
)
def test_a_stages_new_version_redoes_only_what_used_that_stage(finished, home, monkeypatch, spec, again):
    monkeypatch.setattr(spec, "version", 2)
    results = run_inline(small(**SWEEP), home)
    assert built(results).keys() == again
    kept = {row["trial"] for row in finished[1].trials if not (row["pq"] and spec is CompressStage)}
    assert kept == {row["trial"] for row in results.trials} & {row["trial"] for row in finished[1].trials}


def test_the_costs_count_the_whitening_also_in_a_record_that_left_it_out(tmp_path):
    sweep = small(
        hierarchy=None, base={"iterations": 2}, space={"model.zca": [False, True]}, search={"finalists": 2}
    )
    results = run_inline(sweep, home := tmp_path / "home")
    plain, whitened = sorted(results.trials, key=lambda row: row["model.zca"])
    assert whitened["flops"] - plain["flops"] == 2 * 192**2
    assert whitened["peak_memory_bytes"] > plain["peak_memory_bytes"] + 4 * 192**2
    described = export("small", tmp_path / "model", trial=whitened["trial"], home=home)
    on_disk = sum((tmp_path / "model" / name).stat().st_size for name in described.files)
    assert whitened["model_bytes"] == pytest.approx(on_disk, rel=0.01)

    path = home / "sweeps" / "small" / "trials" / f"{whitened['trial']:05}.json"
    record = json.loads(path.read_text())
    del record["outcome"]["counts_zca"]
    record["outcome"]["metrics"] |= {cost: plain[cost] for cost in ("flops", "model_bytes")}
    path.write_text(json.dumps(record))
    again = run_inline(sweep, home)
    assert (again.trials, built(again)) == (results.trials, {})


def test_a_new_sweep_counts_again_the_operations_of_stages_that_release_0_5_stored(tmp_path):
    fields = {"model": {"backbone": "timm/test_resnet", "pretrained": False}, "base": {"iterations": 2}}
    fields |= {"fine": {"iterations": 1}, "search": {"objectives": ["flops"]}}
    fresh = run_inline(small(**fields), tmp_path)
    for stage in (*manifests(tmp_path, "base"), *manifests(tmp_path, "fine")):
        stage.result = {name: stage.result[name] for name in ("params", "bytes")} | {"flops": 1}
        (tmp_path / "store" / "manifests" / f"{stage.key}.json").write_text(stage.model_dump_json())
    results = run_inline(small(**fields, name="new"), tmp_path)
    assert ("flops" in built(fresh), built(results).keys()) == (False, {"flops"})
    for cost in ("flops", "train_flops"):
        assert [row[cost] for row in results.trials] == [row[cost] for row in fresh.trials]
