"""A sweep whose `recipes.json` is deleted gets back the defaults that it had."""

import shutil
from dataclasses import replace

import pytest

from sweeps.config import recipes
from sweeps.config.recipes import pinned_recipes
from sweeps.engine.home import Home
from sweeps.results.records import Record
from tests.sweeps.inline import built, run_inline, small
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
