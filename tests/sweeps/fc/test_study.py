"""Whole FC studies, with real stages and a real MLflow store."""

import json
import re
import statistics

import pytest
from scipy import stats

from hdcnn_core.errors import InputError
from sweeps.config.sweep_file import load_sweep
from sweeps.stages.base import BaseStage
from sweeps.studies.fc import published
from sweeps.studies.fc.report import fc_report
from tests.samples import pictures, write_parquet
from tests.sweeps.inline import built, manifests, mlflow_runs, open_run, run_inline, small

pytestmark = pytest.mark.slow


def fc(head=None, **fields):
    model = {"backbone": "tiny", "width": 0.5} | ({} if head is None else {"head": head})
    return small(**{"study": "fc", "model": model} | fields)


def by_head(results):
    return {tuple(row["model.head"]): row for row in results.trials}


def test_screened_heads_are_marked_and_have_no_error_of_their_own(tmp_path):
    sweep = fc(search={"max_width": 32, "max_depth": 1, "screening": {"keep": 1}})
    results = run_inline(sweep, tmp_path, tracked=True, reported=True)
    rows = by_head(results)
    assert results.states == {"complete": 2, "pruned": 2}
    assert (built(results)["base"], built(results)["screen"]) == (2, 1)
    chosen = min((head for head in rows if head), key=lambda head: rows[head]["screened_val_error"])
    assert {head for head, row in rows.items() if row["val_error"] is not None} == {(), chosen}
    assert rows[chosen]["screened_val_error"] < 60  # chance is 90
    runs = {run.info.run_id: run for run in mlflow_runs(tmp_path)[1]}
    assert len(runs) == 4
    for row in rows.values():
        run = runs[row["mlflow_run_id"]]
        assert (run.data.tags["state"], run.data.metrics.get("val_error")) == (row["state"], row["val_error"])
        assert run.info.status == {"complete": "FINISHED", "pruned": "KILLED"}[row["state"]]
    assert (results.folder / "report.html").read_text().count('class="screened"') == 4
    again = run_inline(sweep, tmp_path, tracked=True, reported=True)
    assert (again.trials, built(again)) == (results.trials, {})


def test_a_stopped_net_is_never_stored_or_ranked_and_a_resumed_sweep_keeps_the_bar(tmp_path):
    def sweep(rates, **search):
        return fc([], space={"base.lr": rates}, search={"early_stopping": {"grace": 0.5}} | search)

    run_inline(sweep([0.016]), tmp_path, tracked=True)
    results = run_inline(sweep([0.016, 1e-7], finalists=2), tmp_path, tracked=True)
    stopped = results.trials[1]
    assert (stopped["state"], stopped["cause"]) == ("pruned", "base: stopped after epoch 2 of 3")
    assert (stopped["val_error"], stopped["finalist"], results.ranking) == (None, False, [0])
    assert (len(manifests(tmp_path, "base")), built(results), results.stages["base"].stopped) == (1, {}, 1)
    [run] = [run for run in mlflow_runs(tmp_path)[1] if run.info.run_id == stopped["mlflow_run_id"]]
    assert (run.info.status, run.data.tags["state"]) == ("KILLED", "pruned")
    assert "base.val_error" in run.data.metrics
    assert run_inline(sweep([0.016, 1e-7], early_stopping=None), tmp_path, tracked=True).states == {
        "complete": 2
    }


def test_seeds_repeat_the_finalists_and_give_students_interval(tmp_path, monkeypatch):
    def sweep(seeds):
        return fc([16], base={"iterations": 9, "batch_size": 32}, search={"seeds": seeds})

    def all_but_seed_2(stage, context, build=BaseStage.build):
        return build(stage, context) if stage.seed != 2 else 1 / 0

    with monkeypatch.context() as patch:
        patch.setattr(BaseStage, "build", all_but_seed_2)
        first = run_inline(sweep(3), tmp_path, tracked=True)
    assert (first.best["seeds"], "was not repeated" in first.problems[0]) == (2, True)
    results = run_inline(sweep(3), tmp_path, tracked=True)
    best = results.best
    assert (len(results.trials), best["seeds"], built(results)["base"], results.problems) == (1, 3, 1, [])
    assert sorted(net.spec["seed"] for net in manifests(tmp_path, "base")) == [0, 1, 2]
    for split, stage in (("val", "score"), ("test", "test")):
        errors = [found.result["errors"][f"{split}_error"] for found in manifests(tmp_path, stage)]
        low, high = stats.ttest_1samp(errors, 0).confidence_interval()
        expected = [statistics.fmean(errors), max(0, low), min(100, high)]
        assert [best[f"{split}_error_{end}"] for end in ("mean", "low", "high")] == pytest.approx(expected)
    assert mlflow_runs(tmp_path)[1][0].data.metrics["test_error_mean"] == best["test_error_mean"]
    assert run_inline(sweep(1), tmp_path, tracked=True).best["test_error_mean"] is None


def test_each_pair_has_its_own_finalist_front_and_variants(tmp_path):
    space = {
        "data": [{"classes": 2, "per_class": 50}, {"classes": 10, "per_class": 10}],
        "model.head": [[], 16],
    }
    sweep = fc(space=space, base={"iterations": 4}, variants={"hinge": {"base.loss": "hinge"}})
    results = run_inline(sweep, tmp_path, reported=True)
    searches = json.loads((results.folder / "summary.json").read_text())["searches"]
    assert [search["per"]["data"]["classes"] for search in searches] == [10, 2]
    for search in searches:
        rows = [row for row in results.trials if json.loads(row["search"]) == search["per"]]
        [finalist], [hinge] = (
            [r for r in rows if r["finalist"] and r["variant"] == v] for v in (None, "hinge")
        )
        assert finalist["val_error"] == min(row["val_error"] for row in rows if not row["variant"])
        assert (hinge["model.head"], hinge["data"]) == (finalist["model.head"], finalist["data"])
        assert any(row["pareto"] for row in rows)
    assert [data.images for data in manifests(tmp_path, "data")] == [100, 100]


def test_an_hd_cnn_with_a_head_that_was_found_reuses_its_base_net(tmp_path):
    found = run_inline(fc(space={"model.head": [[32, 16]], "base.held_out": [False]}), tmp_path).best
    model = {"backbone": "tiny", "width": 0.5, "head": found["model.head"]}
    fields = {"pq": {"layers": {"head1": {"s": 4, "k": 8}}}, "finetune": {"iterations": 2, "batch_size": 3}}
    results = run_inline(small(name="hd", model=model, controls=["double_width"], **fields), tmp_path)
    assert (results.states, built(results)["base"]) == ({"complete": 2}, 1)  # the one is double_width's
    assert results.best["base_val_error"] == found["val_error"]
    assert results.trials[1]["params"] == pytest.approx(4 * found["params"], rel=0.05)


def test_a_ceiling_below_the_classes_is_refused(tmp_path):
    with pytest.raises(InputError, match=r"search\.max_width: 8 is below the 10 classes"):
        run_inline(fc(search={"max_width": 8}), tmp_path)


def test_published_figures_stand_only_beside_the_papers_setting_and_names_stay_text(tmp_path, monkeypatch):
    folder = tmp_path / "<img src=x>"
    write_parquet(folder / "train.parquet", *pictures(5, classes=10), names=["automobile", *"abcdefghi"])
    full = [f"data.source={folder}", "model.backbone=cnn2", "search.sampler=grid", "space.model.head=[256]"]
    full.append("search.seeds=1")
    reduced = load_sweep("fc-table3", [*full, "model.width=0.03", "base.iterations=1"])
    page = run_inline(reduced, tmp_path / "home", reported=True).report.page
    assert "&lt;img src=x&gt;" in page
    assert "<img" not in page

    run = open_run(reduced, tmp_path / "home")
    [trial] = run.stored.trials

    def figures(*overrides):
        settings = load_sweep("fc-table3", [*full, *overrides]).settings({})
        run.records.save(trial.model_copy(update={"settings": settings}))
        page = fc_report(run.stored).page
        return set(re.findall(r"92\.02|4096×256×10, 92\.29|50,000", page))

    assert figures() == set()
    monkeypatch.setattr(published.all_published()["cifar10"].known_by, "images", 50)
    assert figures() == figures("seed=3") == {"92.02", "4096×256×10, 92.29", "50,000"}
    for change in ("recipe=fast", "base.epochs=10", "base.loss=hinge", "model.width=0.5"):
        assert figures(change, "data.resize=crop") == {"50,000"}


def test_one_search_over_two_data_sets_reports_them_apart(tmp_path):
    sweep = fc([], space={"data.classes": [2, 3]}, base={"iterations": 2}, search={"per": []})
    page = run_inline(sweep, tmp_path, reported=True).report.page
    assert {"2", "3"} == set(re.findall(r"<h3>digits \((\d) classes", page))
