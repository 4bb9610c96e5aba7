"""Epochs and iterations replace each other, wherever the more specific one is written."""

import itertools
import json

import pytest

from hdcnn_core.errors import InputError
from sweeps.config.settings import TRAINED
from sweeps.config.sweep import Sweep
from sweeps.config.sweep_file import load_sweep


@pytest.fixture(params=TRAINED)
def lengths(request, tmp_path):
    """Gives the length of each point of a sweep file, in which S stands for a section."""

    def of(text, *overrides, variant=None):
        text, *overrides = (part.replace("S", request.param) for part in (text, *overrides))
        (path := tmp_path / "sweep.yaml").write_text(text)
        sweep = load_sweep(path, overrides)
        found = []
        for point in sweep.space.points():
            assert point in list(sweep.points_of(sweep.settings(point)))
            training = getattr(sweep.settings(point, variant), request.param)
            found.append(f"{training.iterations}i" if training.iterations else f"{training.epochs:g}e")
        return found

    return of


@pytest.mark.parametrize("recipe", ["fast", "paper"])
@pytest.mark.parametrize(("fixed", "kept"), [("iterations: 100", "100i"), ("epochs: 7", "7e")])
def test_a_listed_sections_length_replaces_the_files_in_any_position(lengths, recipe, fixed, kept):
    listed = {kept: {"lr": 0.1}, "3e": {"epochs": 3}, "30i": {"iterations": 30}}
    for order in itertools.permutations(listed):
        values = json.dumps([listed[length] for length in order])
        assert lengths(f"recipe: {recipe}\nS: {{{fixed}}}\nspace: {{S: {values}}}") == list(order)


@pytest.mark.parametrize(
    ("text", "overrides", "expected"),
    [
        ("S: {iterations: 9}\nspace: {S.epochs: [1, 2]}", [], ["1e", "2e"]),
        ("S: {epochs: 9}\nspace: {S.iterations: [1, null]}", [], ["1i", "9e"]),
        ("S: {epochs: 9}", ["space.S.iterations=[1, null]"], ["1i", "9e"]),
        ("S: {iterations: 9}", ["space.S=[{lr: 0.1}, {epochs: 2}]"], ["9i", "2e"]),
        ("space: {S.iterations: [1, 2]}", ["S.epochs=3"], ["3e"]),
        ("space: {S.iterations: [1, 2]}", ["S={epochs: 3}"], ["3e"]),
        ("space: {S.iterations: [1, 2]}", ["space.S.epochs=[3, 4]"], ["3e", "4e"]),
        ("space: {S.epochs: [1, 2]}", ["S.iterations=3"], ["3i"]),
        ("space: {S.epochs: [1, 2]}", ["S.iterations=null"], ["1e", "2e"]),
        ("space: {S.epochs: [1, 2]}", ["S.epochs=[3, 4]"], ["3e", "4e"]),
        ("S: {iterations: 9}\nspace: {S: [{lr: 0.1}, {lr: 0.2}]}", ["S.epochs=3"], ["3e", "3e"]),
    ],
)
def test_dotted_names_and_overrides(lengths, text, overrides, expected):
    assert lengths(text, *overrides) == expected


@pytest.mark.parametrize(("change", "expected"), [("S.epochs: 4", "4e"), ("S: {iterations: 4}", "4i")])
def test_a_variants_length_replaces_every_points(lengths, change, expected):
    text = f"S: {{iterations: 9}}\nspace: {{S: [{{}}, {{epochs: 2}}]}}\nvariants: {{v: {{{change}}}}}"
    assert lengths(text, variant="v") == [expected] * 2


@pytest.mark.parametrize(
    ("text", "overrides", "message"),
    [
        ("space: {S: [{lr: 0.1}, {epochs: 1, iterations: 5}]}", [], "keep one of the two"),
        ("variants: {v: {S.epochs: 1, S.iterations: 5}}", [], "variants.v.*keep one of the two"),
        ("variants: {v: {S: {epochs: 1, iterations: 5}}}", [], "keep one of the two"),
        ("space: {S: [{lr: 0.1}, {iterations: 5}]}", ["S.epochs=1"], "as a whole"),
        ("space: {S: [{lr: 0.1}, {epochs: 5}]}", ["S.iterations=1"], "as a whole"),
    ],
)
def test_a_length_that_would_be_ignored_is_refused(lengths, text, overrides, message):
    with pytest.raises(InputError, match=message):
        lengths(text, *overrides)


def test_what_earlier_releases_stored_still_parses_to_the_recorded_settings():
    space = {"base": [{"lr": 0.1}, {"iterations": 5}, {"epochs": 1, "iterations": 6}]}
    sweep = Sweep.parse({"name": "old", "base": {"epochs": 3}, "space": space})
    trainings = [sweep.settings(point).base for point in sweep.space.points()]
    assert [(base.epochs, base.iterations) for base in trainings] == [(3, None), (3, 5), (1, 6)]
