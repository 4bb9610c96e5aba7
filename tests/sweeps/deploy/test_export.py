import json
import shutil
from pathlib import Path

import pytest
import torch
from safetensors.torch import load_file

from hdcnn_core.deploy import load, loading
from hdcnn_core.errors import InputError
from sweeps.commands.export import export
from tests.sweeps import test_upgrade
from tests.sweeps.deploy.conftest import KINDS
from tests.sweeps.deploy.digits import QUICK, error_on, write_digits
from tests.sweeps.inline import manifests, run_inline, small

pytestmark = pytest.mark.slow


def contents(folder):
    return {path.relative_to(folder): path.read_bytes() for path in folder.rglob("*") if path.is_file()}


def stored_test_split(home):
    [data] = (load_file(home / "store" / "files" / stage.digest) for stage in manifests(home, "data"))
    return data["images"][data["test"]], data["labels"][data["test"]]


@pytest.mark.parametrize("kind", [None, "base", *KINDS])
def test_every_kind_of_trial_gives_its_recorded_test_error(swept, kind, tmp_path):
    assert 0 < error_on(swept.test_images, swept.export(kind, tmp_path)) == swept.rows[kind]["test_error"]


def test_the_members_of_an_ensemble_have_the_probabilities_that_their_tests_stored(swept, tmp_path):
    kept = [stage.digest for stage in manifests(swept.home, "test") if stage.spec["keep"]]
    first, second = (load_file(swept.home / "store" / "files" / digest)["probabilities"] for digest in kept)
    model = load(swept.export("zca-ensemble", tmp_path), precision="float32")
    torch.testing.assert_close(model.probabilities(stored_test_split(swept.home)[0]), (first + second) / 2)


def test_components_too_large_to_decode_give_the_same_answers(swept, tmp_path, monkeypatch):
    folder, pixels = swept.export("delta", tmp_path), stored_test_split(swept.home)[0]
    decoded = load(folder).probabilities(pixels)
    monkeypatch.setattr(loading, "DECODED_BYTES", 0)
    assert torch.equal(load(folder).probabilities(pixels), decoded)


def test_images_of_mixed_sizes_and_a_net_from_timm(tmp_path):
    source = write_digits(tmp_path / "digits", sizes=[(16, 16), (31, 12), (14, 40)])
    model = {"backbone": "timm/test_resnet", "pretrained": False}
    best = run_inline(
        small(**QUICK, data={"source": str(source)}, model=model), tmp_path / "home"
    ).recommended
    described = export("small", tmp_path / "model", home=tmp_path / "home")
    assert (described.preprocessing.size, set(described.libraries)) == ((14, 14), {"timm", "torch"})
    assert error_on(source / "test", tmp_path / "model") == best["test_error"]
    assert str(tmp_path) not in (tmp_path / "model" / "model.json").read_text()


@pytest.mark.parametrize(
    "archive", sorted(Path(test_upgrade.__file__).with_name("homes").iterdir()), ids=lambda path: path.name
)
def test_the_recommended_and_the_best_trial_of_an_earlier_releases_home(archive, tmp_path):
    shutil.unpack_archive(archive, home := tmp_path / "home", filter="data")
    results, (pixels, labels) = run_inline(small(**test_upgrade.FIELDS), home), stored_test_split(home)
    for number, row in ((None, results.recommended), (results.best["trial"], results.best)):
        assert export("small", tmp_path / "model", trial=number, home=home).origin["trial"] == row["trial"]
        guesses = load(tmp_path / "model", precision="float32").probabilities(pixels).argmax(dim=1)
        assert 100 * int((guesses != labels).sum()) / len(labels) == row["test_error"]


def test_an_export_replaces_an_earlier_one_and_leaves_all_else(swept, tmp_path):
    out, alone = swept.export("zca-ensemble", tmp_path / "out"), swept.export("base", tmp_path / "alone")
    edited = next(out.glob("fine-*")).relative_to(out)
    mine = {Path("notes.txt"): b"mine", edited: b"edited"}
    for name, content in mine.items():
        (out / name).write_bytes(content)
    assert contents(swept.export("base", out)) == contents(alone) | mine


@pytest.mark.parametrize("name", ["model.json", "base-*"])
def test_a_users_file_is_never_overwritten(swept, exported, tmp_path, name):
    (tmp_path / next(exported.glob(name)).name).write_text("{}")
    before = contents(tmp_path)
    with pytest.raises(InputError, match="would be overwritten"):
        swept.export(None, tmp_path)
    assert contents(tmp_path) == before


def test_what_cannot_be_exported_is_refused(swept, tmp_path):
    (tmp_path / "file").touch()
    with pytest.raises(InputError, match="--out: cannot make"):
        swept.export(None, tmp_path / "file")
    with pytest.raises(InputError, match="has no trial 99"):
        export("small", tmp_path / "out", trial=99, home=swept.home)
    run_inline(small(**QUICK, name="none", model={"backbone": "tiny", "shared": 9}), tmp_path)
    with pytest.raises(InputError, match="no complete trial"):
        export("none", tmp_path / "out", home=tmp_path)
    with pytest.raises(InputError, match="its state is infeasible"):
        export("none", tmp_path / "out", trial=0, home=tmp_path)
    assert not (tmp_path / "out").exists()


def test_weights_that_were_lost_or_are_not_those_that_were_scored_are_refused(swept, tmp_path):
    home = shutil.copytree(swept.home, tmp_path / "home", ignore=shutil.ignore_patterns("ml*"))
    number = swept.rows["base"]["trial"]
    [stages] = [t.record.outcome.stages for t in swept.stored.trials if t.record.trial == number]
    pin = home / "sweeps" / "small" / "pins" / f"{next(key for key in stages if key.startswith('base'))}.json"
    base = json.loads(pin.read_text())
    other = next(stage for stage in manifests(home, "base") if stage.digest != base["digest"])

    pin.write_text(json.dumps(base | {"digest": other.digest, "size": other.size}))  # as if trained again
    with pytest.raises(InputError, match="no longer stored"):
        export("small", tmp_path / "out", trial=number, home=home)
    for digest in (base["digest"], other.digest):
        (home / "store" / "files" / digest).unlink()
    with pytest.raises(InputError, match="no longer stored"):
        export("small", tmp_path / "out", trial=number, home=home)
