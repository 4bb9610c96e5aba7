"""Which edits to a backbone, and which upgrades, leave a sweep its trials."""

import json
import sys

import pytest
import torch
from safetensors.torch import save_file

from hdcnn_core.backbones import torchvision_nets
from hdcnn_core.deploy import load
from hdcnn_core.errors import InputError
from hdcnn_core.user_code import bytes_digest, import_unchanged
from sweeps.commands.export import export
from sweeps.engine.home import Home
from sweeps.sources import backbone
from tests.hdcnn_core.test_torchvision_nets import published
from tests.sweeps.deploy.digits import QUICK
from tests.sweeps.inline import built, dry_run, manifests, run_inline, small, states
from tests.sweeps.sources.test_external_backbones import own  # noqa: F401

pytestmark = pytest.mark.slow


def edit(folder, text):
    """Change the source, and forget it as a new worker would."""
    file = folder / "mine" / "parts.py"
    file.write_text(text + file.read_text(), newline="\r\n")
    import_unchanged.cache_clear()
    sys.modules.pop("mine.parts", None)


@pytest.mark.parametrize("keyed_by_bytes", [False, True], ids=["new", "stored by 0.5"])
def test_a_comment_costs_no_training_and_a_change_of_code_does(own, monkeypatch, keyed_by_bytes):  # noqa: F811
    def sweep(**fields):
        return small(**QUICK, model={"backbone": "mine.nets:Net"}, **fields)

    home = own / "home"
    with monkeypatch.context() as patch:
        if keyed_by_bytes:
            patch.setattr(backbone, "code_in_keys", lambda spec, store: bytes_digest(spec.backbone))
        first = run_inline(sweep(), home)
    export("small", own / "model", home=home)
    assert built(run_inline(sweep(), home)) == built(run_inline(sweep(name="twin"), home)) == {}

    edit(own, '"""Parts."""  # a comment\n\n')
    export("small", own / "model", home=home)
    assert load(own / "model", trust_code=True)
    assert not dry_run(sweep(), Home.open(home)).missing
    again = run_inline(sweep(), home)
    assert (built(again), again.trials) == ({}, first.trials)
    extended = run_inline(sweep(space={"score.views": [1, 2]}), home)
    assert (states(extended), "base" in built(extended)) == ({"complete": 2}, False)

    edit(own, "WIDTH = 1\n")
    with pytest.raises(InputError, match="undo any edits"):
        export("small", own / "model", home=home)
    assert built(run_inline(sweep(), home))["base"] == 1


def test_a_new_sweep_does_not_reuse_a_wrongly_built_inception_net_and_a_stored_one_keeps_it(
    tmp_path, monkeypatch
):
    published("googlenet", tmp_path, monkeypatch)
    with_aux = torch.load(next(tmp_path.glob("hub/checkpoints/*")))
    save_file(with_aux, file := tmp_path / "weights.safetensors")
    fields = {
        "data": {"source": "digits", "classes": 2, "per_class": 12, "size": 32},
        "model": {"backbone": "torchvision/googlenet", "pretrained": str(file)},
        "base": {"iterations": 1, "batch_size": 4, "lr": 1e-9, "optimizer": "sgd"},
        "hierarchy": None,
    }
    home = tmp_path / "home"
    with monkeypatch.context() as patch:  # as release 0.5 did
        patch.setattr(backbone, "REVISED", ())
        patch.setattr(torchvision_nets, "architecture_fields", lambda backbone, weights: {})
        run_inline(small(**fields), home, stop_after=1)
    [pin] = home.glob("sweeps/small/pins/base-*")
    base = json.loads(pin.read_text())
    del base["spec"]["model"]["transform_input"]
    pin.write_text(json.dumps(base))

    assert built(run_inline(small(**fields), home, stop_after=0)) == {}
    assert not export("small", tmp_path / "old", home=home).architecture.transform_input
    assert built(run_inline(small(**fields, name="new"), home, stop_after=1))["base"] == 1
    assert len(manifests(home, "base")) == 2
    assert export("new", tmp_path / "new", home=home).architecture.transform_input
    assert load(tmp_path / "new").probabilities(torch.zeros(1, 32, 32, 3, dtype=torch.uint8)).shape == (1, 2)
