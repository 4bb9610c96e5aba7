import json
import shutil
import socket
from urllib.parse import urlencode, urlsplit

import pytest
from playwright.sync_api import expect, sync_playwright

from sweeps.home import Home
from sweeps.tracking_store import open_client
from tests.ray_jobs.process import Command, stored


@pytest.fixture(scope="module")
def server(quickstart):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = Command(quickstart.folder, "ui", "--port", str(port))
        assert refused.wait() == 2
        assert "--port" in refused.err
    command = Command(quickstart.folder, "ui", "--port", str(port))

    def listening():
        assert command.process.poll() is None, command.err
        with socket.socket() as probe:
            return "127.0.0.1" in command.addresses and probe.connect_ex(("127.0.0.1", port)) == 0

    try:
        command.until(listening)
        yield command, f"http://127.0.0.1:{port}"
    finally:
        command.process.terminate()
        command.wait()
        command.until(lambda: not command.survivors(), seconds=20)


@pytest.mark.skipif(not shutil.which("chromium"), reason="needs chromium on PATH")
def test_the_compare_page_shows_the_trials(quickstart, server, tmp_path):
    command, address = server
    rows, summary, _ = stored(quickstart.folder, "quickstart")
    experiment = open_client(Home.open(quickstart.folder / "home")).get_run(summary["mlflow_run_id"])
    query = {"runs": [row["mlflow_run_id"] for row in rows], "experiments": [experiment.info.experiment_id]}
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page = browser.new_page(viewport={"width": 1500, "height": 1700})
        page.goto(
            f"{address}/#/compare-runs?{urlencode({name: json.dumps(ids) for name, ids in query.items()})}"
        )
        expect(page.get_by_text("Comparing 24 Runs")).to_be_visible(timeout=90_000)
        expect(page.locator(".parcoords .y-axis").first).to_be_attached(timeout=60_000)
        for name in ("hierarchy.K", "gating.beta", "val_error", "model_bytes"):
            expect(page.get_by_role("row").filter(has_text=name).first).to_be_attached()
        page.screenshot(path=tmp_path / "compare.png")
    assert urlsplit(address).netloc in command.out
    assert command.addresses == {"127.0.0.1"}
    assert command.calls == {"local"}
