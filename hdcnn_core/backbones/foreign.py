"""Building blocks from timm, torchvision and the user's own code."""

from collections.abc import Mapping
from pathlib import Path

import safetensors.torch
import torch
from torch import Tensor, nn

from hdcnn_core.backbones import Architecture
from hdcnn_core.backbones.cutting import End, cut_into_blocks
from hdcnn_core.backbones.layers import Blocks
from hdcnn_core.errors import InfeasibleError, InputError, suggestion
from hdcnn_core.user_code import imported

IMAGENET_CLASSES = 1000
PROBE_CLASSES = 1009
"""No hidden layer has this width, so it gives a user's classifier away."""
MEAN, STD = "normalize.mean", "normalize.std"
"""Where pretrained weights keep the pixel statistics that they expect."""


def blocks(architecture: Architecture, weights: Mapping[str, Tensor] | None = None) -> Blocks:
    if architecture.width != 1 or not architecture.batch_norm:
        raise InfeasibleError("model.width and model.batch_norm can change only a built-in backbone")
    net = headless(architecture.backbone)
    if weights:
        state = net.state_dict()  # it carries the layers' versions
        state.update({name: weights[name] for name in state})
        net.load_state_dict(state)
    found = cut_into_blocks(net)
    found[-1].append(nn.Dropout(architecture.dropout))
    return found


def headless(backbone: str, download: bool = False) -> nn.Module:
    """The net without its classifier. Its blocks give a flat vector of features."""
    library, _, name = backbone.partition("/")
    if library == "timm":
        import timm  # takes seconds

        if not timm.is_model(name):
            raise InputError(
                f"model.backbone: timm has no {name}; {suggestion(name, timm.list_models(), 'timm/')}"
            )
        model: nn.Module = timm.create_model(name, pretrained=download, num_classes=0)
        return model
    if library == "torchvision":
        from torchvision import models

        if name not in (known := models.list_models(models)):
            raise InputError(
                f"model.backbone: torchvision has no {name}; {suggestion(name, known, 'torchvision/')}"
            )
        return _without_classifier(
            models.get_model(name, weights="DEFAULT" if download else None), IMAGENET_CLASSES, backbone
        )
    return _without_classifier(imported(backbone)(num_classes=PROBE_CLASSES), PROBE_CLASSES, backbone)


def pretrained_weights(backbone: str, file: Path | None) -> dict[str, Tensor]:
    """The weights of `headless`, from a safetensors file or else from the library's publisher."""
    net = headless(backbone, download=file is None)
    weights = net.state_dict()
    if file:
        given = safetensors.torch.load_file(file)
        for name, wanted in weights.items():
            if name not in given or given[name].shape != wanted.shape:
                raise InputError(
                    f"model.pretrained: {file} has no {name} of shape {list(wanted.shape)}; "
                    f"give weights of {backbone}"
                )
        weights = {name: given[name].to(wanted.dtype) for name, wanted in weights.items()}
    library, _, name = backbone.partition("/")
    if library == "timm":
        expected = vars(net)["pretrained_cfg"]
    elif library == "torchvision":
        from torchvision import models

        expected = vars(models.get_model_weights(name).DEFAULT.transforms())
    else:
        return weights
    return weights | {MEAN: 255 * torch.tensor(expected["mean"]), STD: 255 * torch.tensor(expected["std"])}


def _without_classifier(net: nn.Module, classes: int, backbone: str) -> nn.Module:
    layers = [(name, m) for name, m in net.named_modules() if isinstance(m, nn.Linear)]
    classifiers = [name for name, layer in layers if layer.out_features == classes]
    if not classifiers:
        raise InputError(f"model.backbone: {backbone} must end in an nn.Linear that gives a logit a class")
    net.set_submodule(classifiers[-1], End())
    return net
