"""Backbones from timm, torchvision and the user's own code."""

import sys

import pytest
import timm
import torch
import torchvision
from huggingface_hub import hf_hub_download
from safetensors.torch import load_file, save_file

from hdcnn_core.errors import InputError
from hdcnn_core.user_code import import_unchanged, source_digest
from sweeps.engine.home import Home
from sweeps.sources.backbone import prepared_backbone
from tests.samples import OWN_BACKBONE, write_files
from tests.sweeps.inline import built, manifests, run_inline, searched, small

pytestmark = pytest.mark.slow

RESNET = "timm/resnet18.a1_in1k"


@pytest.fixture(scope="session")
def published():
    try:
        return hf_hub_download(RESNET, "model.safetensors")
    except OSError as error:
        pytest.skip(f"{RESNET} cannot be fetched: {error}")


@pytest.fixture
def own(tmp_path, monkeypatch):
    write_files(tmp_path, OWN_BACKBONE)
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "path", list(sys.path))
    yield tmp_path
    import_unchanged.cache_clear()
    for name in [name for name in sys.modules if name.startswith("mine")]:
        del sys.modules[name]


def weights(home, backbone, pretrained):
    artifact, _ = prepared_backbone(backbone, pretrained, Home.open(home).store("any"))
    return load_file(home / "store" / "files" / artifact.digest)


def test_a_pretrained_net_tells_real_photographs_apart_after_a_few_steps(tmp_path, published, real_data):
    data = {
        "source": str(real_data / "cifar10-10k"),
        "classes": ["frog", "truck"],
        "per_class": 50,
        "size": 64,
    }
    sweep = small(
        data=data,
        model={"backbone": RESNET},
        hierarchy={"K": 1},
        pq={"layers": {"layer18": {"s": 4, "k": 4}}},
    )
    best = run_inline(sweep, tmp_path).best
    assert max(best["test_error"], best["base_test_error"]) < 15
    [backbone], [base] = manifests(tmp_path, "backbone"), manifests(tmp_path, "base")
    assert base.inputs["backbone"] == backbone.digest


def test_both_libraries_start_from_the_published_weights_and_pixel_statistics(
    tmp_path, published, monkeypatch
):
    cache = tmp_path / "hub" / "checkpoints"  # where torchvision keeps what it has downloaded
    cache.mkdir(parents=True)
    torch.save(
        load_file(published), cache / torchvision.models.ResNet18_Weights.DEFAULT.url.rpartition("/")[2]
    )
    monkeypatch.setenv("TORCH_HOME", str(tmp_path))
    expected = dict(timm.create_model("resnet18.a1_in1k", pretrained=True, num_classes=0).state_dict())
    expected["normalize.mean"] = 255 * torch.tensor([0.485, 0.456, 0.406])
    expected["normalize.std"] = 255 * torch.tensor([0.229, 0.224, 0.225])
    for backbone, pretrained in [
        (RESNET, True),
        ("torchvision/resnet18", True),
        ("torchvision/resnet18", published),
    ]:
        torch.testing.assert_close(weights(tmp_path, backbone, pretrained), expected)


def test_a_users_own_net_is_known_by_all_of_its_source_and_by_its_weights(own):
    def run(**model):
        return run_inline(
            small(model={"backbone": "mine.nets:Net", **model}, finetune={"iterations": 2}), own / "home"
        )

    assert run().best["val_error"] < 40
    (own / "mine" / "unused.py").write_text("x = 1")
    assert built(run()) == {}
    with (own / "mine" / "parts.py").open("a") as file:
        file.write("WIDTH = 16\n")
    changed = run()
    assert (built(changed)["base"], [row["trial"] for row in searched(changed)]) == (1, [2])

    for seed in (1, 2):
        torch.manual_seed(seed)
        save_file(sys.modules["mine.nets"].Net(3).state_dict(), "w.safetensors")
        assert built(run(pretrained="w.safetensors"))["base"] == 1


def test_a_worker_does_not_run_source_that_changed_after_the_sweep_began(own):
    digest = source_digest("mine.nets:Net")
    (own / "mine" / "parts.py").write_text("")
    with pytest.raises(ImportError, match="has changed"):
        import_unchanged("mine.nets:Net", digest)


@pytest.mark.parametrize(
    ("model", "message"),
    [
        ({"backbone": "timm/resnet81"}, "timm has no resnet81; did you mean timm/resnet"),
        ({"backbone": "torchvision/resnet81"}, "did you mean torchvision/resnet"),
        ({"backbone": "yours:Net"}, "no module yours"),
        ({"backbone": "mine.nets:Not"}, "no attribute 'Not'"),
        ({"backbone": "mine.parts:block"}, "takes num_classes"),
        ({"backbone": "torchvision/squeezenet1_1"}, r"must end in an nn\.Linear"),
        ({"backbone": "mine.nets:Net", "pretrained": True}, "no published weights"),
        ({"backbone": "nin", "pretrained": True}, "no published weights"),
        ({"backbone": "mine.nets:Net", "pretrained": "none.safetensors"}, "does not exist"),
        ({"backbone": "mine.nets:Net", "pretrained": "other.safetensors"}, r"has no body\.0\.0\.weight"),
        ({"backbone": "mine.nets:Net", "pretrained": "cut.safetensors"}, "could not be loaded"),
    ],
)
def test_a_backbone_that_cannot_be_had_is_refused_before_training(own, model, message):
    save_file({"x": torch.zeros(1)}, "other.safetensors")
    (own / "cut.safetensors").write_bytes(b"PK")
    with pytest.raises(InputError, match=message):
        run_inline(small(model=model), own / "home")


def test_what_a_net_cannot_do_is_infeasible_and_not_ignored(own):
    dense = {"dense": {"score": {"views": "dense", "scales": [2]}}}
    results = run_inline(
        small(model={"backbone": "mine.nets:Net"}, controls=["double_width"], variants=dense), own / "home"
    )
    assert [row["state"] for row in results.trials[:3]] == ["complete", "infeasible", "infeasible"]
