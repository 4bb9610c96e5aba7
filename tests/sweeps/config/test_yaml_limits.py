import tracemalloc

import pytest

from hdcnn_core.errors import InputError
from sweeps.config.sweep_file import load_sweep


def chained(first, each, count):
    """A flow mapping of anchored values, in which @ stands for an alias of the value before."""
    rest = (f"k{n + 1}: &a{n + 1} {each.replace('@', f'*a{n} ')}" for n in range(count))
    return f"{{k0: &a0 {first}, {', '.join(rest)}}}"


TOO_MUCH = {
    "brackets": ("[" * 600 + "]" * 600, "nested 32 deep"),
    "unclosed": ("{a: " * 5000, "nested 32 deep"),
    "block": ("\n" + "- " * 600 + "x", "nested 32 deep"),
    "indented": ("".join(f"\n{' ' * n}a:" for n in range(1, 600)), "nested 32 deep"),
    "deep-aliases": (chained("x", "[[[[@]]]]", 200), "nested 32 deep"),
    "wide-aliases": (chained("[]", "[@, @, @, @, @, @, @, @, @]", 9), "100,000 values"),
    "merges": (chained("{a: 1}", "{<<: [@, @, @, @, @, @, @, @, @]}", 9), "100,000 values"),
    "long-text": (chained("x" * 2000, "[@, @, @, @, @, @, @, @, @]", 3), "1,048,576 characters"),
    "recursive": ("&a [*a]", "contains it"),
    "recursive-merge": ("&a {b: {<<: *a}}", "contains it"),
}


@pytest.mark.parametrize("as_override", [False, True])
@pytest.mark.parametrize("kind", TOO_MUCH)
def test_yaml_past_a_limit_is_refused_before_it_is_built(tmp_path, kind, as_override):
    value, message = TOO_MUCH[kind]
    (path := tmp_path / "sweep.yaml").write_text("seed: 1" if as_override else f"seed: {value}")
    tracemalloc.start()
    try:
        with pytest.raises(InputError, match=message):
            load_sweep(path, [f"seed={value}"] * as_override)
        assert tracemalloc.get_traced_memory()[1] < 5e6
    finally:
        tracemalloc.stop()


@pytest.mark.parametrize("override", ["a." * 2000 + "a=1", "seed=" + "1 " * 2**20], ids=["name", "value"])
def test_a_long_override_is_refused_in_a_short_message(override):
    with pytest.raises(InputError, match=r"^.{40}\.\.\.: an override may have"):
        load_sweep("quickstart", [override])


def test_ordinary_anchors_and_merge_keys_work(tmp_path):
    text = "seed: &n 4\nbase: &quick {epochs: *n, lr: 0.5}\nfine: {<<: *quick, lr: 0.25}\nfinetune: *quick"
    (path := tmp_path / "sweep.yaml").write_text(text)
    settings = load_sweep(path).settings({})
    trainings = (settings.base, settings.fine, settings.finetune)
    assert [(training.epochs, training.lr) for training in trainings] == [(4, 0.5), (4, 0.25), (4, 0.5)]


@pytest.mark.parametrize("value", ["{[[a]]: 1}", "!!bool x", "!!int ''"])
def test_a_nested_key_or_a_wrong_tag_is_refused(value):
    with pytest.raises(InputError, match="seed: cannot be read"):
        load_sweep("quickstart", [f"seed={value}"])
