import shutil
from pathlib import Path

import pytest
from playwright.sync_api import expect, sync_playwright

from sweeps.engine.home import Home
from sweeps.tracking.store import open_client
from tests.ray_jobs.process import ONE_CORE, Command, stored

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def study(tmp_path_factory, wheel, forks):
    """`hdsweep run quickstart-fc` with narrower nets, from the wheel, which must hold the report's files."""
    command = Command(
        tmp_path_factory.mktemp("fc"),
        "run",
        "quickstart-fc",
        "model.width=0.0625",
        path=[wheel],
        **forks,
        **ONE_CORE,
    )
    assert command.wait() == 0, command.err
    return command


def test_it_searches_each_pair_and_puts_the_report_in_mlflow(study, tmp_path):
    rows, summary, _ = stored(study.folder, "quickstart-fc")
    assert len(summary["searches"]) == 4
    for search in summary["searches"]:
        best = rows[search["best_trial"]]
        assert (best["seeds"], best["model.backbone"]) == (3, search["per"]["model.backbone"])
        assert best["test_error_low"] <= best["test_error_mean"] < 20
    assert {
        (row["model.backbone"], row["backbone_layers"]) for row in rows if row["val_error"] is not None
    } == {
        ("cnn1", 5),
        ("cnn3", 13),
    }
    client = open_client(Home.open(study.folder / "home"))
    tags = client.get_run(summary["mlflow_run_id"]).data.tags
    for number, found in enumerate(summary["verdicts"], 1):
        assert len(found["comparisons"]) == 2
        assert tags[f"conclusion.{number}"] == found["verdict"]
        assert f"Conclusion {number} is {found['verdict']}" in study.out
    logged = Path(client.download_artifacts(summary["mlflow_run_id"], "report.html", str(tmp_path)))
    assert logged.read_text() == (study.folder / "home/sweeps/quickstart-fc/report.html").read_text()
    assert study.calls == {"local"}


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_report_opens_offline_and_ends_with_the_smallest_heads(study):
    _, summary, _ = stored(study.folder, "quickstart-fc")
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"), args=["--host-resolver-rules=MAP * ~NOTFOUND"]
        )
        page, requests = browser.new_page(offline=True), []
        page.on("request", requests.append)
        page.goto((study.folder / "home/sweeps/quickstart-fc/report.html").as_uri())
        expect(page.locator("h3 .badge")).to_have_text([found["verdict"] for found in summary["verdicts"]])
        for name in ("Table 3", "Table 4", "Table 5", "Figure 3"):
            expect(page.get_by_role("heading", name=name)).to_be_visible()
        heads = page.locator("table").last.locator("td code").all_text_contents()
    assert sorted(heads) == sorted(str(search["smallest_head"]) for search in summary["searches"])
    assert len(requests) == 1
