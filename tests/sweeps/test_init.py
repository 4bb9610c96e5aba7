import json
from pathlib import Path
from urllib.parse import unquote, urlparse

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from hdcnn_core.errors import InputError
from sweeps.commands.init.choices import FAST, SHORT_LIST, Survey, choose
from sweeps.commands.init.writing import _quoted, init
from sweeps.config.sweep_file import load_sweep
from tests.samples import pictures, write_files
from tests.sweeps.inline import run_inline

ODD_NAMES = ["no", "1e3", "a: b # c", '"\\x', "猫🐈", "[red]\x1b\nx"]


def folder_of(path, names, per_class, shape=(8, 8)):
    images = zip(*pictures(per_class, classes=len(names), shape=shape), strict=True)
    return write_files(path, {f"{names[label]}/{n}.png": image for n, (image, label) in enumerate(images)})


@pytest.mark.slow
@pytest.mark.parametrize("classes", [2, 3, 6])
def test_what_it_writes_for_a_tiny_set_runs_in_full(tmp_path, monkeypatch, classes):
    monkeypatch.chdir(tmp_path)
    source = folder_of(tmp_path / "my {photos}: #1", ODD_NAMES[:classes], 4)
    write_files(source, {"rare/0.png": pictures(1, seed=1)[0][0]})
    path = init(source.name, budget="1.5 min", home=tmp_path / "a home")
    assert path == Path("my-photos-1.yaml")
    assert ("hierarchy.K" in load_sweep(path).space.dimensions) == (classes > 2)
    sweep = load_sweep(path, ["steps.pretrained=null", "steps.scratch={longer: [{base.epochs: 9}]}"])
    data = sweep.settings({}).data
    assert (data.source, set(data.classes)) == (str(source), set(ODD_NAMES[:classes]))
    address = path.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    schema = json.loads(Path(unquote(urlparse(address).path)).read_text())
    jsonschema.validate(YAML(typ="safe", pure=True).load(path), schema)
    results = run_inline(sweep, tmp_path / "a home")
    assert (set(results.states), results.problems) == ({"complete"}, [])
    assert (sweep.search.budget, len(results.trials), results.stages["refit"].built) == (90, 2, 1)


def test_it_overwrites_nothing_and_leaves_no_file_after_a_mistake(tmp_path):
    (out := tmp_path / "mine.yaml").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        init("digits", out=out, home=tmp_path)
    assert out.read_text() == "mine"
    with pytest.raises(InputError, match="cannot be made"):
        init("digits", out=tmp_path / "nowhere" / "a.yaml", home=tmp_path)
    with pytest.raises(InputError, match="needs 4"):
        init(folder_of(tmp_path / "few", ["a", "b"], 2), out=tmp_path / "few.yaml", home=tmp_path)
    for budget in ("soon", "0s", -1, ""):
        with pytest.raises(InputError, match="--budget"):
            init("digits", budget=budget, out=tmp_path / "few.yaml", home=tmp_path)
    assert not (tmp_path / "few.yaml").exists()


def survey(classes, each, side):
    return Survey(dict.fromkeys(map(str, range(classes)), each), 0, side, 0)


def test_it_suits_the_images_and_the_machine():
    convnext = SHORT_LIST[0].name
    ample, tight = (choose(survey(10, 100, 500), operations) for operations in (1e15, 4e12))
    assert [size for name, size in ample.backbones if name == convnext] == [224, 192]
    assert [size for name, size in tight.backbones if name == convnext] == [224, 128, 96]
    assert (tight.size, tight.per_class, tight.scratch_first, tight.backbones[-1][0]) == (
        256,
        None,
        False,
        FAST.name,
    )
    small = choose(survey(100, 500, 32), 1e16)
    assert (small.size, small.scratch_first, small.scratch[0]) == (None, True, ("compact", 8))
    assert choose(survey(1000, 1300, 375), 1e14).per_class == 650


@given(st.integers(2, 2000), st.integers(4, 5000), st.sampled_from([8, 32, 500]), st.floats(1e9, 1e18))
def test_every_step_has_a_candidate(classes, each, side, operations):
    chosen = choose(survey(min(classes, 300), each, side), operations)
    assert len(chosen.scratch) > 1
    assert {name for name, _ in chosen.backbones} == {net.name for net in (*SHORT_LIST, FAST)}
    assert chosen.coarse_count is None if classes == 2 else 2 <= chosen.coarse_count < classes


@given(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from('\\"\n\x85\u2028\ufeff\xa0🐈')))
def test_any_text_stays_that_text(text):
    assert YAML(typ="safe", pure=True).load(f"a: {_quoted(text)}") == {"a": text}
    assert _quoted(text).isprintable()
