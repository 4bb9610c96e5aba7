"""Our nets against torchvision's own, built as it builds them for pretrained weights."""

import pytest
import torch
from safetensors.torch import save_file
from torchvision import models

from hdcnn_core.backbones import Architecture, external, torchvision_nets
from hdcnn_core.models.nets import BaseNet, count_parameters
from tests.nets import seeded

pytestmark = pytest.mark.slow


def published(name, folder, monkeypatch):
    """Return torchvision's pretrained model, after putting random weights where it keeps its downloads."""
    torch.manual_seed(0)
    net = models.get_model(name, init_weights=False)
    for layer in net.modules():  # so that the features neither vanish nor explode
        if isinstance(layer, torch.nn.Conv2d):
            torch.nn.init.kaiming_normal_(layer.weight)
    monkeypatch.setenv("TORCH_HOME", str(folder))
    (cache := folder / "hub" / "checkpoints").mkdir(parents=True)
    torch.save(net.state_dict(), cache / models.get_model_weights(name).DEFAULT.url.rpartition("/")[2])
    return models.get_model(name, weights="DEFAULT").eval()


@pytest.mark.parametrize("name", torchvision_nets.INCEPTIONS)
def test_a_pretrained_inception_net_gives_torchvisions_features(name, tmp_path, monkeypatch):
    theirs, backbone = published(name, tmp_path, monkeypatch), f"torchvision/{name}"
    save_file(theirs.state_dict(), file := tmp_path / "weights.safetensors")
    _, weights = external.pretrained_net(backbone, None)
    torch.testing.assert_close(external.pretrained_net(backbone, file)[1], weights)

    architecture = Architecture(backbone, True, 0, **external.architecture_fields(backbone, weights))
    ours = BaseNet(architecture, 2, (80, 80), weights=weights).eval()
    ours.normalize.mean, ours.normalize.std = weights[external.MEAN], weights[external.STD]
    pixels = torch.randint(256, (2, 3, 80, 80), generator=seeded(), dtype=torch.uint8)
    transform = models.get_model_weights(name).DEFAULT.transforms(crop_size=80, resize_size=80)
    theirs.fc, theirs.AuxLogits = torch.nn.Identity(), None
    expected = theirs(transform(pixels))
    torch.testing.assert_close(ours.rear.body(ours.shared(pixels)), expected, rtol=1e-3, atol=1e-4)
    assert expected.std() > 0.01
    assert count_parameters(ours) == count_parameters(theirs) + count_parameters(ours.rear.classifier)
    assert ours.blocks > 10


@pytest.mark.parametrize("name", torchvision_nets.INCEPTIONS)
def test_from_scratch_the_input_is_not_rescaled_and_small_images_train(name):
    backbone = f"torchvision/{name}"
    architecture = Architecture(backbone, True, 0, **external.architecture_fields(backbone, {}))
    assert not architecture.transform_input
    net = BaseNet(architecture, 2, (80, 80))
    net(torch.rand(2, 3, 80, 80, generator=seeded())).sum().backward()
    assert all(parameter.grad is not None for parameter in net.parameters())


@pytest.mark.parametrize("weights", ["ViT_H_14_Weights.DEFAULT", "ViT_B_16_Weights.IMAGENET1K_SWAG_E2E_V1"])
def test_a_vit_is_built_for_the_image_size_of_its_weights(weights):
    name, [size, _] = weights[:8].lower(), models.get_weight(weights).meta["min_size"]
    with torch.device("meta"):
        theirs = models.get_model(name, image_size=size).state_dict()
        fields = external.architecture_fields(backbone := f"torchvision/{name}", theirs)
        ours = external.headless(Architecture(backbone, True, 0, **fields))
    assert ours.image_size == size != 224
    assert all(tensor.shape == theirs[key].shape for key, tensor in ours.state_dict().items())
