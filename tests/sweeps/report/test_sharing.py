"""A copy of the report that leaves the home holds none of the user's images, unless the sweep asks."""

from pathlib import Path

import pytest
from bs4 import BeautifulSoup

from sweeps.engine.home import Home
from sweeps.report import write_report
from sweeps.tracking.store import open_client
from tests.servers import postgres, team_server
from tests.sweeps.inline import run_inline, small

pytestmark = pytest.mark.slow

PICTURE = "data:image/webp"


def uploaded(home, results, folder):
    return Path(open_client(Home.open(home)).download_artifacts(results.mlflow_run_id, "report.html", folder))


def test_a_tracking_server_gets_images_only_if_the_sweep_asks(home, tmp_path, monkeypatch):
    with postgres() as database, team_server(tmp_path / "server", database) as server:
        monkeypatch.setenv("MLFLOW_TRACKING_URI", server.url)
        results = run_inline(small(name="shared"), home, tracked=True, reported=True)
        page = uploaded(home, results, tmp_path).read_text("utf-8")
        assert (PICTURE in page, PICTURE in (results.folder / "report.html").read_text("utf-8")) == (
            False,
            True,
        )
        assert not BeautifulSoup(page, "html.parser").select_one("#no-images").has_attr("hidden")
        results = run_inline(
            small(name="shared", report={"share_images": True}), home, tracked=True, reported=True
        )
        assert PICTURE in uploaded(home, results, tmp_path).read_text("utf-8")


@pytest.mark.parametrize(("out", "has_images"), [("mail/report.html", False), ("home/copy.html", True)])
def test_a_report_written_outside_the_home_has_no_images(home, tmp_path, out, has_images):
    page = Path(write_report("small", home=home, out=tmp_path / out)).read_text("utf-8")
    assert (PICTURE in page, "Recommended: " in page) == (has_images, True)
