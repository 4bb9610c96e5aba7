import pytest
import torch
from torch import nn

from hdcnn_core.backbones import BACKBONES
from hdcnn_core.backbones.cutting import cut_into_blocks
from hdcnn_core.backbones.foreign import headless
from hdcnn_core.batches import Window
from hdcnn_core.errors import InfeasibleError
from hdcnn_core.nets import count_flops, count_parameters, matrix_layers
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
    assert Window.of(BACKBONES[name], (side, side)).size == (crop, crop)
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
        window = Window.of(backbone, size)
        pixels = torch.zeros(2, 3, *window.size, dtype=torch.uint8)
        assert net(name, 7, window.size, width=0.05)(pixels).shape == (2, 7)


def test_too_small_an_image_is_infeasible():
    with pytest.raises(InfeasibleError, match=r"data\.size"):
        Window.of(BACKBONES["nin"], (4, 4))
    with pytest.raises(InfeasibleError, match=r"data\.size"):
        net("timm/test_vit", size=(8, 8))


@pytest.mark.parametrize("name", [*BACKBONES, "torchvision/shufflenet_v2_x0_5"])
def test_at_every_cut_a_component_starts_as_the_base_net_on_its_classes(name):
    base = net(name, size=(48, 48), width=0.05 if name in BACKBONES else 1).eval()
    pixels = torch.randint(256, (2, 3, 48, 48), generator=seeded())
    expected, names, sizes = base(pixels)[:, [1, 4]], list(base.state_dict()), []
    with pytest.raises(InfeasibleError, match=r"model\.shared"):  # noqa: PT012
        for shared in range(99):
            base.cut(shared)
            component = base.rear.narrowed([1, 4])
            torch.testing.assert_close(component(base.shared(pixels)), expected)
            assert not {p.data_ptr() for p in component.parameters()} & {
                p.data_ptr() for p in base.parameters()
            }
            sizes.append(len(base.rear_layers()))
    assert sizes == sorted(set(sizes), reverse=True)
    assert (sizes[0], sizes[-1]) == (len(matrix_layers(base)), 0)
    base.cut(None)
    assert list(base.state_dict()) == names


@pytest.mark.parametrize(
    ("name", "side", "blocks"),
    [
        ("timm/resnet18", 32, 9),
        ("timm/test_vit2", 160, 9),
        ("timm/test_convnext", 32, 5),
        ("torchvision/mobilenet_v3_small", 32, 14),
    ],
)
def test_a_librarys_net_is_cut_into_blocks_that_compute_the_same(name, side, blocks):
    whole, pixels = headless(name), torch.randn(2, 3, side, side, generator=seeded())
    found = cut_into_blocks(whole)
    pieces = nn.Sequential(*(part for block in found for part in block))
    torch.testing.assert_close(pieces.eval()(pixels), whole.eval()(pixels))
    assert (len(found), count_parameters(pieces)) == (blocks, count_parameters(whole))


@pytest.mark.parametrize(
    "between",
    [
        lambda self, x: nn.functional.dropout(x, training=self.training),
        lambda self, x: x if x.sum() > 0 else -x,
    ],
    ids=["mode", "input"],
)
def test_a_net_whose_outline_varies_stays_whole(between):
    class Varying(nn.Module):
        def __init__(self):
            super().__init__()
            self.first, self.second = nn.Linear(2, 2), nn.Linear(2, 2)

        def forward(self, x):
            return self.second(between(self, self.first(x)))

    whole = Varying()
    assert cut_into_blocks(whole) == [[whole]]
