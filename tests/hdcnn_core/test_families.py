"""Transformers and ConvNeXts, cut at every block, against their libraries' own output."""

import copy

import pytest
import timm
import torch
from torch import nn
from torchvision import models
from torchvision.models.vision_transformer import interpolate_embeddings

from hdcnn_core.backbones import Architecture, external, torchvision_nets
from hdcnn_core.backbones.probing import input_spec
from hdcnn_core.backbones.uninitialized import skipping_initialization
from hdcnn_core.models.nets import BaseNet, count_parameters

pytestmark = [pytest.mark.slow, pytest.mark.filterwarnings("ignore:.*(non-tuple sequence|searchsorted)")]

SHALLOW = {"depth": 3}
TWO_PER_STAGE = {"depths": (2, 2, 2, 2), "embed_dim": 24}


def shrink(monkeypatch, **options):
    """Make timm build smaller nets, of the same kinds."""
    create = timm.create_model
    monkeypatch.setattr(timm, "create_model", lambda name, **given: create(name, **given, **options))


def perturbed(net):
    """Return the net's weights with noise, since a new net's layer scales hide what its blocks do."""
    torch.manual_seed(0)
    with torch.no_grad():
        for parameter in net.parameters():
            parameter.add_(torch.randn_like(parameter), alpha=0.05)
    return dict(net.state_dict())


def assert_cuts_compute(architecture, weights, size, library_net, blocks):
    pixels = torch.randn(2, 3, *size)
    expected = library_net.eval()(pixels)
    net = BaseNet(architecture, 3, size, weights=weights).eval()
    assert net.blocks == blocks
    with skipping_initialization():
        reloaded = BaseNet(architecture, 3, size).eval()
    reloaded.load_state_dict(net.state_dict())
    reloaded.to(memory_format=torch.channels_last)
    for shared in (1, blocks - 2, blocks):
        reloaded.cut(shared)
        features = copy.deepcopy(reloaded.rear.body)(reloaded.shared(pixels))
        torch.testing.assert_close(features, expected, atol=1e-4, rtol=1e-4)
    assert count_parameters(reloaded.rear.body) == 0
    net.train()(pixels).sum().backward()
    assert [name for name, parameter in net.named_parameters() if parameter.grad is None] == []


@pytest.mark.parametrize(
    ("name", "options", "size", "blocks"),
    [
        ("vit_tiny_patch16_224", SHALLOW, (48, 80), 4),
        ("vit_small_patch14_dinov2", SHALLOW, (56, 56), 4),
        ("vit_small_patch14_reg4_dinov2", SHALLOW, (14, 28), 4),
        ("vit_small_patch16_dinov3", SHALLOW, (64, 32), 4),
        ("vit_small_patch16_rope_mixed_224", SHALLOW, (48, 48), 4),
        ("vit_base_patch16_siglip_224", {"depth": 2, "embed_dim": 48}, (32, 32), 3),
        ("deit_tiny_distilled_patch16_224", SHALLOW, (32, 32), 4),
        ("eva02_tiny_patch14_224", SHALLOW, (42, 70), 4),
        ("swin_tiny_patch4_window7_224", TWO_PER_STAGE, (96, 96), 9),
        ("swin_tiny_patch4_window7_224", TWO_PER_STAGE, (32, 160), 9),
        ("swinv2_tiny_window8_256", TWO_PER_STAGE, (96, 160), 9),
        ("convnext_atto", {}, (40, 40), 13),
    ],
)
def test_a_timm_net_is_cut_at_every_block_and_computes_timms_features(
    name, options, size, blocks, monkeypatch
):
    shrink(monkeypatch, **options)
    native = timm.create_model(name, num_classes=0)
    weights, spec = perturbed(native), input_spec(f"timm/{name}", native)
    assert spec.every_block
    assert spec.advice(size) is None
    built_for = size if spec.built_for_size else None
    overlay = {"state_dict": dict(weights)}
    own = timm.create_model(
        name, pretrained=True, pretrained_cfg_overlay=overlay, num_classes=0, img_size=built_for
    )
    architecture = Architecture(f"timm/{name}", True, 0, every_block=True, input_size=built_for)
    assert_cuts_compute(architecture, weights, size, own, blocks)


@pytest.mark.parametrize("side", [64, 224])
def test_a_torchvision_vit_is_cut_at_every_block_and_computes_torchvisions_features(side, monkeypatch):
    def small(image_size=224):
        return models.VisionTransformer(image_size, 32, num_layers=3, num_heads=2, hidden_dim=16, mlp_dim=32)

    monkeypatch.setattr(torchvision_nets.models, "get_model", lambda name, **options: small(**options))
    weights, own = perturbed(small()), small(side)
    own.load_state_dict(interpolate_embeddings(side, 32, dict(weights)))
    own.heads = nn.Identity()
    architecture = Architecture("torchvision/vit_b_32", True, 0, every_block=True, input_size=(side, side))
    assert_cuts_compute(architecture, weights, (side, side), own, 4)


def test_a_torchvision_swin_is_traced_into_its_blocks_at_any_size():
    own = models.swin_t()
    weights, own.head = dict(own.state_dict()), nn.Identity()
    stem, blocks, merges = 1, 12, 3
    architecture = Architecture("torchvision/swin_t", True, 0)
    assert_cuts_compute(architecture, weights, (40, 72), own, stem + blocks + merges)


@pytest.mark.parametrize(
    ("name", "side", "advice"),
    [
        ("timm/test_vit", 100, "give a multiple of 16, such as 96 or 112"),
        ("timm/test_vit", 8, "give a multiple of 16, such as 16"),
        ("timm/swin_tiny_patch4_window7_224", 112, "give a multiple of 32, such as 96 or 128"),
        ("timm/test_convnext", 31, "give at least 32"),
        ("timm/test_resnet", 8, None),
        ("timm/gmlp_ti16_224", 256, "give 224"),
        ("torchvision/alexnet", 32, "give at least 63"),
    ],
)
def test_a_size_that_cannot_work_gets_advice(name, side, advice):
    with skipping_initialization():
        net = external.headless(Architecture(name, True, 0))
    assert input_spec(name, net).advice((side, side)) == advice


def test_a_traced_net_draws_the_same_random_numbers_with_and_without_pretrained_weights():
    architecture, states = Architecture("timm/test_resnet", True, 0), []
    for weights in (None, external.headless(architecture).state_dict()):
        torch.manual_seed(0)
        external.blocks(architecture, weights)
        states.append(torch.get_rng_state())
    assert torch.equal(*states)
