import copy
import warnings

import pytest
import torch
from hypothesis import given
from hypothesis import strategies as st
from torch import nn

from hdcnn_core.device import Compute, cpu_has
from hdcnn_core.inference.fusion import fuse, fused
from hdcnn_core.inference.hdcnn import HDCNN
from tests.nets import FLOAT32, net, seeded

PRECISIONS = {torch.float32: 1e-3, torch.bfloat16: 0.03}
"""The part of a result's length that rounding may change."""


def unsettled(module):
    """A new batch norm does nothing, and would hide any mistake in folding it."""
    for layer in module.modules():
        if isinstance(layer, nn.BatchNorm2d):
            for tensor in (*layer.parameters(), layer.running_mean, layer.running_var):
                if tensor is not None:
                    tensor.data.uniform_(0.5, 1.5, generator=seeded(int(torch.randint(99, ()))))
            if layer.running_mean is not None:
                layer.running_mean -= 1
    return module.eval()


def base_and_crops(backbone, compute, **options):
    torch.manual_seed(0)
    base = net(backbone, size=(32, 32), **options)
    if backbone == "compact":
        base.trunk[0].filters.normal_()
    base.normalize.mean += 128
    base.normalize.std *= 64
    crops = torch.randint(256, (12, 32, 32, 3), generator=seeded()).movedim(-1, 1)
    return compute.place(unsettled(base)), crops


@torch.no_grad()
@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize(
    "backbone", ["nin", "compact", "cnn2", "resnet20", "timm/test_convnext", "timm/test_efficientnet"]
)
@pytest.mark.slow
def test_fusing_changes_only_the_rounding_and_is_undone(backbone, dtype):
    base, crops = base_and_crops(backbone, compute := Compute(torch.device("cpu"), dtype))

    def results():
        with compute.autocast():
            features = base.shared(crops[:4])
            return features.clone().float(), base.rear(features)

    before = results()
    with fused(base):
        for found, expected in zip(results(), before, strict=True):
            assert (found - expected).norm() < PRECISIONS[dtype] * expected.norm()
    assert all(map(torch.equal, results(), before, strict=True))


def hooked():
    layer = nn.BatchNorm2d(4)
    layer.register_forward_hook(lambda layer, inputs, outputs: 2 * outputs)
    return layer


def normed_by_a_hook():
    with warnings.catch_warnings(action="ignore"):
        layer = nn.utils.weight_norm(nn.Conv2d(4, 4, 1))
    layer.weight_g.data *= 2  # as loading weights would: `weight` is stale until the next call
    return layer


class Doubled(nn.Conv2d):
    def forward(self, inputs):
        return 2 * super().forward(inputs)


SHARED_RELU = nn.ReLU()
LAYERS = [
    lambda: nn.Conv2d(4, 4, 3, padding=1),
    lambda: nn.Conv2d(4, 4, 3, stride=2, padding=2, dilation=2, groups=2, bias=False),
    lambda: nn.Conv2d(4, 4, 3, padding="same"),
    lambda: nn.Conv2d(4, 4, 3, padding=1, padding_mode="replicate"),
    lambda: nn.utils.parametrizations.weight_norm(nn.Conv2d(4, 4, 1)),
    lambda: Doubled(4, 4, 1),
    normed_by_a_hook,
    lambda: nn.BatchNorm2d(4),
    lambda: nn.BatchNorm2d(4, affine=False),
    lambda: nn.BatchNorm2d(4, track_running_stats=False),
    hooked,
    lambda: SHARED_RELU,
    nn.SiLU,
    nn.GELU,
]


@given(
    st.lists(
        st.tuples(st.sampled_from(LAYERS[:7]), st.lists(st.sampled_from(LAYERS), max_size=2)), max_size=3
    )
)
def test_any_stack_and_any_part_of_it_gives_what_it_gave(runs):
    torch.manual_seed(0)
    stack = unsettled(nn.Sequential(*(make() for first, rest in runs for make in (first, *rest))))
    inputs = torch.randn(3, 4, 9, 9)
    with torch.no_grad():
        with fused(stack):
            found = stack(inputs), stack[:1](inputs)
        torch.testing.assert_close(found, (stack(inputs), stack[:1](inputs)), rtol=1e-3, atol=1e-4)


class Unusual(nn.Module):
    """Each of its layers is set up or called in a way that torch allows."""

    def __init__(self):
        super().__init__()
        self.restrided, self.plain, self.patched = (nn.Conv2d(4, 4, 3, padding=1) for _ in range(3))
        self.stack, self.linear = nn.Sequential(nn.Conv2d(4, 4, 1), nn.ReLU()), nn.Linear(5, 2)
        self.restrided.stride = 2
        self.patched.forward = torch.neg

    def forward(self, images):
        maps = torch.stack([self.plain(input=image) for image in self.restrided(images)])
        return self.linear(input=self.patched(self.stack(input=maps))).float()


@torch.no_grad()
@pytest.mark.parametrize("dtype", PRECISIONS)
def test_a_users_net_may_use_its_layers_in_any_way(dtype):
    torch.manual_seed(0)
    unusual, images = Unusual().eval(), torch.randn(3, 4, 9, 9)
    with Compute(images.device, dtype).autocast():
        before = unusual(images)
        assert set(fuse(unusual)) == {unusual.plain, unusual.stack, unusual.stack[0], unusual.linear}
        assert (unusual(images) - before).norm() < PRECISIONS[dtype] * before.norm()


def test_a_net_that_trains_on_is_scored_with_its_new_weights():
    base, crops = base_and_crops("tiny", FLOAT32)
    batches, model = [[crops[:, None]]], HDCNN(base, {}, FLOAT32)
    [before] = model.outputs(batches)
    for parameter in base.parameters():
        parameter.data *= 1.5
    [after] = model.outputs(batches)
    assert not torch.allclose(after, before)
    assert torch.equal(after, HDCNN(copy.deepcopy(base), {}, FLOAT32).outputs(batches)[0])


@pytest.mark.skipif(not cpu_has("avx512_vnni"), reason="this CPU has no VNNI")
@pytest.mark.parametrize("dtype", PRECISIONS)
@pytest.mark.parametrize("backbone", ["nin", "compact"])
def test_int8_is_close_and_does_not_depend_on_the_batch(backbone, dtype):
    base, crops = base_and_crops(backbone, compute := Compute(torch.device("cpu"), dtype), width=0.5)
    base.cut(2)
    with torch.no_grad(), compute.autocast():
        with fused(base):
            before = base.shared(crops).float()
        fuse(base, int8=True)
        after, alone = base.shared(crops).float(), base.shared(crops[:1]).float()
    assert (after - before).norm() < 0.02 * before.norm()
    assert torch.equal(after, before) == (backbone == "compact")  # SiLU gives negative numbers
    torch.testing.assert_close(alone, after[:1], atol=0.01 * float(after.max()), rtol=0)
