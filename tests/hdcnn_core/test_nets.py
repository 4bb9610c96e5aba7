import pytest
import torch

from hdcnn_core.backbones import BACKBONES
from hdcnn_core.batches import Window
from hdcnn_core.errors import InfeasibleError
from hdcnn_core.nets import BaseNet, count_flops, count_parameters


def test_nin_has_the_papers_size():
    net = BaseNet(BACKBONES["nin"], 100, batch_norm=False).eval()
    assert Window.of(BACKBONES["nin"], (32, 32)) == Window((26, 26), (3, 3))
    image = torch.zeros(1, 3, 26, 26)
    assert count_parameters(net) == 984_356
    assert count_parameters(net.trunk) / count_parameters(net) == pytest.approx(0.062, abs=5e-4)
    assert count_flops(net.trunk, image) / count_flops(net, image) == pytest.approx(0.28, abs=5e-3)


@pytest.mark.parametrize("name", BACKBONES)
@pytest.mark.parametrize("size", [None, (9, 21), (64, 64)])
def test_every_backbone_takes_any_size_from_its_smallest(name, size):
    backbone = BACKBONES[name]
    window = Window.of(backbone, size or (backbone.min_size,) * 2)
    assert BaseNet(backbone, 7)(torch.zeros(2, 3, *window.size, dtype=torch.uint8)).shape == (2, 7)


def test_too_small_an_image_is_infeasible():
    with pytest.raises(InfeasibleError, match=r"data\.size"):
        Window.of(BACKBONES["nin"], (4, 4))


@pytest.mark.parametrize("name", BACKBONES)
def test_a_component_starts_as_the_base_net_on_its_classes(name):
    net = BaseNet(BACKBONES[name], 6).eval()
    pixels = torch.randint(256, (3, 3, 16, 16), generator=torch.Generator().manual_seed(0))
    component = net.rear.narrowed([1, 4])
    torch.testing.assert_close(component(net.shared(pixels)), net(pixels)[:, [1, 4]])
    assert not {p.data_ptr() for p in component.parameters()} & {p.data_ptr() for p in net.parameters()}
