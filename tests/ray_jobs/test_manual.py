"""The manual's commands, Python and sweep files, as they are written there."""

import re
import shlex
import shutil
from pathlib import Path

import pytest

from sweeps.config.sweep_file import load_sweep
from tests.samples import class_folders, write_files

ROOT = Path(__file__).parents[2]
PAGES = ["README.md", *(f"docs/{page}.md" for page in ("data", "planning", "results", "report", "models"))]
PAGES += ["docs/sweep-file.md", "docs/running.md", "docs/clusters.md"]


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


@pytest.mark.slow
def test_every_command_works_in_the_order_of_reading(quickstart, hdsweep, tmp_path):
    """A command that two pages give is run once. `test_ui.py` has the one that never ends."""
    shutil.copytree(quickstart.folder / "home", tmp_path / "home", ignore=shutil.ignore_patterns("ml*"))
    files = class_folders(train=24, test=4)
    write_files(tmp_path / "photos", files)
    write_files(tmp_path, {"one.jpg": next(iter(files.values()))})
    lines = [line for page in PAGES for block in blocks(page, "sh") for line in block.splitlines()]
    commands = [
        shlex.split(line.partition(" > ")[0], comments=True) for line in lines if line.startswith("hdsweep")
    ]
    printed = {}
    for words in dict.fromkeys(tuple(words[1:]) for words in commands if words[1] != "ui"):
        command = hdsweep(*words)
        assert command.wait() == 0, (words, command.err)
        printed.setdefault(words[0], command.out)
    assert len(printed["predict"].splitlines()) == 1 + len(files)
    assert "Most accurate" in (tmp_path / "home/sweeps/photos/report.html").read_text("utf-8")
    for code in (block for page in PAGES for block in blocks(page, "python")):
        pixels = "import torch; pixels = torch.zeros(2, 8, 8, 3, dtype=torch.uint8)\n" * ("pixels" in code)
        script = hdsweep(program=("-c", pixels + code))
        assert script.wait() == 0, (code, script.err)


@pytest.mark.parametrize("page", [page for page in PAGES if blocks(page, "yaml")])
def test_every_sweep_file_is_valid(page, tmp_path):
    for block in blocks(page, "yaml"):
        assert load_sweep(write_files(tmp_path, {"shown.yaml": block}) / "shown.yaml").budget >= 1


def test_every_link_leads_to_a_file_and_a_heading():
    for page in [ROOT / "README.md", *ROOT.glob("docs/*.md")]:
        for file, anchor in re.findall(r"\]\((?!http)([^)#]*)#?([^)]*)\)", page.read_text("utf-8")):
            target = page.parent / file if file else page
            assert target.exists(), (page.name, file)
            headings = re.findall(r"^#+ (.*)", target.read_text("utf-8"), re.MULTILINE) if anchor else [""]
            assert anchor in [re.sub(r"[^\w -]", "", h.lower()).replace(" ", "-") for h in headings], (
                page.name,
                anchor,
            )
