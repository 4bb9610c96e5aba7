"""The size, crop and interpolation with which a library's backbone sees a data set's images."""

import importlib
import json
import socket
import time

import pytest
import timm
import torch
from huggingface_hub import constants
from safetensors.torch import load_file, save_file

from hdcnn_core.backbones.inputs import InputSpec
from hdcnn_core.deploy import load
from hdcnn_core.deploy.onnx_file import NO_TELEMETRY
from hdcnn_core.errors import InputError, UnavailableError
from sweeps.commands.export import export
from sweeps.engine.home import Home
from sweeps.engine.store import Artifact, TrialInputs
from sweeps.sources import backbone
from sweeps.sources.backbone import architecture_of, prepared_backbone
from tests.samples import write_files
from tests.sweeps.inline import built, dry_run, manifests, open_run, run_inline, searched, small, states

VIT, CONVNEXT = "timm/test_vit", "timm/test_convnext"
DATA = {"source": "digits", "classes": 4, "per_class": 12, "size": 32}
QUICK = {"data": DATA, "base": {"iterations": 1, "batch_size": 4}, "hierarchy": None}


def inputs(spec, **data):
    def artifact(result):
        return Artifact(key="any", spec={}, inputs={}, result=result)

    return TrialInputs(artifact(data), artifact({"input": vars(spec)}))


@pytest.mark.parametrize(
    ("data", "size", "crop", "interpolation"),
    [
        ({"size": "256×256"}, 224, (224, 224), "bicubic"),
        ({"size": "256×256"}, 128, (224, 224), "bicubic"),
        ({"size": "256×256"}, 240, (240, 240), "bicubic"),
        ({"size": "32×32"}, 224, (32, 32), "bicubic"),
        ({"size": "512×256", "whole": True}, 224, (256, 512), "bicubic"),
        ({"size": "256×256"}, None, (256, 256), "bilinear"),
    ],
)
def test_the_publishers_crop_is_taken_as_far_as_the_image_has_the_pixels(data, size, crop, interpolation):
    settings = small(model={"backbone": CONVNEXT, "size": size}).settings({})
    found = architecture_of(settings, inputs(InputSpec("bicubic", 0.875), **data))
    stored = [int(side) for side in data["size"].split("×")][::-1]
    assert (found.layout.window(stored)[0], found.interpolation) == (crop, interpolation)


def test_the_sizes_that_are_advised_work():
    for multiple, smallest in [(1, 63), (14, 14), (32, 32)]:
        spec = InputSpec(smallest=smallest, multiple=multiple)
        for side in range(1, 100):
            advice = spec.advice([side])
            assert (advice is None) == (side >= smallest and side % multiple == 0)
            sizes = [int(word) for word in (advice or "").replace(",", "").split() if word.isdigit()]
            assert spec.advice(sizes) is None


@pytest.mark.slow
@pytest.mark.parametrize(
    ("fields", "message"),
    [
        ({"model": {"backbone": VIT, "size": 40}}, r"model\.size: .* 40 pixels; .* such as 32 or 48"),
        ({"model": {"backbone": VIT}, "space": {"model.size": [20, 40]}}, r"model\.size: .* 16 or 32"),
        ({"model": {"backbone": VIT}, "data": DATA | {"size": 20}}, r"data\.size: .* 20×20 .* 16 or 32"),
        ({"model": {"backbone": CONVNEXT, "size": 16}}, r"model\.size: .* at least 32"),
    ],
)
def test_a_size_that_no_point_can_take_is_refused_before_training(tmp_path, fields, message):
    with pytest.raises(InputError, match=message):
        open_run(small(**QUICK | fields | {"model": fields["model"] | {"pretrained": False}}), tmp_path)


@pytest.mark.slow
def test_a_size_that_cannot_work_beside_one_that_can_is_an_infeasible_point(tmp_path):
    sweep = small(**QUICK, model={"backbone": VIT, "pretrained": False}, space={"model.size": [40, None, 48]})
    assert dry_run(sweep, Home.open(tmp_path)).missing
    results = run_inline(sweep, tmp_path)
    assert states(results) == {"complete": 2, "infeasible": 1}
    [refused] = [row for row in searched(results) if row["state"] == "infeasible"]
    assert "such as 32 or 48" in refused["cause"]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("name", "size", "interpolation"),
    [("test_vit", 16, "bicubic"), ("eva02_tiny_patch14_224", 42, "bicubic"), ("test_resnet", 24, "bilinear")],
)
def test_a_resizing_net_is_exported_and_runs_in_onnx(tmp_path, monkeypatch, name, size, interpolation):
    for variable, value in NO_TELEMETRY.items():
        monkeypatch.setenv(variable, value)
    create = timm.create_model

    def create_small(name, pretrained_cfg_overlay=None, **options):
        overlay = (pretrained_cfg_overlay or {}) | {"interpolation": interpolation}
        shallow = {"depth": 2} if name != "test_resnet" else {}
        return create(name, pretrained_cfg_overlay=overlay, **options, **shallow)

    monkeypatch.setattr(timm, "create_model", create_small)
    save_file(timm.create_model(name).state_dict(), file := tmp_path / "weights.safetensors")
    model = {"backbone": f"timm/{name}", "pretrained": str(file), "size": size}
    run_inline(small(**QUICK, model=model), tmp_path / "home")
    described = export("small", tmp_path / "model", home=tmp_path / "home", onnx=True)
    assert (described.architecture.size, described.architecture.interpolation) == (size, interpolation)
    pixels = torch.randint(256, (3, 32, 32, 3), dtype=torch.uint8, generator=torch.Generator().manual_seed(1))
    session = importlib.import_module("onnxruntime").InferenceSession(tmp_path / "model" / "model.onnx")
    [found] = session.run(None, {"pixels": pixels.numpy()})
    expected = load(tmp_path / "model", precision="float32").probabilities(pixels)
    torch.testing.assert_close(torch.from_numpy(found), expected, atol=1e-4, rtol=0)


@pytest.mark.slow
def test_a_stored_sweep_keeps_its_traced_net_and_new_trials_are_cut_at_every_block(tmp_path, monkeypatch):
    def sweep(**fields):
        return small(**QUICK, model={"backbone": CONVNEXT, "pretrained": False}, **fields)

    def cut_anew(name):
        return export(name, tmp_path / "model", home=home).architecture.every_block

    home = tmp_path / "home"
    with monkeypatch.context() as patch:  # as release 0.5 did
        patch.setattr(backbone, "_load", lambda *_: (b"", {}))
        first = run_inline(sweep(), home)
    [pin] = home.glob("sweeps/small/pins/base-*")
    base = json.loads(pin.read_text())
    del base["spec"]["model"]["every_block"]
    pin.write_text(json.dumps(base))

    assert not cut_anew("small")
    assert not dry_run(sweep(), Home.open(home)).missing
    for _ in range(2):
        again = run_inline(sweep(), home)
        assert (built(again), again.trials) == ({}, first.trials)
    assert not cut_anew("small")
    assert built(run_inline(sweep(space={"model.size": [None, 64]}), home))["base"] == 1
    assert "backbone" not in built(run_inline(sweep(name="new"), home))
    assert cut_anew("new")
    assert sorted(base.spec["model"]["every_block"] for base in manifests(home, "base")) == [
        False,
        True,
        True,
    ]


@pytest.mark.slow
@pytest.mark.parametrize(
    ("file", "save"), [("model.safetensors", save_file), ("pytorch_model.bin", torch.save)]
)
def test_with_no_network_cached_weights_are_used_and_missing_ones_fail_at_once(
    tmp_path, monkeypatch, file, save
):
    with socket.socket() as closed:  # bound but not listening, so it refuses connections
        closed.bind(("127.0.0.1", 0))
        hub = f"http://127.0.0.1:{closed.getsockname()[1]}"
        monkeypatch.setattr(
            constants, "HUGGINGFACE_CO_URL_TEMPLATE", hub + "/{repo_id}/{revision}/{filename}"
        )
        monkeypatch.setattr(constants, "HF_HUB_CACHE", str(tmp_path / "hub"))
        store, started = Home.open(tmp_path / "home").store("any"), time.perf_counter()
        with pytest.raises(UnavailableError, match=r"model\.pretrained: the weights of timm/test_vit"):
            prepared_backbone(VIT, True, store)

        cache = tmp_path / "hub" / "models--timm--test_vit.r160_in1k"
        write_files(cache, {"refs/main": "abc", f"snapshots/abc/{file}": ""})
        save(weights := timm.create_model("test_vit").state_dict(), cache / "snapshots/abc" / file)
        stage, _ = prepared_backbone(VIT, True, store)
    assert time.perf_counter() - started < 15  # the hub's own retries take longer
    assert torch.equal(
        load_file(tmp_path / "home/store/files" / stage.digest)["pos_embed"], weights["pos_embed"]
    )
