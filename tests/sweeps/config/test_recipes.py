"""Which defaults a trial gets, and that a sweep keeps them even if its `recipes.json` is deleted."""

import copy
import json
import shutil
from dataclasses import replace

import pytest

from sweeps.config import recipes
from sweeps.config.recipes import pinned_recipes
from sweeps.config.sweep import Sweep
from sweeps.engine.home import Home
from sweeps.results.records import Record
from tests.sweeps.inline import built, manifests, run_inline, small
from tests.sweeps.test_upgrade import FIELDS, HOMES

LOSSES = [[], ["sweep.json"], ["sweep.json", "pins"], ["sweep.json", "trials"]]


def after_losing(home, names):
    folder = home / "sweeps" / "small"
    for path in (folder / name for name in ["recipes.json", *names]):
        shutil.rmtree(path) if path.is_dir() else path.unlink(missing_ok=True)
    return pinned_recipes(Home.open(home).sweep_folder("small"))


@pytest.fixture(scope="module")
def finished(tmp_path_factory):
    run_inline(small(hierarchy=None), home := tmp_path_factory.mktemp("finished"))
    return home


@pytest.mark.parametrize("lost", LOSSES, ids=str)
def test_a_sweep_of_today_gets_todays(finished, tmp_path, lost):
    assert after_losing(shutil.copytree(finished, tmp_path / "home"), lost) == recipes.RECIPES


def test_it_builds_nothing_even_if_the_defaults_have_changed_since(finished, tmp_path, monkeypatch):
    monkeypatch.setitem(recipes.RECIPES, "fast", {"any": {"base": {"lr": 0.001}}})
    after_losing(home := shutil.copytree(finished, tmp_path / "home"), [])
    assert built(run_inline(small(hierarchy=None), home)) == {}


@pytest.mark.parametrize("lost", LOSSES, ids=str)
@pytest.mark.parametrize("archive", sorted(HOMES.iterdir()), ids=lambda path: path.name)
def test_an_earlier_releases_sweep_gets_that_releases(tmp_path, archive, lost):
    shutil.unpack_archive(archive, tmp_path, filter="data")
    kept = Home.open(tmp_path).sweep_folder("small")
    record = kept.load("trials/00000.json", Record)
    sweep = replace(small(**FIELDS), recipes=after_losing(tmp_path, lost))
    assert list(sweep.points_of(record.settings))


def test_a_flat_sweep_of_0_7_keeps_its_net_and_gains_only_the_entries_for_new_settings(tmp_path, monkeypatch):
    old = {name: copy.deepcopy(recipes.RECIPES["fast"][name]) for name in ("any", "pretrained", "sgd")}
    del old["any"]["base"]["calibrate"]
    with monkeypatch.context() as release:
        release.setitem(recipes.RECIPES, "fast", old)
        run_inline(small(hierarchy=None), tmp_path)
    path = tmp_path / "sweeps" / "small" / "trials" / "00000.json"
    record = json.loads(path.read_text())
    del record["settings"]["base"]["calibrate"]
    path.write_text(json.dumps(record))
    for lost in ([], ["sweep.json"]):
        fast = after_losing(tmp_path, lost)["fast"]
        assert (fast["any"], "flat" in fast, "frozen" in fast) == (old["any"], False, True)
        assert built(run_inline(small(hierarchy=None), tmp_path)) == {}


def settings(**fields):
    return Sweep.parse({"name": "plain"} | fields).settings({})


@pytest.mark.parametrize(
    ("fields", "held_out"),
    [
        ({}, False),
        ({"hierarchy": None}, True),
        ({"study": "fc"}, True),
        ({"hierarchy": None, "base": {"held_out": False}}, False),
    ],
)
def test_only_a_flat_net_trains_on_the_held_out_split(fields, held_out):
    assert settings(**fields).base.held_out == held_out


@pytest.mark.slow
def test_the_base_control_is_the_hd_cnns_own_net_and_a_flat_variant_only_if_it_says_so(tmp_path):
    variants = {"shared": {"hierarchy": None, "base.held_out": False}}
    assert built(run_inline(small(controls=["base"], variants=variants), tmp_path))["base"] == 1
    run_inline(small(variants={"flat": {"hierarchy": None}}), tmp_path)
    assert sorted(net.spec["held_out"] for net in manifests(tmp_path, "base")) == [False, True]


@pytest.mark.parametrize(
    ("frozen", "written", "entry"),
    [
        (False, {}, "pretrained"),
        (False, {"optimizer": "adamw"}, "pretrained adamw"),
        (True, {}, "frozen"),
        (True, {"optimizer": "adamw"}, "frozen"),
        (True, {"optimizer": "sgd"}, "pretrained sgd"),
        (1, {}, "partly frozen"),
        (-2, {}, "partly frozen"),
    ],
)
def test_the_entry_for_what_is_frozen_and_for_the_optimiser(frozen, written, entry):
    model = {"backbone": "timm/resnet18", "frozen": frozen}
    found = settings(model=model, base=written, fine=written)
    for section in ("base", "fine"):
        assert (
            dict(getattr(found, section)).items()
            >= (recipes.RECIPES["fast"][entry][section] | written).items()
        )
    assert found.finetune is None
