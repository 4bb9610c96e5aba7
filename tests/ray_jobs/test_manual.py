"""The manual's commands, Python and sweep files, as they are written there."""

import re
import shlex
import shutil
from pathlib import Path

import pytest
import timm
from ruamel.yaml import YAML
from safetensors.torch import save_file

from sweeps.config.sweep_file import load_sweep
from sweeps.dotted import lookup
from sweeps.engine.home import Home
from tests.ray_jobs.process import ONE_CORE, Command, stored
from tests.samples import pictures, write_files, write_parquet
from tests.sweeps.inline import dry_run

ROOT = Path(__file__).parents[2]
TUTORIAL = "docs/tutorial.md"
SHORTER = {"photos.yaml": ["data.per_class=40", "search.budget=30s"], "groups.yaml": ["data.per_class=40"]}
"""Overrides that shorten the tutorial's sweeps."""
OFFLINE = {"HF_HUB_OFFLINE": "1", **ONE_CORE}
PAGES = ["README.md", *(f"docs/{page}.md" for page in ("data", "planning", "results", "report", "models"))]
PAGES += ["docs/sweep-file.md", "docs/running.md", "docs/clusters.md"]
"""The other pages whose commands can run here. `test_extending.py` has docs/extending.md."""


def blocks(page, language):
    return re.findall(
        rf"^```{language}\n(.*?)^```", (ROOT / page).read_text("utf-8"), re.DOTALL | re.MULTILINE
    )


SWEEP_FILES = [
    (page, block)
    for page in ["README.md", *sorted(f"docs/{path.name}" for path in ROOT.glob("docs/*.md"))]
    for block in blocks(page, "yaml")
    if page != "docs/extending.md"
]


def commands(*pages):
    """Return each distinct `hdsweep` line's arguments. `test_ui.py` has the command that never ends."""
    lines = [line for page in pages for block in blocks(page, "sh") for line in block.splitlines()]
    found = [
        shlex.split(line.partition(" > ")[0], comments=True) for line in lines if line.startswith("hdsweep")
    ]
    return list(dict.fromkeys(tuple(words[1:]) for words in found if words[1] != "ui"))


def succeeded(command):
    assert command.wait() == 0, command.out + command.err
    return command


def run_python(folder, code, forks):
    return succeeded(Command(folder, program=["-c", code], **forks, **ONE_CORE)).out


@pytest.fixture(scope="module")
def tutorial(tmp_path_factory, forks):
    """An empty folder in which the tutorial was followed, and what each of its commands printed."""
    folder = tmp_path_factory.mktemp("tutorial")
    [images] = re.findall(
        r"^python - <<'EOF'\n(.*?)^EOF", "".join(blocks(TUTORIAL, "sh")), re.DOTALL | re.MULTILINE
    )
    run_python(folder, images, forks)
    [own_sweep] = blocks(TUTORIAL, "yaml")
    write_files(folder, {"groups.yaml": own_sweep})
    ran = {}
    for words in commands(TUTORIAL):
        shorter = SHORTER[words[1]] if words[0] in ("plan", "run") else []
        ran[words] = succeeded(Command(folder, *words, *shorter, **forks, **OFFLINE))
    return folder, ran


@pytest.mark.slow
def test_the_tutorial_leads_from_a_folder_to_predictions(tutorial, forks):
    folder, ran = tutorial
    assert blocks(TUTORIAL, "text")[0] in ran["data", "./photos"].out
    written = YAML(typ="safe").load(folder / "photos.yaml")
    assert list(written["steps"]) == ["scratch", "pretrained"]
    assert written["search"].items() >= {"budget": "1m", "refit": True}.items()
    assert "Recommended: trial" in ran["run", "photos.yaml"].out
    assert "Most accurate" in (folder / "home/sweeps/photos/report.html").read_text("utf-8")
    images = list(folder.glob("photos/*/*"))
    assert len(ran["predict", "model", "./photos"].out.splitlines()) == 1 + len(images)
    # How well the model is trained depends on the machine's pace, so any digit will do.
    answer = re.match(r"path,label,probability\none\.jpg,(\d),", ran["predict", "model", "one.jpg"].out)
    assert answer
    [code] = blocks(TUTORIAL, "python")
    assert run_python(folder, code, forks).startswith(f"one.jpg {answer[1]} ")


@pytest.mark.slow
def test_offline_the_tutorial_names_the_backbones_that_it_goes_without(tutorial):
    folder, ran = tutorial
    run, (_, message) = ran["run", "photos.yaml"], blocks(TUTORIAL, "text")[1].split(" ", 1)
    listed = set(re.findall(r"timm/[\w.]+", (folder / "photos.yaml").read_text("utf-8")))
    assert listed
    assert set(re.findall(rf"(\S+) {re.escape(message)}", run.err)) == listed
    assert run.calls == {"local"}


@pytest.mark.slow
def test_the_tutorials_extension_trains_nothing(tutorial, hdsweep, tmp_path):
    folder, _ = tutorial
    shutil.copytree(folder / "home", tmp_path / "home")
    extended = [*SHORTER["groups.yaml"], "space.gating.beta=[1, 4, null]"]
    command = succeeded(hdsweep("run", "groups.yaml", *extended, cwd=folder))
    assert blocks(TUTORIAL, "text")[-1] in command.err
    assert stored(tmp_path, "groups")[2].keys().isdisjoint(["base", "fine", "confusion"])


@pytest.mark.slow
def test_every_other_command_works_in_the_order_of_reading(tutorial, quickstart, forks):
    folder, ran = tutorial
    ignored = shutil.ignore_patterns("ml*")
    shutil.copytree(quickstart.folder / "home", folder / "home", ignore=ignored, dirs_exist_ok=True)
    for number, words in enumerate(commands(*PAGES)):
        if words not in ran:
            elsewhere = ["--out", f"other{number}.yaml"] if words[0] == "init" else []  # it never overwrites
            succeeded(Command(folder, *words, *elsewhere, **forks, **OFFLINE))
    for code in (block for page in PAGES for block in blocks(page, "python")):
        pixels = "import torch; pixels = torch.zeros(2, 8, 8, 3, dtype=torch.uint8)\n" * ("pixels" in code)
        run_python(folder, pixels + code, forks)


@pytest.fixture(scope="module")
def project(tmp_path_factory):
    """A folder with the manual's own backbone, random weights to freeze, and data for any sweep file."""
    names = ["bear", "fox", "leopard", "lion", "tiger", "wolf", *(f"class{n}" for n in range(94))]
    encoded, labels = pictures(1, classes=len(names), shape=(32, 32))
    folder = write_files(
        tmp_path_factory.mktemp("project"), {"nets.py": blocks("docs/backbones.md", "python")[0]}
    )
    save_file(timm.create_model("resnet18").state_dict(), folder / "resnet18.safetensors")
    write_parquet(folder / "data" / "train-0.parquet", encoded * 500, labels * 500, names)
    return folder


def contains(found, written):
    """True if everything that is written in the YAML is found in the parsed value."""
    if isinstance(written, dict) and isinstance(found, dict):
        return all(contains(lookup(found, name), value) for name, value in written.items())
    return found == written or (found == "all" and written is True)  # as `model.frozen` is stored


@pytest.mark.slow
@pytest.mark.parametrize(("page", "block"), SWEEP_FILES, ids=[page for page, _ in SWEEP_FILES])
def test_every_sweep_file_is_valid(page, block, project, tmp_path, monkeypatch):
    """Each field arrives where it belongs, and a dry run completes every trial, variant and control."""
    monkeypatch.chdir(project)
    monkeypatch.syspath_prepend(project)
    written, file = YAML(typ="safe").load(block), write_files(tmp_path, {"shown.yaml": block}) / "shown.yaml"
    sweep = load_sweep(file)
    parsed = sweep.settings({}).model_dump(mode="json") | {
        "name": sweep.name,
        "search": sweep.search.model_dump(mode="json"),
        "controls": list(sweep.controls),
        "resources": {
            stage: workers.model_dump() for stage, workers in dict(sweep.resources).items() if workers
        },
        "variants": {name: sweep.settings({}, name).model_dump(mode="json") for name in sweep.variants},
    }
    space = written.pop("space", {})
    assert bool(written.pop("steps", None)) == sweep.has_steps
    assert bool(written.get("search", {}).pop("budget", None)) == bool(sweep.search.budget)  # in seconds
    for name, value in written.items():
        assert contains(parsed[name], value), name

    if sweep.has_steps and any(weights for _, weights in sweep.backbones()):
        return  # a dry run would download its backbones

    weights = "resnet18.safetensors" if parsed["model"]["frozen"] else "false"
    offline = (
        [] if parsed["data"]["source"] == "digits" else ["data.source=data", f"model.pretrained={weights}"]
    )
    planned = dry_run(load_sweep(file, offline), Home.open(tmp_path / "home"))
    assert {trial.record.outcome.state for trial in planned.trials} <= {"complete", "pruned"}
    assert {trial.record.variant for trial in planned.trials} >= {None, *sweep.variants, *sweep.controls}
    for name, entry in space.items():
        values = [lookup(trial.record.settings.model_dump(mode="json"), name) for trial in planned.trials]
        if isinstance(entry, list):
            assert all(any(contains(value, listed) for value in values) for listed in entry), name
        else:
            assert entry["low"] <= min(values) < max(values) <= entry["high"], name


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
