import json
from pathlib import Path
from urllib.parse import unquote, urlparse

import jsonschema
import pytest
from hypothesis import given
from hypothesis import strategies as st
from ruamel.yaml import YAML

from hdcnn_core.errors import InputError
from sweeps.commands.init.choices import PRETRAINED, Choices, Survey, choose, coarse_counts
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
    path = init(source.name, home=tmp_path / "a home")
    assert path == Path("my-photos-1.yaml")
    sweep = load_sweep(
        path, ["base.epochs=1", "fine.epochs=1", *["hierarchy.K=2", "gating.beta=1"] * (classes > 2)]
    )
    data = sweep.settings({}).data
    assert (data.source, set(data.classes)) == (str(source), set(ODD_NAMES[:classes]))
    address = path.read_text().splitlines()[0].removeprefix("# yaml-language-server: $schema=")
    schema = json.loads(Path(unquote(urlparse(address).path)).read_text())
    jsonschema.validate(YAML(typ="safe", pure=True).load(path), schema)
    results = run_inline(sweep, tmp_path / "a home")
    assert (set(results.states), results.problems) == ({"complete"}, [])
    assert ("equal_compute" in [row["variant"] for row in results.trials]) == (classes > 2)


def test_it_overwrites_nothing_and_leaves_no_file_after_a_mistake(tmp_path):
    (out := tmp_path / "mine.yaml").write_text("mine")
    with pytest.raises(InputError, match="already exists"):
        init("digits", out=out, home=tmp_path)
    assert out.read_text() == "mine"
    with pytest.raises(InputError, match="cannot be made"):
        init("digits", out=tmp_path / "nowhere" / "a.yaml", home=tmp_path)
    with pytest.raises(InputError, match="needs 4"):
        init(folder_of(tmp_path / "few", ["a", "b"], 2), out=tmp_path / "few.yaml", home=tmp_path)
    assert not (tmp_path / "few.yaml").exists()


@pytest.mark.parametrize(
    ("classes", "each", "side", "operations", "expected"),
    [
        (10, 100, 500, 1e16, Choices(PRETRAINED, 224, 9, 32)),
        (10, 100, 500, 2e13, Choices(PRETRAINED, 128, 5, 32)),
        (3, 20, 100, 1e14, Choices(PRETRAINED, 96, 16, 32)),
        (4, 500, 27, 1e14, Choices(PRETRAINED, 64, 9, 64)),
        (100, 500, 32, 1e16, Choices("compact", None, 12, 128)),
        (10, 180, 8, 1e14, Choices("tiny", None, 12, 32)),
        (1000, 1300, 375, 1e14, Choices(PRETRAINED, 64, 2, 128, per_class=56)),
    ],
)
def test_it_suits_the_images_and_the_machine(classes, each, side, operations, expected):
    assert (
        choose(Survey(dict.fromkeys(map(str, range(classes)), each), 0, side, True), operations) == expected
    )


@given(st.integers(3, 20_000))
def test_every_k_leaves_some_group_two_classes(classes):
    assert all(2 <= K < classes for K in coarse_counts(classes))


@given(st.text(st.characters(exclude_categories=["Cs"]) | st.sampled_from('\\"\n\x85\u2028\ufeff\xa0🐈')))
def test_any_text_stays_that_text(text):
    assert YAML(typ="safe", pure=True).load(f"a: {_quoted(text)}") == {"a": text}
    assert _quoted(text).isprintable()
