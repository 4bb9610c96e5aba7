"""`ray_jobs.api.run` in a real Jupyter kernel."""

import re

import nbformat
import pytest
from nbclient import NotebookClient

from tests.ray_jobs.process import ONE_CORE, bare_environment

pytestmark = pytest.mark.slow

RUN = """
overrides = ["space={base.lr: [0.01, 0.02]}", "hierarchy=null", "base.epochs=2", "data.per_class=40"]
results = run("quickstart", overrides, quiet=False)
"""
IMPORT = "from ray_jobs.api import run"  # in a cell of its own, since tqdm warns if it finds no ipywidgets
CELLS = [IMPORT, RUN, "print(results.states['complete'])", 'results = run("quickstart", overrides)']


class RecordingClient(NotebookClient):
    def process_message(self, message, cell, cell_index):
        cell.metadata.setdefault("messages", []).append(message)
        return super().process_message(message, cell, cell_index)


@pytest.fixture(scope="module")
def folder(tmp_path_factory):
    return tmp_path_factory.mktemp("notebook")


@pytest.fixture(scope="module")
def cells(folder, forks):
    notebook = nbformat.v4.new_notebook(cells=[nbformat.v4.new_code_cell(code) for code in CELLS])
    client = RecordingClient(notebook, timeout=240, startup_timeout=120, kernel_name="python3")
    return client.execute(cwd=folder, env=bare_environment(folder) | forks | ONE_CORE).cells[1:]


def printed(cell):
    return "".join(output.text for output in cell.outputs if output.output_type == "stream")


def test_progress_is_one_display_that_is_updated_in_place(cells):
    def contents(kind):
        return [message["content"] for message in cells[0].metadata.messages if message["msg_type"] == kind]

    [display], updates = contents("display_data"), contents("update_display_data")
    assert {update["transient"]["display_id"] for update in updates} == {display["transient"]["display_id"]}
    counts = re.findall(r"(\d)/2, .* so far", "\n".join(u["data"].get("text/html", "") for u in updates))
    assert (counts[0], counts[-1]) == ("0", "2")
    assert contents("clear_output") == []
    assert "so far" not in printed(cells[0])


def test_the_summary_is_in_the_cell_and_rays_output_is_in_the_log(cells, folder):
    text = printed(cells[0])
    assert re.search(r"2 trials to run.*2 trials \(2 complete\).*val error.*Recommended: ", text, re.DOTALL)
    assert not re.search("INFO|WARN|Warning|pid=|\x1b", text)
    assert "Started a local Ray instance" in (folder / "home/sweeps/quickstart/ray.log").read_text()
    assert set((folder / "calls").read_text().splitlines()) == {"local"}


def test_later_cells_print_as_usual_and_a_quiet_run_shows_nothing(cells):
    assert (printed(cells[1]), cells[2].outputs) == ("2\n", [])
