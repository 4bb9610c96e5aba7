import copy

import pytest
import timm
import torch
import torchvision
from torch import nn

from hdcnn_core.backbones import BACKBONES, Architecture, external
from hdcnn_core.backbones.cutting import End, cut_into_blocks
from hdcnn_core.errors import InfeasibleError
from hdcnn_core.models.nets import count_flops, count_parameters, matrix_layers
from hdcnn_core.training.batches import CropWindow
from tests.nets import net, seeded


@pytest.fixture
def shapes_only():
    with torch.device("meta"):
        yield


@pytest.mark.usefixtures("shapes_only")
@pytest.mark.parametrize(
    ("name", "classes", "side", "crop", "params", "shared_params", "shared_flops"),
    [
        ("nin", 100, 32, 26, 984_356, 0.062, 0.28),
        ("imagenet_nin", 1000, 256, 224, 7_595_176, 0.26, 0.82),
        ("vgg16", 1000, 256, 224, 138_357_544, 0.056, 0.90),
    ],
)
def test_the_hd_cnn_papers_nets_have_its_sizes(
    name, classes, side, crop, params, shared_params, shared_flops
):
    assert CropWindow.of(BACKBONES[name], (side, side)).size == (crop, crop)
    base, image = net(name, classes, (crop, crop), batch_norm=False).eval(), torch.zeros(1, 3, crop, crop)
    trunk, rear = count_flops(base.trunk, image), count_flops(base.rear.body, base.trunk(image))
    if name == "imagenet_nin":  # the original classifies at each of the last 6×6 places, and then averages
        rear += 36 * 2 * 1024 * classes
    assert count_parameters(base) == params
    assert count_parameters(base.trunk) / params == pytest.approx(shared_params, rel=0.02)
    assert trunk / (trunk + rear) == pytest.approx(shared_flops, abs=0.01)


@pytest.mark.usefixtures("shapes_only")
@pytest.mark.parametrize(
    ("name", "counts"),
    [
        ("cnn1", [4_152_906, 8_046_756, 12_373_256, 3_893_316]),
        ("cnn2", [9_416_010, 9_462_180, 9_513_480, 9_412_932]),
        ("cnn3", [14_728_266, 14_774_436, 14_825_736, 14_725_188]),
    ],
)
def test_the_fc_papers_nets_have_its_sizes(name, counts):
    assert [count_parameters(net(name, classes, (64, 64))) for classes in (10, 100, 200, 4)] == counts


@pytest.mark.usefixtures("shapes_only")
@pytest.mark.parametrize(
    ("name", "layer", "shape"),
    [
        ("nin", "conv3", (192, 1728)),
        ("nin_double", "conv3", (384, 3456)),
        ("imagenet_nin", "conv4", (1024, 3456)),
        ("imagenet_nin", "cccp7", (1024, 1024)),
        ("vgg16", "fc6", (4096, 25088)),
        ("vgg16", "fc7", (4096, 4096)),
        ("resnet20", "layer19", (64, 576)),
    ],
)
def test_a_layers_name_finds_its_matrix(name, layer, shape):
    base = net(name, size=(224, 224))
    assert base.rear.get_submodule(base.rear_layers()[layer]).weight.flatten(1).shape == shape


@pytest.mark.parametrize("name", BACKBONES)
def test_every_backbone_takes_any_size_from_its_smallest(name):
    backbone = BACKBONES[name]
    for size in [(backbone.min_size,) * 2, (backbone.min_size + 1, backbone.min_size + 13), (64, 64)]:
        window = CropWindow.of(backbone, size)
        pixels = torch.zeros(2, 3, *window.size, dtype=torch.uint8)
        assert net(name, 7, window.size, width=0.05)(pixels).shape == (2, 7)


def test_too_small_an_image_is_infeasible():
    with pytest.raises(InfeasibleError, match=r"data\.size"):
        CropWindow.of(BACKBONES["nin"], (4, 4))
    with pytest.raises(InfeasibleError, match=r"data\.size"):
        net("timm/test_vit", size=(8, 8))


@pytest.mark.parametrize("name", [*BACKBONES, "torchvision/shufflenet_v2_x0_5"])
@pytest.mark.slow
def test_at_every_cut_a_component_starts_as_the_base_net_on_its_classes(name):
    base = net(name, size=(48, 48), width=0.05 if name in BACKBONES else 1).eval()
    pixels = torch.randint(256, (2, 3, 48, 48), generator=seeded())
    expected, names, sizes = base(pixels)[:, [1, 4]], list(base.state_dict()), []
    with pytest.raises(InfeasibleError, match=r"model\.shared"):  # noqa: PT012
        for shared in range(99):
            base.cut(shared)
            component = base.rear.for_classes([1, 4])
            torch.testing.assert_close(component(base.shared(pixels)), expected)
            assert not {p.data_ptr() for p in component.parameters()} & {
                p.data_ptr() for p in base.parameters()
            }
            sizes.append(len(base.rear_layers()))
    assert sizes == sorted(set(sizes), reverse=True)
    assert (sizes[0], sizes[-1]) == (len(matrix_layers(base)), 0)
    base.cut(None)
    assert list(base.state_dict()) == names


def joined(blocks):
    return nn.Sequential(*(part for block in blocks for part in block))


@pytest.mark.parametrize(
    ("name", "side", "count"),
    [
        ("timm/resnet18", 32, 9),
        ("timm/vit_tiny_patch16_224", 224, 13),
        ("timm/test_convnext", 32, 5),
        ("torchvision/mnasnet0_5", 32, 20),
    ],
)
@pytest.mark.slow
def test_a_librarys_net_is_cut_into_blocks_that_compute_its_features(name, side, count):
    library, _, model = name.partition("/")
    whole = timm.create_model(model) if library == "timm" else torchvision.models.get_model(model)
    features, pixels = [], torch.randn(2, 3, side, side, generator=seeded())
    classifier = [layer for layer in whole.modules() if isinstance(layer, nn.Linear)][-1]
    classifier.register_forward_pre_hook(lambda _, inputs: features.extend(inputs))
    whole.eval()(pixels)
    found = external.blocks(Architecture(name, True, 0), dict(whole.state_dict()))
    torch.testing.assert_close(joined(found).eval()(pixels), features[0])
    assert (len(found), count_parameters(joined(found))) == (
        count,
        count_parameters(whole) - count_parameters(classifier),
    )


@pytest.mark.parametrize(
    ("between", "count"),
    [
        (lambda self, x: nn.functional.dropout(x, 1.0, self.training), 2),
        (lambda self, x: 0 * x if self.training else x, 1),
        (lambda self, x: x * (not self.training) if x.sum() else x, 1),
    ],
    ids=["dropout", "mode", "input"],
)
def test_a_users_net_keeps_its_modes_and_ends_at_its_classifier(between, count):
    class Own(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second, self.classifier = nn.Conv2d(3, 2, 1), nn.Linear(8, 3), End()

        def forward(self, x):
            x = between(self, self.first(x))
            return self.classifier(self.second(x.view(x.size(0), -1))).softmax(1), x

    own, pixels = Own(), torch.randn(5, 3, 2, 2).contiguous(memory_format=torch.channels_last)
    found = cut_into_blocks(own)
    pieces = copy.deepcopy(joined(found))
    torch.testing.assert_close(pieces.eval()(pixels), own.second(own.first(pixels).flatten(1)))
    torch.testing.assert_close(pieces.train()(pixels), own.second.bias.expand(5, 3))
    assert len(found) == count
