import re
import shutil
import socket

import pytest
from playwright.sync_api import expect, sync_playwright

from tests.ray_jobs.process import Command, stored

pytestmark = pytest.mark.slow


@pytest.fixture(scope="module")
def server(quickstart):
    with socket.create_server(("127.0.0.1", 0)) as taken:
        port = taken.getsockname()[1]
        refused = Command(quickstart.folder, "ui", "--port", str(port))
        assert refused.wait() == 2
        assert "--port" in refused.err
    command = Command(quickstart.folder, "ui", "--port", str(port)).watched(sockets=True)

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
def test_the_printed_link_leads_to_a_comparison_of_the_trials_and_to_the_report(server, tmp_path):
    command, address = server
    [link] = re.findall(r"quickstart: (\S+)", command.out)
    assert link.startswith(address)
    with sync_playwright() as playwright:
        browser = playwright.chromium.launch(
            executable_path=shutil.which("chromium"),
            args=["--host-resolver-rules=MAP * ~NOTFOUND, EXCLUDE 127.0.0.1"],
        )
        page = browser.new_page(viewport={"width": 1500, "height": 1700})
        page.set_default_timeout(90_000)
        page.goto(link)
        expect(page.get_by_role("link", name="#0 K=")).to_be_visible(timeout=90_000)
        page.get_by_role("checkbox", name="Select all runs").check()
        page.get_by_role("button", name="Compare", exact=True).click()
        runs = len(stored(command.folder, "quickstart")[0])
        expect(page.get_by_text(f"Comparing {runs} Runs")).to_be_visible(timeout=90_000)
        expect(page.locator(".parcoords .y-axis").first).to_be_attached(timeout=60_000)
        for name in ("hierarchy.K", "gating.beta", "val_error", "model_bytes"):
            expect(page.get_by_role("row").filter(has_text=name).first).to_be_attached()
        page.screenshot(path=tmp_path / "compare.png")

        parent = stored(command.folder, "quickstart")[1]["mlflow_run_id"]
        page.goto(f"{link.partition('?')[0]}/{parent}/artifacts/report.html")
        report = page.frame_locator("iframe").first
        expect(report.get_by_text("Recommended").first).to_be_visible(timeout=90_000)
        page.screenshot(path=tmp_path / "report.png")
    assert command.addresses == {"127.0.0.1"}
    assert command.calls == {"local"}
