import shutil
from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from hdcnn_core.data import shards
from hdcnn_core.errors import InputError
from ray_jobs import cli
from sweeps.report import sweep_report, write_report
from tests.sweeps.inline import SMALL, run_inline, small
from tests.sweeps.report.conftest import opened, result_of, texts
from tests.sweeps.test_upgrade import FIELDS

pytestmark = pytest.mark.slow


def page_of(home, name="small"):
    return BeautifulSoup(sweep_report(opened(home, name), rebuild=True).page, "html.parser")


def test_a_grid_has_every_part_and_leads_with_the_answer(finished):
    page = page_of(finished)
    assert texts(page, "h2")[0].startswith("Recommended: trial ")
    assert "HD-CNN" in texts(page, "h2")[1]
    assert [link["href"][1:] for link in page.select("nav a")] == [
        p["data-part"] for p in page.select("[data-part]")
    ]
    assert texts(page, ".verdict .forest th") == ["base net", "equal-compute net", "average of two nets"]
    assert [len(page.select(s)) for s in ("#trials tbody tr", "polyline", ".group img")] == [19, 16, 10]
    assert sorted(texts(page, ".importance > tr > th")) == ["K", "pq", "β", "γ"]
    assert "unpaired" not in page.text
    assert page.select(".cases img")
    for case in page.select(".cases > tr"):
        coarse, *_, final = ("true" in cell.div["class"] for cell in case("td")[1:] if cell.div)
        assert (coarse, final) == ((False, True) if "corrected" in case.text else (True, False))


@pytest.mark.parametrize(
    ("fields", "stop_after", "headline"),
    [
        ({}, None, "HD-CNN"),
        ({}, 0, "No trial has finished yet"),
        ({"hierarchy": None}, None, "The most accurate is flat trial 0"),
        ({"hierarchy": {"K": 2, "max_size": 2}}, None, "No trial completed"),
        (
            {"space": {"gating.beta": [1, 2, 3]}, "search": {"constraints": {"flops": 1}}},
            None,
            "No trial meets the constraints",
        ),
        ({"space": {"hierarchy": [None, {"K": 2}]}, "search": {"objectives": "flops"}}, None, "HD-CNN"),
        (
            {"space": {"gating.beta": {"low": 0.5, "high": 50, "log": True}}, "search": {"trials": 14}},
            14,
            "HD-CNN",
        ),
        ({"space": {"data.classes": [3, 4]}, "variants": {"gated": {"gating.beta": 1}}}, None, "HD-CNN"),
    ],
)
def test_a_sweep_of_any_shape_has_a_page(home, fields, stop_after, headline):
    results = run_inline(small(name="shape", **fields), home, stop_after)
    page = page_of(home, "shape")
    assert headline in texts(page, ".verdict h2")[0]
    assert len(page.select("#trials tbody tr")) == len(results.trials)
    assert len(page.select("[data-view]")) == len({row.get("data.classes") for row in results.trials})


def test_a_further_maximised_objective_leads_the_table_and_has_its_charts(home, tmp_path):
    name, space = "val_true_probability", {"hierarchy.K": [2, 3], "gating.beta": [1, None]}
    study = {"name": "sure", "study": "tests.sweeps.report.confident:Confident", "space": space}
    results = run_inline(small(**study, search={"objectives": [name]}), home)
    page = page_of(home, "sure")
    values = sorted((row[name] for row in results.trials), reverse=True)
    assert texts(page, "#trials th")[-1] == "Validation true probability"
    assert texts(page, "#trials td:last-child") == [f"{value:.4g}" for value in values]
    assert f"{values[0]:.4g} validation true probability" in texts(page, "h2")[0]
    [card] = (card for card in page.select(".card") if "by validation true probability" in card.h3.text)
    assert texts(card, "dd")[-1] == f"{values[0]:.4g}"
    charts = {"Error against validation true probability", "True probability against K", "Error against K"}
    assert charts < set(texts(page, "figcaption"))
    both = Path(write_report("small", "sure", home=home, out=tmp_path / "both.html")).read_text("utf-8")
    assert texts(BeautifulSoup(both, "html.parser").figure, ".letters text") == ["B", "A"]

    run_inline(small(**study, search={"constraints": {name: 2}}), home)
    assert f"None has {name} ≥ 2" in page_of(home, "sure").text


def test_an_fc_study_keeps_its_own_page_and_can_be_compared(home, tmp_path):
    run_inline(small(name="heads", study="fc", space={"model.head": [[], [8]]}), home)
    assert texts(page_of(home, "heads"), "h2")[1] == "The paper's conclusions"
    page = Path(write_report("heads", "small", home=home, out=tmp_path / "both.html")).read_text("utf-8")
    assert len(BeautifulSoup(page, "html.parser").select(".models > tr")) == 2


def test_shards_and_outputs_in_pieces_give_the_same_pictures(finished, tmp_path, monkeypatch):
    monkeypatch.setattr(shards, "ONE_FILE_BYTES", 0)
    monkeypatch.setattr(shards, "SHARD_BYTES", 10_000)
    monkeypatch.setattr("sweeps.stages.outputs.SHARD_BYTES", 3000)
    best = result_of(opened(finished)).hdcnn.trial.settings
    run_inline(small(**best.model_dump(mode="json", include={"hierarchy", "pq", "gating"})), tmp_path)
    assert next(iter(opened(tmp_path).sources.data.values())).parts
    assert page_of(tmp_path).select(".group img, image") == page_of(finished).select(".group img, image")


@pytest.mark.parametrize(
    "release", sorted((Path(__file__).parents[1] / "homes").glob("0.[123].*")), ids=lambda p: p.name
)
def test_a_home_without_guesses_says_that_its_intervals_are_unpaired(release, tmp_path):
    shutil.unpack_archive(release, tmp_path, filter="data")
    run_inline(small(**FIELDS), tmp_path)
    page = page_of(tmp_path)
    assert "unpaired" in texts(page, ".verdict .forest")[0]
    assert "Gain by class" in texts(page, "h3")


def test_a_lost_store_costs_only_the_parts_that_need_it(home):
    shutil.rmtree(home / "store" / "files")
    page = page_of(home)
    assert "Some stored stages are gone" in page.text
    assert (len(page.select("#trials tbody tr")), page.select("img")) == (19, [])


def test_a_damaged_pin_costs_only_the_parts_that_need_it(home):
    for pin in (home / "sweeps" / "small" / "pins").glob("hierarchy-*"):
        pin.write_text("{")
    page = page_of(home)
    assert "Some stored stages are gone or damaged" in page.text
    assert len(page.select("#trials tbody tr")) == 19


def test_a_page_replaces_an_earlier_page_and_no_other_file(finished, tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (mine := tmp_path / "comparison.html").write_text("mine")
    for names, out in ((["small", "odd"], None), (["small"], mine)):
        with pytest.raises(InputError, match="would be overwritten"):
            write_report(*names, home=finished, out=out)
    assert mine.read_text() == "mine"
    mine.write_text("")  # as mktemp leaves it
    for _ in range(2):
        assert write_report("small", "odd", home=finished) == str(mine)


def test_a_page_is_built_again_only_when_a_record_has_changed(home, monkeypatch):
    written = Path(write_report("small", home=home)).read_text("utf-8")
    monkeypatch.setattr("sweeps.studies.hdcnn.report.page.render_sweep", lambda *given, **values: "anew")
    assert sweep_report(opened(home)).page == written
    (trial := (stored := opened(home)).trials[0]).record.finished += 1
    stored.records.save(trial)
    assert sweep_report(opened(home)).page == "anew"


def test_the_command_compares_sweeps_only_on_the_same_data(home, tmp_path, monkeypatch, capsys):
    run_inline(small(name="brief", hierarchy=None, base=SMALL["base"] | {"epochs": 0.1}), home)
    monkeypatch.setattr(cli, "interrupt_on_signals", list)
    out = tmp_path / "new" / "both.html"
    assert cli.main(["report", "brief", "odd", "small", "--home", str(home), "--out", str(out)]) == 0
    assert capsys.readouterr().out == f"{out}\n"
    page = BeautifulSoup(out.read_text("utf-8"), "html.parser")
    assert texts(page, ".verdict h2")[0] == "small is the most accurate, beyond noise"
    assert texts(page.select_one(".verdict"), ".forest th") == ["brief"]
    assert "base.epochs 3 0.1" in texts(page, ".differences tr")
    assert "There are 2 data sets" in page.text


@pytest.mark.parametrize(
    ("name", "out", "remedy"), [("smal", None, "did you mean small"), ("small", ".", "--out")]
)
def test_a_mistake_is_refused_with_its_remedy(finished, name, out, remedy):
    with pytest.raises(InputError, match=remedy):
        write_report(name, home=finished, out=out)
